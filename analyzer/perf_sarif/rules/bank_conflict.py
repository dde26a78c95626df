from collections.abc import Iterator

from perf_sarif.config import Budget
from perf_sarif.model.evidence import BLOCK_SHAPE, Evidence, WarpAccess
from perf_sarif.model.findings import Clue, Observation
from perf_sarif.rules.rule import Example, Rule, count
from perf_sarif.rules.traffic import is_hot
from perf_sarif.targets import Target

FEWEST_WAYS = 4
SMALLEST_TILE_BYTES = 1024

_TRANSPOSE = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def transpose(x_ptr, y_ptr):
    rows: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    i = gl.arange(0, 32, gl.SliceLayout(1, rows))[:, None] * 32 + gl.arange(0, 32, gl.SliceLayout(0, rows))[None, :]
    tile = gl.allocate_shared_memory(gl.float32, [32, 32], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    tile.store(gl.load(x_ptr + i))
    gl.store(y_ptr + i, tile.permute([1, 0]).load(rows))


x, y = (torch.empty(32, 32, device="cuda") for _ in range(2))
transpose[(1,)](x, y)
"""


def check(evidence: Evidence, target: Target, budget: Budget) -> Iterator[Observation]:
    for traffic in evidence.shared_traffic:
        if traffic.conflict < FEWEST_WAYS or traffic.tile_bytes < SMALLEST_TILE_BYTES:
            continue
        is_authors = evidence.hand_scheduled and traffic.kind != "conversion"
        fix = "Swizzle or pad the shared layout." if is_authors else "Triton chose this layout; try another tile shape."
        site = traffic.op.site
        yield Observation(
            RULE.id,
            site,
            "warning" if is_authors else "note",
            f"This shared-memory {traffic.kind} has {traffic.conflict}-way bank conflicts on {target.name}.",
            (
                Clue("ir", site, traffic.op.text),
                Clue("backend", site, f"{traffic.instructions}; the conflicts are our analysis of their addresses"),
            ),
            fix,
            size=traffic.conflict * traffic.tile_bytes,
        )
    for access in evidence.warp_accesses:
        if access.conflict > 1:
            yield _per_thread(access, evidence, target)


def _per_thread(access: WarpAccess, evidence: Evidence, target: Target) -> Observation:
    site, verb = access.op.site, "write" if access.is_store else "read"
    # One 4-way access outside a loop costs no more than a 16-byte access without conflicts.
    is_repeated = access.loop_depth > 0 or access.conflict * access.instructions > 2 * FEWEST_WAYS
    return Observation(
        RULE.id,
        site,
        "warning" if access.conflict >= FEWEST_WAYS and is_repeated and is_hot(access, evidence) else "note",
        f"This shared-memory {verb} has {access.conflict}-way bank conflicts on {target.name}: "
        f"neighbouring lanes are {access.lane_stride:,} bytes apart.",
        (
            Clue("ir", site, access.op.text),
            Clue("backend", site, f"by our analysis of {access.lanes} lanes' addresses, {access.width} bytes each"),
        ),
        f"Pad each row by {count(max(access.width, 4), 'byte')}, or swizzle the index.",
        arguments=(BLOCK_SHAPE,),
        lanes=access.pattern,
        size=access.conflict * access.instructions,
    )


RULE = Rule(
    id="bank-conflict",
    summary="Shared-memory accesses collide on a bank",
    what=f"""Shared-memory instructions in which {FEWEST_WAYS} or more lanes wait for the same bank. No compiler reports
        this: we compute each lane's address from the assembly. It is a warning where the author chose the layout, as in
        CUDA, HIP and Gluon. It is a note where Triton did, for fewer ways in CUDA and HIP, and for a small part of the
        kernel's shared-memory traffic. On AMD the figure is a lower bound.""",
    why="A bank serves one word a cycle, so an access with n-way conflicts takes n times as long.",
    ignore_when="The access is outside the hot loop.",
    example=Example("sm_90", _TRANSPOSE, ("SwizzledSharedLayout(1, 1, 1,", "SwizzledSharedLayout(1, 1, 32,")),
    check=check,
)
