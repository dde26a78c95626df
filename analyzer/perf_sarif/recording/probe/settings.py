"""What the main process tells the probe, through one environment variable."""

import functools
import json
import os
from dataclasses import dataclass
from types import SimpleNamespace

VARIABLE = "PERF_SARIF_RECORDING"


@dataclass(frozen=True)
class Settings:
    root: str
    spool: str  # a folder where each process appends its launches
    started: float
    watch: bool
    test_timeout: float
    target: SimpleNamespace  # the fields of a Target
    original: str | None  # the work tree, if the root is a copy of it at another commit


@functools.cache
def settings() -> Settings:
    fields = json.loads(os.environ[VARIABLE])
    return Settings(**fields | {"target": SimpleNamespace(**fields["target"])})
