USABLE := import ensurepip, os, sys, sysconfig; assert sys.version_info >= (3, 10); \
	os.stat(sysconfig.get_path("include") + "/Python.h")
# A distribution's Python is built for speed, which counts in an emulated guest.
PYTHON ?= $(shell /usr/bin/python3 -c '$(USABLE)' 2>/dev/null && echo /usr/bin/python3 || echo python3)
VENV := .venv
BIN := $(VENV)/bin
NATIVE := $(shell find tutti_native -name '_build.py' -o -name '*.c' -o -name '*.h')
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: qualify check test setup setup-vm setup-host lint faults bench clean
.NOTPARALLEL:

qualify: setup-vm
	$(BIN)/pytest --vm -m "safe or destructive"

check: setup lint
	$(BIN)/python -m tests check

# This begins with the stages of `check`.
test: setup lint
	$(BIN)/python -m tests

faults: setup-vm
	$(BIN)/python -m tests.faults

bench: setup
	$(BIN)/python -m benchmarks

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# Everything, for working on the project.
setup: $(VENV)/.dev
	$(BIN)/tutti-qual setup --tests
	$(BIN)/python -m tests.gds.real

setup-vm: $(VENV)/.base
	$(BIN)/tutti-qual setup

# Only what qualifying this machine's own drives needs.
setup-host: $(VENV)/.base
	$(BIN)/tutti-qual setup --no-vm

$(BIN)/pip:
	@command -v gcc >/dev/null && $(PYTHON) -c '$(USABLE)' 2>/dev/null || { \
		$(SUDO) apt-get -q update; \
		$(SUDO) apt-get -q install -y --no-install-recommends gcc python3-dev python3-venv; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	@echo '#include <liburing.h>' | gcc -E - >/dev/null 2>&1 || ! command -v apt-get >/dev/null || { \
		$(SUDO) apt-get -q update; \
		$(SUDO) apt-get -q install -y --no-install-recommends liburing-dev; }
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/pip install --quiet --editable '.[dev,cuda]'
	@touch $@

clean:
	rm -rf $(VENV) build dist *.egg-info tutti_native/*/*.so
