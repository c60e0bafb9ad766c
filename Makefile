PYTHON ?= python3
BIN := .venv/bin
BASE := .venv/.base
READY := .venv/.ready
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode
PLUGINS := $(wildcard plugins/orch-* plugins/pytest-orch)
# One more than the cores, as many tests wait on a server or a sandbox.
WORKERS ?= $(shell expr $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) + 1)
# A file stays in one process, which builds its shared fixtures once. tests/conftest.py orders the files.
PARALLEL := --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

.PHONY: install compiled bench chaos verdicts fuzz demo test test-quick test-long test-frameworks lint lock

install: $(READY)

# orch with no extras, which is all that the demo needs.
$(BASE): pyproject.toml requirements.lock hatch_build.py orchestrator/sandbox/clock/clock.c
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "orch needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock uv
	$(INSTALL) --constraint requirements.lock --reinstall-package orch-sandbox --editable .
	touch $@

$(READY): $(BASE) $(PLUGINS:=/pyproject.toml)
	$(INSTALL) --requirement requirements.lock --editable . $(addprefix --editable ,$(PLUGINS))
	touch $@

# For where PYTHONDONTWRITEBYTECODE is set: each of the hundreds of orch processes would compile it again.
compiled: $(READY)
	@$(BIN)/python -m compileall -q orchestrator probes world_kinds plugins

# The second agent must fail: exit status 1 is the point of it.
demo: $(BASE)
	$(BIN)/orch provision --repo examples/support --sandbox local
	$(BIN)/orch run --repo examples/support --sandbox local --agent careful
	$(BIN)/orch run --repo examples/support --sandbox local --agent sloppy; test $$? -eq 1

test: compiled
	$(BIN)/pytest $(PARALLEL) --durations 25

test-quick: compiled
	$(BIN)/pytest $(PARALLEL) -m 'not slow and not long and not frameworks'

test-long: compiled
	$(BIN)/pytest $(PARALLEL) -m long

test-frameworks: $(READY)
	$(BIN)/pytest -m frameworks tests/frameworks

.venv-bench/.ready: benchmarks/requirements.txt | $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-bench
	$(BIN)/uv pip install --quiet --python .venv-bench/bin/python --compile-bytecode --requirement $<
	touch $@

bench: compiled .venv-bench/.ready
	$(BIN)/python -m benchmarks $(ONLY)

chaos: compiled
	$(BIN)/python -m chaos $(ARGS)

verdicts: compiled
	$(BIN)/python -m verdicts $(ARGS)

fuzz: compiled
	FUZZ=$(or $(TIMES),20) $(BIN)/pytest tests/fuzz

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock pyproject.toml
