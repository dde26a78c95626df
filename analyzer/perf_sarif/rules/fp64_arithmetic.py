from collections.abc import Iterator

from perf_sarif.config import Budget
from perf_sarif.model.evidence import Evidence
from perf_sarif.model.findings import Clue, Observation
from perf_sarif.rules.dialects import dialect
from perf_sarif.rules.examples import elementwise
from perf_sarif.rules.rule import Example, Rule, count
from perf_sarif.targets import Target


def check(evidence: Evidence, target: Target, budget: Budget) -> Iterator[Observation]:
    if evidence.has_double_data:
        return
    # One 64-bit value promotes everything after it, so only the first op of each origin is reported.
    for origin in dict.fromkeys(each.origin for each in evidence.double_ops):
        first, *rest = (each for each in evidence.double_ops if each.origin == origin)
        operations = count(len(rest) + 1, "operation")
        if evidence.language == "triton":
            data, decision = "tensors is", f"Triton's type promotion made {operations} on tensors 64-bit"
            fix = "Cast the value to tl.float32 before it meets a tensor."
        else:
            data, decision = (
                "arrays is",
                f"the language promotes to double, and {dialect(evidence).compiler} kept {operations}",
            )
            fix = "Keep it in float: end a literal in f, cast an argument, or call a function's float form."
        yield Observation(
            RULE.id,
            first.op.site,
            "note" if first.explicit else "warning",
            f"This runs in double precision on {target.name}, though none of the kernel's {data} fp64: {origin}.",
            (Clue("ir", first.op.site, first.op.text), Clue("pass", first.op.site, decision)),
            fix,
            subject=origin,
            size=len(rest),
        )


RULE = Rule(
    id="fp64-arithmetic",
    summary="Double-precision arithmetic in a kernel whose data isn't",
    what="""fp64 arithmetic in a kernel that takes no fp64 data, with the value that promoted it, such as a
        literal without `f`. Triton's scalars are passed over. It is a note if the author asked for fp64.""",
    why="fp64 takes twice the registers, runs at half speed or far less, and has no hardware exp, log or division.",
    ignore_when="The result needs the precision.",
    example=Example(
        "sm_90",
        elementwise("tl.store(y_ptr + i, tl.exp(tl.load(x_ptr + i) * gain))", "gain: tl.float64", "1.7", "float32"),
        ("* gain", "* gain.to(tl.float32)"),
    ),
    check=check,
    needs_backend=False,
)
