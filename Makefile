VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal -q

.PHONY: demo test test-all stress lint reference fuzz bench packages test-packages test-targets

demo: packages $(VENV)/installed
	@PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo.sh

test: lint test-packages test-targets
	$(PYTEST) -m "not full"

test-all: lint test-packages test-targets
	$(PYTEST)

stress: test-packages test-targets
	$(BIN)/python testsuite/stress/run.py $(STRESS)

lint: $(VENV)/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=$(VENV)/mypy $(BIN)/mypy --strict -p stapy

reference: $(VENV)/installed-for-tests
	$(BIN)/python tools/support_table.py > docs/reference/support.md
	$(BIN)/python tools/function_reference.py > docs/reference/functions.md
	$(BIN)/python tools/manual_pages.py
	$(BIN)/python tools/diagnostic_reference.py > docs/reference/diagnostics.md

FUZZ_SECONDS ?= 600
FUZZ_CORPORA ?= build/fuzz

fuzz: test-packages $(VENV)/installed-for-tests
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	PYTHONPATH=testsuite $(BIN)/python -m fuzz --seconds $(FUZZ_SECONDS) --corpora $(FUZZ_CORPORA) $(FUZZERS)

BENCHMARKS ?= build_times hits returns footprint build_scaling run_scaling lookups large_programs crowd backtraces call_trees replay

bench: test-packages test-targets
	$(BIN)/stapy target fetch --debuginfo --bpf debian11-amd64
	set -e; for each in $(BENCHMARKS); do PYTHONPATH=testsuite $(BIN)/python -m benchmarks.$$each; done

packages:
	@tools/install-packages.sh demo

test-packages:
	@tools/install-packages.sh test

test-targets: $(VENV)/installed-for-tests test-packages
	$(BIN)/stapy target fetch debian13-arm64-16k
	$(BIN)/stapy target fetch --debuginfo --bpf debian12-amd64 debian12-arm64 debian11-armhf

$(VENV)/installed: setup.cfg
	@tools/install-packages.sh python
	python3 -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

# mypy finds a package by its directory's name, and ours is `translator`.
$(VENV)/installed-for-tests: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[test]'
	mkdir -p $(VENV)/mypy
	ln -sfn ../../translator $(VENV)/mypy/stapy
	touch $@
