PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements-dev.txt
# Twice two cores, since the labs' tests mostly wait. numpy's threads would spin at each start.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 --dist worksteal
# The tests start hundreds of servers, each of which would compile all of offerkit anew.
unexport PYTHONDONTWRITEBYTECODE
MAMBA := micromamba create --yes --quiet --override-channels -c conda-forge
APART := spark or soak or image or install

K8S := .labs/kubernetes/env/bin/kube-apiserver
MESOS := .labs/mesos/bin/mesos-executor
POSTGRES := .labs/postgres/bin/postgres
HELM := .labs/helm/bin/helm
PROMTOOL := .labs/prometheus/usr/bin/promtool
SPARK := .labs/spark/bin/spark-submit

.PHONY: demo test test-quick test-spark test-image test-installs soak bench labs lint format schemas manifests pins vendor
.PHONY: compiled-tests lab-programs

demo: .venv/installed
	$(BIN)/offerkit simulate --cluster config/cluster.yaml --workload config/workload.yaml

test:
	$(MAKE) --no-print-directory --jobs 3 --output-sync lint labs compiled-tests
	$(PYTEST) -m 'not ($(APART))'

test-quick: .venv/installed-dev
	$(PYTEST) -m 'not (kubernetes or mesos or postgres or browser or $(APART))'

test-spark: labs $(SPARK)
	$(BIN)/pytest -m spark

test-image: labs
	$(BIN)/pytest -m image

test-installs: .venv/installed-dev
	$(PYTEST) -m install

# The real soaks go apart, so that each has a worker and none waits behind another.
soak: labs
	$(PYTEST) -m soak -rP --ignore tests/soak/test_real.py
	$(PYTEST) -rP tests/soak/test_real.py

# From `traces` to `mesos` they measure time, and need a machine that does nothing else.
bench: labs
	$(if $(TRACES),,$(error set TRACES to the folder that docs/performance.md describes))
	$(BIN)/python -m benchmarks.trace_files $(TRACES)
	$(BIN)/python -m benchmarks.fair_share
	$(BIN)/python -m tests.oracle all 3000 3499
	$(BIN)/python -m benchmarks.dra $(TRACES)
	$(BIN)/python -m benchmarks.packing $(TRACES) --plot docs/packing.png
	$(BIN)/python -m benchmarks.packing $(TRACES) --whole
	$(BIN)/python -m benchmarks.traces $(TRACES)
	$(BIN)/python -m benchmarks.core $(TRACES)
	$(BIN)/python -m benchmarks.growth
	$(BIN)/python -m benchmarks.large
	$(BIN)/python -m benchmarks.service
	$(BIN)/python -m benchmarks.failover
	$(BIN)/python -m benchmarks.kubernetes
	$(BIN)/python -m benchmarks.mesos
	$(BIN)/python -m benchmarks.multi_node $(TRACES)

# Once, or each of pytest's workers would compile them, and the libraries that they import.
compiled-tests: .venv/installed-dev
	$(BIN)/pytest --collect-only -qq >/dev/null || true

labs: .venv/installed-dev lab-programs

# A lab that cannot be installed is no error here: its tests skip, and say what is missing.
lab-programs: | $(BIN)/python
	-$(MAKE) --no-print-directory --keep-going $(K8S) $(MESOS) $(POSTGRES) $(HELM) $(PROMTOOL)

$(K8S):
	tests/labs/kubernetes/k8s-lab install .labs/kubernetes

$(MESOS): tests/labs/mesos/executor.py tests/labs/mesos/launcher.cpp
	$(BIN)/python tests/labs/mesos/lab.py install .labs/mesos

$(POSTGRES):
	$(MAMBA) -p $(CURDIR)/.labs/postgres postgresql=18

$(HELM):
	$(MAMBA) -p $(CURDIR)/.labs/helm kubernetes-helm=4.2

# From Debian, unpacked and not installed, since conda-forge's build lacks promtool.
$(PROMTOOL):
	mkdir -p .labs/prometheus
	cd .labs/prometheus && apt-get download -qq prometheus $$(apt-cache pkgnames promtool) \
		&& for each in *.deb; do dpkg --extract $$each . && rm $$each; done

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

schemas: .venv/installed
	for kind in cluster workload settings; do $(BIN)/offerkit schema $$kind >config/schemas/$$kind.json; done

manifests: $(HELM)
	docker/render-manifests $(HELM) docker/kubernetes

pins: .venv/installed-dev
	$(BIN)/python -m pip freeze --exclude-editable --exclude http-parser >requirements-dev.txt

vendor:
	framework/offerkit/pages/vendor/update.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg requirements-dev.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

# Python compiles what is imported, which is a small part of these packages.
.venv/installed-dev: setup.cfg requirements-dev.txt | $(BIN)/python
	$(PIP) --no-compile ./backends/http-parser --editable '.[dra,mesos,postgres,dev]'
	touch $@ .venv/installed
