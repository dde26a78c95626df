from collections.abc import Iterator

from perf_sarif.config import Budget
from perf_sarif.model.evidence import Evidence, LocalTraffic
from perf_sarif.model.findings import Clue, Level, Observation
from perf_sarif.rules.dialects import back_end
from perf_sarif.rules.examples import elementwise
from perf_sarif.rules.offloading import link_doubt
from perf_sarif.rules.rule import Example, Rule
from perf_sarif.targets import Target

SMALLEST_BYTES = 32

_SLOW_PATH_ONLY = ("math.sin", "math.cos", "tt.extern_elementwise")
_NOT_THE_AUTHORS = ("tt.print", "tt.assert", "tt.call", "tt.func")


def _is_librarys(traffic: LocalTraffic) -> bool:
    return traffic.is_library or traffic.op.text.startswith(_SLOW_PATH_ONLY)


def check(evidence: Evidence, target: Target, budget: Budget) -> Iterator[Observation]:
    traffic = [each for each in evidence.local_traffic if not each.is_spill]
    traffic = [each for each in traffic if not each.op.text.startswith(_NOT_THE_AUTHORS)]
    if not traffic or evidence.resources is None:
        return
    worst = max(traffic, key=lambda each: (not _is_librarys(each), each.op.loop is not None, each.size))
    memory, tool = "local" if target.vendor == "nvidia" else "scratch", back_end(target)
    message = (
        f"This operation keeps an array in {memory} memory on {target.name}: "
        f"the kernel has a stack of {evidence.resources.stack_bytes:,} bytes per thread."
    )
    clues = (
        Clue("ir", worst.op.site, worst.op.text),
        Clue(
            "backend",
            worst.op.site,
            f"{tool} emitted {worst.size:,} bytes of {memory} loads and stores that aren't spills",
        ),
    )
    if _is_librarys(worst):
        message += " It belongs to the maths library, which for trigonometry uses it only on very large arguments."
        fix = "Compute it in fp32, or with the library's fast variant, if that accuracy will do."
        yield Observation(RULE.id, worst.op.site, "note", message, clues, fix, size=worst.size)
    else:
        other = "use a smaller tile here" if evidence.language == "triton" else "keep the array in shared memory"
        fix = f"Index per-thread data with constants only, or {other}."
        is_costly = any(each.op.loop is not None for each in traffic) or worst.size >= SMALLEST_BYTES
        doubt = link_doubt(evidence.offload) if evidence.offload else ""
        level: Level = "warning" if is_costly and not doubt else "note"
        yield Observation(RULE.id, worst.op.site, level, message + doubt, clues, fix, size=worst.size)


RULE = Rule(
    id="local-memory",
    summary="An array lives in local or scratch memory",
    what=f"""Loads and stores of a thread's stack that aren't spills: an array that is indexed at run time, so it can't
        be in registers. It is a note inside a maths library function, and if under {SMALLEST_BYTES} bytes are moved
        outside any loop.""",
    why="Each access goes through the cache hierarchy where a register would have been free.",
    ignore_when="The array is on a path that your inputs never take, as with `tl.sin` of small angles.",
    example=Example(
        "sm_90",
        elementwise("tl.store(y_ptr + i, tl.sin(tl.load(x_ptr + i)))", dtype="float64"),
        ("float64", "float32"),
    ),
    check=check,
)
