PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Without bytecode, the engine takes three times as long to start.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
DEMO := clients/python/examples/refund_desk
NPM := npm --prefix clients/ts

.PHONY: demo setup setup-ts test test-python test-ts lint bench

demo: .venv/base .venv-demo/ready
	@echo "A Pydantic AI agent, replayed with no key from a fixture that was recorded against a scripted model:"
	PATH="$(CURDIR)/.venv-demo/bin:$$PATH" pytest -v --attest-record=none $(DEMO)
	@echo
	@echo "Six recorded runs of a hotel agent, four of them bad on purpose:"
	cd docs/examples && $(BIN)/attestd check hotel-runs.jsonl --suite hotel-suite.yaml; test $$? -eq 1

test: test-python test-ts

# Hundreds of tests start pytest, which is twice as quick if it may cache its plugins' bytecode.
test-python: setup setup-ts
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto

lint: setup setup-ts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(NPM) run lint
	$(NPM) run typecheck

bench: setup setup-ts
	$(BIN)/python -m tests.bench $(ONLY)

setup: .venv/dev
	$(BIN)/python -m compileall -q attestd clients/python/attest

ifeq ($(shell command -v npm),)
setup-ts test-ts:
	@echo "$@ skipped: the TypeScript client needs Node 20+ and npm"
else
setup-ts: clients/ts/node_modules/.package-lock.json
	$(NPM) run --silent build

test-ts: setup setup-ts
	$(NPM) test
endif

# uv is fetched into the environment itself, so that only Python has to be there beforehand.
.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --editable . pytest
	touch $@

.venv-demo/ready: .venv/base $(DEMO)/requirements.txt
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-demo
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-demo/bin/python --editable . pytest -r $(DEMO)/requirements.txt
	touch $@

.venv/dev: .venv/base
	$(INSTALL) --editable '.[cluster,local,mcp,postgres,ui]' --group dev
	touch $@

clients/ts/node_modules/.package-lock.json: clients/ts/package-lock.json
	$(NPM) ci --no-audit --no-fund
