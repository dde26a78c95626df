PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test quick lint docs benchmark

demo: $(READY)
	mkdir -p build
	$(BIN)/perf-sarif scan examples -o build/demo.sarif

test: lint
	$(BIN)/pytest -n 2

quick: lint
	$(BIN)/pytest -n 2 -m "not slow"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/perf-sarif rules --markdown > docs/rules.md

benchmark: $(READY)
	$(BIN)/python -m benchmarks scan

# Debian and Ubuntu ship Python without the part of venv that installs pip.
$(READY): pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
	  sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	  $$sudo apt-get update && $$sudo apt-get install -y python3-venv; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
