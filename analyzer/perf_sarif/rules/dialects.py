"""The words and remedies that differ between languages whose code is written per thread."""

from typing import NamedTuple

from perf_sarif.model.evidence import Evidence
from perf_sarif.targets import Target


class Dialect(NamedTuple):
    bounds: str  # how the author limits a block's size
    compiler: str  # what optimises the IR


_DIALECTS = {"cuda": Dialect("__launch_bounds__", "NVVM"), "hip": Dialect("__launch_bounds__", "LLVM")}


def dialect(evidence: Evidence) -> Dialect:
    return _DIALECTS[evidence.language]


def back_end(target: Target) -> str:
    return "ptxas" if target.vendor == "nvidia" else "LLVM"
