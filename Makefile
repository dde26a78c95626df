PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
CHECKERS := .venv/.checkers
OLDER_TRITONS := $(foreach version,3.6.0 3.7.1 3.8.0,.venv/triton-$(version)/.installed)
APT_INSTALL = sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); $$sudo apt-get update && $$sudo apt-get install -y

.PHONY: demo test quick lint docs benchmark

demo: $(INSTALLED)
	$(BIN)/perf-sarif scan examples -o build/demo.sarif

test: lint $(OLDER_TRITONS)
	command -v g++ >/dev/null || { $(APT_INSTALL) g++; }
	$(BIN)/pytest -n 2 --dist loadfile

quick: lint
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

lint: $(CHECKERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/perf-sarif rules --markdown > docs/rules.md

benchmark: $(CHECKERS)
	$(BIN)/python -m benchmarks scan

# Debian and Ubuntu ship Python without the part of venv that installs pip.
$(INSTALLED): pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# The recorder's tests need PyTorch. It goes in first and alone, since its CUDA build pins an older Triton.
$(CHECKERS): $(INSTALLED)
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev,cuda]'
	touch $@

.venv/triton-%/.installed: | $(INSTALLED)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet triton==$*
	touch $@
