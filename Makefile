PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
INSTALL = $(BIN)/python -m pip install --quiet

.PHONY: demo test lint soak bench docs

demo: $(VENV)/installed
	$(BIN)/crossedge compare examples/wdbc.csv --by diagnosis --db demo.duckdb
	$(BIN)/crossedge bayes examples/wdbc.csv --label diagnosis --target 0.05 --db demo.duckdb

test: lint
	$(BIN)/pytest -q -n 2

# mypy and import-linter can't follow the mapping of folders to packages, so they read a copy laid out as installed.
lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tests/layout.py build/layout
	cd build/layout && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache crossedge
	cd build/layout && $(BIN)/lint-imports --no-cache ../../pyproject.toml

soak: $(VENV)/installed-test
	CROSSEDGE_KILL_ROUNDS=100 $(BIN)/pytest -q tests/test_faults.py -k kill

bench: $(VENV)/installed-bench
	for script in trees stored commands cluster calibration intervals; do $(BIN)/python benchmarks/$$script.py || exit; done

docs: $(VENV)/installed
	$(BIN)/python docs/reference.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) -e .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(INSTALL) -e '.[dask]' --group $*
	touch $@
