# Each target sets up what it needs, with uv. Where there is no uv, pip first installs it into .venv.
PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors
PYTEST := pytest -q -n auto --maxprocesses 4

# Compiling every installed module would take longer than the demo, so each is compiled and saved when first imported.
unexport PYTHONDONTWRITEBYTECODE

UV := $(shell command -v uv 2>/dev/null)
ifeq ($(UV),)
LOCAL_UV := $(BIN)/uv
# uv does not read pip's settings, so it is given pip's index, if one is set.
PIP_INDEX = $(or $(PIP_INDEX_URL),$(shell $(BIN)/pip config get global.index-url 2>/dev/null))
UV = $(if $(PIP_INDEX),UV_DEFAULT_INDEX="$(PIP_INDEX)") $(LOCAL_UV)
endif

.PHONY: demo test test-slow test-floors lint gates bench constraints

demo: .venv/installed-tracegold
	$(BIN)/tracegold demo

test: .venv/installed
	$(BIN)/$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/installed
	$(BIN)/$(PYTEST) -m slow $(ARGS)

# The tests, on the oldest version of each dependency that pyproject.toml allows.
test-floors: | $(LOCAL_UV)
	@$(UV) venv -q --clear --python 3.11 $(FLOORS)
	@$(UV) pip install -q --python $(FLOORS) --resolution lowest-direct -e ".[test]"
	$(FLOORS)/bin/$(PYTEST) $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

gates: .venv/installed-tracegold
	$(BIN)/tracegold check
	$(BIN)/tracegold run

# make bench DATA=folder. docs/measurements.md says what the folder holds.
bench: .venv/installed
	@test -n "$(DATA)" || { echo "Name the data folder: make bench DATA=folder"; exit 2; }
	$(BIN)/python benchmarks/privacy.py "$(DATA)"
	$(BIN)/python benchmarks/drafts.py "$(DATA)"
	$(BIN)/python benchmarks/fragments.py "$(DATA)"
	$(BIN)/python benchmarks/conversations.py "$(DATA)"
	$(BIN)/python benchmarks/speed.py "$(DATA)"

constraints: | $(LOCAL_UV)
	@$(UV) pip compile pyproject.toml --extra dev --extra google --universal --python-version 3.11 --no-header --no-annotate -q -o constraints.txt

# tracegold alone, or with the development tools.
.venv/installed: EXTRAS := [dev]
.venv/installed-tracegold .venv/installed: pyproject.toml constraints.txt | $(LOCAL_UV)
	@echo "Installing tracegold$(EXTRAS) into .venv"
	@test -x $(BIN)/python || $(UV) venv -q --python ">=3.11" .venv
	@$(UV) pip install -q --python .venv -c constraints.txt -e ".$(EXTRAS)"
	@touch $@

$(BIN)/uv:
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check uv
