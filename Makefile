PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-quick lint format

demo: .venv/installed
	$(BIN)/offerkit simulate --cluster config/cluster.yaml --workload config/workload.yaml

test: lint
	$(BIN)/pytest

test-quick: .venv/installed-dev
	$(BIN)/pytest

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
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
