"""The image with the compilers: which target a project needs, how it is built, and how it is run.

The action imports this file on the host, where there is only the standard library.
"""

from collections.abc import Iterable
from pathlib import PurePath

_NATIVE_SUFFIXES = {".cu", ".cuh", ".hip", ".mlir", ".ll", ".c", ".cc", ".cpp", ".cxx"}


def target_for(files: Iterable[PurePath]) -> str:
    """Name the smallest of the Dockerfile's targets that can compile whatever kernels these files may hold."""
    return "full" if any(file.suffix.lower() in _NATIVE_SUFFIXES for file in files) else "triton"
