PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test test-long lint docs benchmark

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/spinplan design t1rho -o demo/plan
	$(BIN)/spinplan simulate demo/plan/plan.json --phantom knee -o demo/phantom
	$(BIN)/spinplan fit demo/plan/plan.json demo/phantom -o demo/maps
	@echo "Open demo/plan/report.html and demo/maps/report.html."

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

test-long: .venv/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 2 --dist loadfile -m long

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs docs/_build
	@echo "Open docs/_build/index.html."

benchmark: .venv/.installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ .venv/.installed
