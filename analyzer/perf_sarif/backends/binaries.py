"""The tools that make a compiler's output readable: the disassembler and the demangler."""

import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from perf_sarif.backends.disassembly import disassemble_with_others
from perf_sarif.backends.scratch import Scratch
from perf_sarif.engine.toolchains import find_disassembler

# A file that was slow to compile gains nothing from sharing nvdisasm's start, and shouldn't wait to be cached.
_QUICK_SECONDS = 15


def disassemble(cubin: Path, ptx: str, log: str, scratch: Scratch, *, may_wait: bool = True) -> str:
    """Return the SASS of every kernel, given what ptxas took and what it said."""
    if not cubin.exists():
        return ""
    scratch.reads.note([find_disassembler()])
    is_quick = time.monotonic() - scratch.started < _QUICK_SECONDS
    listing = disassemble_with_others(cubin.read_bytes(), ptx, log, may_wait=may_wait and is_quick)
    return scratch.portable(
        listing or re.sub("   +", "  ", scratch.run(find_disassembler(), "-c", "-gi", cubin).stdout)
    )


def demangle(symbols: Sequence[str], scratch: Scratch) -> dict[str, str]:
    if not symbols or not shutil.which("c++filt"):
        return {}
    listing = scratch.write("symbols", "\n".join(symbols))
    return dict(zip(symbols, scratch.run("c++filt", f"@{listing}").stdout.splitlines(), strict=True))
