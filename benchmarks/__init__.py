"""Measures perf-sarif on pinned packages from PyPI. Run `python -m benchmarks --help`."""
