# uv finds or downloads the Python that .python-version names, whatever `python3` is.
# The uv inside .venv will not do, since making .venv afresh deletes it.
UV := $(or $(filter-out %/.venv/bin/uv,$(shell command -v uv)),.uv/bin/uv)
VENV := .venv
BIN := $(VENV)/bin
PORT ?= 8000
FROM ?= .

INSTALL := $(UV) tool install --reinstall-package spred-reid --python $(shell cat .python-version)
COMPILE := $(UV) pip compile pyproject.toml --universal --no-header --no-annotate --quiet $(UPGRADE)
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.PHONY: install install-server demo test test-quick check docs lock

install: | $(UV)
	$(INSTALL) --constraints requirements/all.txt '$(FROM)'

install-server: | $(UV)
	$(INSTALL) --excludes requirements/not-in-server.txt \
	    --with-requirements requirements/server.txt '$(FROM)'

demo: $(VENV)/.installed
	$(BIN)/spred-reid demo --port $(PORT)

test: $(VENV)/.installed
	$(PYTEST)

test-quick: $(VENV)/.installed
	$(PYTEST) -m 'not slow'

check: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

# After changing a command or its options.
docs: $(VENV)/.installed
	$(BIN)/python docs/write_commands.py

# After changing the dependencies. `make lock UPGRADE=--upgrade` moves every pin to the latest.
lock: | $(UV)
	$(COMPILE) --all-extras --output-file requirements/all.txt
	$(COMPILE) --group server --excludes requirements/not-in-server.txt \
	    --output-file requirements/server.txt

$(VENV)/.installed: .python-version pyproject.toml requirements/all.txt | $(UV)
	$(UV) venv --clear $(VENV)
	$(UV) pip install --python $(VENV) --compile-bytecode --requirements requirements/all.txt --editable .
	touch $@

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet "$$(grep '^uv==' requirements/all.txt)"
