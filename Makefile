PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

K8S := .labs/kubernetes/env/bin/kube-apiserver
MESOS := .labs/mesos/bin/mesos-executor
SPARK := .labs/spark/bin/spark-submit

.PHONY: demo test test-quick test-spark labs lint format

demo: .venv/installed
	$(BIN)/offerkit simulate --cluster config/cluster.yaml --workload config/workload.yaml

test: lint labs
	$(BIN)/pytest -m 'not spark'

test-quick: .venv/installed-dev
	$(BIN)/pytest -m 'not (kubernetes or mesos or spark)'

test-spark: labs $(SPARK)
	$(BIN)/pytest -m spark

# A lab that cannot be installed is no error here: its tests skip, and say what is missing.
labs: .venv/installed-dev
	-$(MAKE) --no-print-directory --keep-going $(K8S) $(MESOS)

$(K8S):
	tests/labs/kubernetes/k8s-lab install .labs/kubernetes

$(MESOS): tests/labs/mesos/executor.py tests/labs/mesos/launcher.cpp
	$(BIN)/python tests/labs/mesos/lab.py install .labs/mesos

$(SPARK):
	$(PYTHON) -m venv .labs/spark
	.labs/spark/bin/pip install --quiet pyspark==4.0.1

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/installed-dev: setup.cfg | $(BIN)/python
	$(PIP) ./backends/http-parser --editable '.[mesos,dev]'
	touch $@ .venv/installed
