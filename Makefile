PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --constraint constraints.txt

.PHONY: install fuzz test test-gpu lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[cluster,cuda,transformers,dev]'
	touch $@

# TIME=10m stops the campaign; without it, Ctrl-C does. ARGS passes further flags.
fuzz: install
	$(BIN)/mutfuzz fuzz $(if $(TIME),--time $(TIME)) $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-gpu: install
	$(BIN)/pytest -m gpu -rs $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# BENCH names one script of benchmarks/; docs/benchmarks.md lists them.
BENCH ?= campaigns
bench: install
	$(PIP) --editable '.[bench]'
	$(BIN)/python -m benchmarks.$(BENCH) $(ARGS)
