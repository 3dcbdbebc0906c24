PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Without bytecode, the engine takes three times as long to start.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: setup test lint

# uv is fetched into the environment itself, so that only Python has to be there beforehand.
.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --editable . pytest
	touch $@

.venv/dev: .venv/base
	$(INSTALL) --editable '.[cluster,local,postgres,ui]' --group dev
	touch $@

setup: .venv/dev
	$(BIN)/python -m compileall -q attestd clients/python/attest

test: setup
	$(BIN)/pytest -q -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
