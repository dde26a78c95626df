"""Reads the stack traces that MLIR prints with a remark, in LLVM's symbolizer markup, and addr2line's answers."""

import re

from perf_sarif.evidence.diagnostics import remark_kind

_FRAMES_BELOW_THE_PASS = 10
# The traces hold the low 32 bits of each address, which wrap if the library is loaded across a 4 GiB boundary.
_ADDRESS_RANGE = 2**32


def traced_remarks(log: str) -> dict[str, tuple[str, list[int]]]:
    """Map each kind of remark to Triton's library, and the offsets in it of the calls that led to the remark."""
    traces: dict[str, tuple[str, list[int]]] = {}
    parts = re.split(r"(?m)^.*?\b(?:remark|warning): (.*)$", log)
    for text, trace in zip(parts[1::2], parts[2::2], strict=True):
        if module := re.search(r"{{{module:(\d+):([^\n]*libtriton[^\n:]*):elf", trace):
            mapping = re.search(rf"{{{{{{mmap:(\w+):\w+:load:{module[1]}:\w+:(\w+)}}}}}}", trace)
            returns = [int(address, 16) for address in re.findall(r"{{{bt:\d+:(\w+)}}}", trace)]
            base = int(mapping[1], 16) - int(mapping[2], 16) if mapping else 0
            # The call is just before the address that it returns to.
            offsets = [(address - base - 1) % _ADDRESS_RANGE for address in returns[:_FRAMES_BELOW_THE_PASS]]
            traces.setdefault(remark_kind(text), (module[2], offsets))
    return traces


def deciding_place(symbolized: str) -> str:
    """Pick the innermost frame in Triton's own sources from the output of `addr2line -Cfi`."""
    lines = symbolized.split("\n")
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        if "/llvm" not in place and (found := re.search(r"([\w.]+\.(?:cpp|cc)):([1-9]\d*)", place)):
            name = re.sub(r"\(anonymous namespace\)::|<.*>", "", function).partition("(")[0]
            return f"{name.rpartition('::')[2]}, {found[1]}:{found[2]}"
    return ""
