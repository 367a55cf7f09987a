# `make demo` and `make test` set up everything that they need: with uv if it is there, else with venv and pip.
PYTHON ?= python3
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null)

.PHONY: demo test lint gates bench constraints

demo: .venv/installed
	$(BIN)/tracegold demo

test: .venv/installed
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

gates: .venv/installed
	$(BIN)/tracegold check
	$(BIN)/tracegold run

# make bench DATA=folder. docs/performance.md says what the folder holds.
bench: .venv/installed
	@test -n "$(DATA)" || { echo "Name the data folder: make bench DATA=folder"; exit 2; }
	$(BIN)/python benchmarks/privacy.py "$(DATA)"
	$(BIN)/python benchmarks/fragments.py "$(DATA)"
	$(BIN)/python benchmarks/speed.py "$(DATA)"

constraints:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -q -o constraints.txt

.venv/installed: pyproject.toml constraints.txt
ifdef UV
	test -x $(BIN)/python || uv venv -q --python ">=3.11" .venv
	uv pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e ".[dev]"
else
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e ".[dev]"
endif
	touch $@
