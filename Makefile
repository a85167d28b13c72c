# Every target sets up what it needs in .venv. All it takes is Python 3.11 or later and a C++17 compiler.
#
#   make demo             draw a small dataset, pack it, load an epoch and write a preview
#   make demo DATA=path   the same on your own data
#   make test | lint | bench    ARGS="..." goes to pytest, or to the benchmark
#   make clean

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
STAMPS := $(VENV)/stamps
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
TORCH := torch==2.14.1 torchvision==0.29.1

# Folders are listed too, so that removing a file rebuilds.
NATIVE := $(shell find native) CMakeLists.txt
BUILT := $(STAMPS)/built-$(FEEDLINE_WERROR)-$(FEEDLINE_LIBJPEG)
# The build tools stay in .venv, not in a fresh environment each time, so a rebuild compiles only what changed.
INSTALL := $(PIP) --no-build-isolation --editable

export PATH := $(CURDIR)/$(BIN):$(PATH)
# The path reaches the shell as a variable, so that it may hold any character.
unexport DATA
export DEMO_DATA := $(if $(filter command line,$(origin DATA)),$(value DATA))

.PHONY: demo test lint bench clean
.NOTPARALLEL:

demo: $(BUILT)
	@$(BIN)/feedline demo $${DEMO_DATA:+-- "$$DEMO_DATA"}

test: $(BUILT) $(STAMPS)/test
	$(BIN)/python -m pytest $(ARGS)

# mypy reads the types of torch and the other test dependencies.
lint: $(BUILT) $(STAMPS)/test $(STAMPS)/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run -Werror $(filter %.cpp %.h,$(NATIVE))

bench: $(BUILT) $(STAMPS)/bench
	$(BIN)/python -m benchmarks.loaders $(ARGS)

clean:
	rm -rf $(VENV) build feedline-demo

$(STAMPS)/tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "feedline needs Python 3.11 or later: run make with PYTHON=python3.11")'
	@echo "Setting up $(VENV)"
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@mkdir -p $(STAMPS)
	@$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["build-system"]["requires"], sep="\n")' >$@.txt
	@$(PIP) --requirement $@.txt cmake ninja
	@touch $@

$(BUILT): $(STAMPS)/tools $(NATIVE)
	@echo "Building feedline"
	@$(INSTALL) .
	@rm -f $(STAMPS)/built-* && touch $@

$(STAMPS)/test $(STAMPS)/lint $(STAMPS)/bench: $(STAMPS)/%: $(STAMPS)/tools
	@echo "Installing what 'make $*' needs (several gigabytes the first time)"
	@$(INSTALL) '.[$*]' $(TORCH)
	@touch $@
