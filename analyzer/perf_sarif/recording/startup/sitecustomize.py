"""Start the probe in the user's interpreter. This folder goes on PYTHONPATH, so it holds nothing else."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path


def _run(spec: importlib.machinery.ModuleSpec | None) -> None:
    if spec and spec.loader:
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_here = Path(__file__).parent
sys.path[:] = [entry for entry in sys.path if Path(entry) != _here]
_run(importlib.util.spec_from_file_location("_perf_sarif_probe", _here.parent / "probe" / "__init__.py"))
importlib.import_module("_perf_sarif_probe.redirection").install()
importlib.import_module("_perf_sarif_probe.imports").install()
# Python runs only the first sitecustomize on the path, and the user may have one too.
_run(importlib.machinery.PathFinder.find_spec("sitecustomize"))
