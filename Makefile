PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: setup test lint

# uv is fetched into the environment itself, so that only Python has to be there beforehand.
.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable . pytest
	touch $@

.venv/dev: .venv/base
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[cluster,local,postgres,ui]' --group dev
	touch $@

setup: .venv/dev

test: setup
	$(BIN)/pytest -q -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
