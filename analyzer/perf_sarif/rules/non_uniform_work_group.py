from collections.abc import Iterator

from perf_sarif.config import Budget
from perf_sarif.model.evidence import Evidence
from perf_sarif.model.findings import Clue, Observation
from perf_sarif.rules.dialects import dialect
from perf_sarif.rules.rule import Example, Rule
from perf_sarif.targets import Target

_FILL = """
// Built with -fno-offload-uniform-block.
__global__ void fill(float* x) {
  x[blockIdx.x * blockDim.x + threadIdx.x] = 1.0f;
}
"""


def check(evidence: Evidence, target: Target, budget: Budget) -> Iterator[Observation]:
    if read := evidence.remainder_read:
        setting = dialect(evidence).non_uniform
        yield Observation(
            RULE.id,
            read.site,
            "note",
            f"This reads the block's size the slow way on {target.name}: {setting} allows a smaller last work-group.",
            (
                Clue("ir", read.site, read.text),
                Clue("backend", read.site, "LLVM kept the choice, and the metadata lacks .uniform_work_group_size"),
            ),
            f"If the grid is always a whole number of blocks, drop {setting}.",
        )


RULE = Rule(
    id="non-uniform-work-group",
    summary="An AMD kernel pays for non-uniform work-groups",
    what="""A kernel that reads its block's size, and is built to allow a last work-group that is smaller than the
        others, by `-fno-offload-uniform-block` or `rocdl.uniform_work_group_size = false`. It is a note.""",
    why="Each read takes a compare, a select and a load from memory, where a register would do.",
    ignore_when="The grid's size in threads isn't a multiple of the block's.",
    example=Example("gfx942", _FILL, ("blockDim.x", "256"), ".hip", flags=("-fno-offload-uniform-block",)),
    check=check,
)
