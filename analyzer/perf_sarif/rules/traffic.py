"""Weighs an access against the rest of its kernel, for the rules about global memory."""

from collections.abc import Callable

from perf_sarif.model.evidence import Access, Evidence

ASSUMED_TRIPS = 16
ASSUMED_BRANCH_SHARE = 0.25
SMALLEST_SHARE = 0.1


def is_significant(access: Access, evidence: Evidence, cost: Callable[[Access], float]) -> bool:
    """Tell whether an access, with the others that share its fault, makes a fair part of the kernel's cost."""

    def weight(each: Access) -> float:
        return float(cost(each) * ASSUMED_TRIPS**each.loop_depth * ASSUMED_BRANCH_SHARE**each.branch_depth)

    alike = [each for each in evidence.accesses if _fault(each) == _fault(access) and weight(each) <= weight(access)]
    return sum(map(weight, alike)) >= SMALLEST_SHARE * sum(map(weight, evidence.accesses))


def _fault(access: Access) -> object:
    return access.elements, access.width, access.possible_width, access.tile_density
