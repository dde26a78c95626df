from collections.abc import Iterator

from perf_sarif.config import Budget
from perf_sarif.model.evidence import Access, Evidence
from perf_sarif.model.findings import Clue, Observation
from perf_sarif.rules.examples import elementwise
from perf_sarif.rules.rule import Example, Rule
from perf_sarif.rules.traffic import is_significant
from perf_sarif.targets import Target

SECTOR_BYTES = 32


def _bytes_fetched(access: Access) -> float:
    return access.elements * access.element_bytes / access.tile_density


def check(evidence: Evidence, target: Target, budget: Budget) -> Iterator[Observation]:
    for access in evidence.accesses:
        sectors, needed, stride = access.sectors or 0, access.needed_sectors or 0, access.lane_stride or 0
        if not needed or sectors < 2 * needed or (access.tile_density > 0.5 and sectors < 4 * needed):
            continue
        verb = "store" if access.is_store else "load"
        setters = " and ".join(access.stride_arguments[:2])
        if access.tile_density > 0.5:
            fix = "Give the tile a contiguous axis that the compiler can see, so that the lanes run along it."
        elif stride == 2 * access.element_bytes:
            fix = f"{verb.capitalize()} both halves at once, and use tl.split or tl.interleave."
        else:
            fix = "Let the tile span the tensor's contiguous axis, or store the tensor with this axis contiguous."
        # Rows of half a sector are a narrow tile's price; lanes that skip elements are a choice of layout.
        is_wasteful = sectors >= 4 * needed or stride < SECTOR_BYTES
        is_tile = is_wasteful and access.per_thread >= 4 and is_significant(access, evidence, _bytes_fetched)
        yield Observation(
            RULE.id,
            access.op.site,
            "warning" if is_tile else "note",
            f"This {verb} isn't coalesced on {target.name}: a warp touches {sectors} sectors of 32 bytes for data that "
            f"fits in {needed}. Neighbouring lanes are {stride:,} bytes apart"
            + f", set by {setters}" * bool(setters)
            + ".",
            (
                Clue("ir", access.op.site, access.op.text),
                Clue(
                    "pass",
                    access.op.site,
                    f"tritongpu-coalesce spread the tile over the lanes; by our analysis of their addresses, "
                    f"the tile uses {access.tile_density:.0%} of the bytes that it touches",
                ),
            ),
            fix,
            arguments=access.stride_arguments,
            call=verb,
            size=int(_bytes_fetched(access)),
        )


RULE = Rule(
    id="uncoalesced-access",
    summary="A warp's lanes touch many more sectors than the data needs",
    what="""A load or store in which one warp touches at least twice the 32-byte sectors that its data fills. No
        compiler reports this: we compute each lane's address from the IR and the launch. Gathers and tiles with one
        element per thread are passed over. It is a note if the access is a small part of the kernel's traffic, or if
        its rows fill half a sector.""",
    why="Memory moves in whole sectors, so the unused bytes cost cache bandwidth, and each sector costs a transaction.",
    ignore_when="The layout is fixed by others, and the kernel isn't bound by this access.",
    example=Example("sm_90", elementwise("tl.store(y_ptr + i, tl.load(x_ptr + i * 8))"), ("i * 8", "i")),
    check=check,
    needs_backend=False,
    effect_of="unvectorized-access",
)
