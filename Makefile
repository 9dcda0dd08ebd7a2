PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
CORPUS ?= ringkas/sample
BIN := .venv/bin

.PHONY: demo test lint check-device check-install check-install-newest bench

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-device: .venv/installed-dev
	$(BIN)/python benchmarks/device_check.py --small

# A plain install of the wheel runs every command. A newer Python also gets a newer JAX.
check-install: .venv/installed-dev
	.ci/check-install $(PYTHON) $(BIN)/python

check-install-newest: .venv/installed-dev
	.ci/check-install $(NEWEST_PYTHON) $(BIN)/python

bench: .venv/installed-dev
	$(BIN)/python benchmarks/compare.py $(CORPUS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch .venv/installed $@
