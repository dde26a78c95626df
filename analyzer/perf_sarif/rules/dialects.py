"""The words and remedies that differ between languages whose code is written per thread."""

from typing import NamedTuple

from perf_sarif.model.evidence import Evidence
from perf_sarif.targets import Target


class Dialect(NamedTuple):
    bounds: str  # how the author limits a block's size
    compiler: str  # what optimises the IR
    lane: str = "threadIdx.x"  # what tells neighbouring threads apart
    large_shared: str = "Make the array dynamic, and opt in with cudaFuncSetAttribute."
    non_uniform: str = "-fno-offload-uniform-block"  # what allows a smaller last work-group


_DIALECTS = {
    "cuda": Dialect("__launch_bounds__", "NVVM"),
    "hip": Dialect("__launch_bounds__", "LLVM"),
    "openmp": Dialect(
        "thread_limit",
        "LLVM",
        "the parallel loop's index",
        "Shrink the local arrays that a team's threads share, or map them from the host.",
    ),
    "mlir": Dialect(
        "known_block_size",
        "LLVM",
        "gpu.thread_id x",
        "Use gpu.dynamic_shared_memory.",
        "rocdl.uniform_work_group_size = false",
    ),
}


def dialect(evidence: Evidence) -> Dialect:
    words = _DIALECTS[evidence.language]
    return words._replace(bounds=evidence.bounded_by or words.bounds)


def back_end(target: Target) -> str:
    return "ptxas" if target.vendor == "nvidia" else "LLVM"
