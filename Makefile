PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
INSTALL = $(BIN)/python -m pip install --quiet --no-compile
# Modules are compiled when first imported. Unless that is kept, every new process does it again.
unexport PYTHONDONTWRITEBYTECODE

# The package is installed as links to the source files, which editors and checkers can follow. The links are made
# again whenever the list of files changes.
FILES := $(shell find engine storage cli migrations -type f -not -path '*/__pycache__/*' | sort | cksum | cut -d ' ' -f 1)
LINKED = build/linked-$(notdir $(VENV))-$(FILES)

.PHONY: install demo test lint soak bench docs

install: $(LINKED)

demo: install
	$(BIN)/crossedge compare examples/wdbc.csv --by diagnosis --db demo.duckdb
	$(BIN)/crossedge bayes examples/wdbc.csv --label diagnosis --target 0.05 --db demo.duckdb

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

lint: $(VENV)/installed-test install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/__editable__.crossedge-* && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache crossedge
	$(BIN)/lint-imports --no-cache

soak: $(VENV)/installed-test install
	CROSSEDGE_KILL_ROUNDS=100 $(BIN)/pytest -q tests/test_faults.py -k kill

bench: $(VENV)/installed-bench install
	for script in trees embeddings stored commands cluster calibration intervals labels mixed dependent power dependence changes; do $(BIN)/python benchmarks/$$script.py || exit; done

docs: install
	$(BIN)/python docs/reference.py

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	touch $@

$(LINKED): $(VENV)/created pyproject.toml
	rm -rf build/__editable__.crossedge-* build/linked-*
	$(INSTALL) -e . --config-settings editable_mode=strict
	touch $@

$(VENV)/installed-%: $(VENV)/created pyproject.toml
	$(INSTALL) --group $*
	touch $@
