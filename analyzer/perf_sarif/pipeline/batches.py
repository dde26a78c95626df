"""Shares work out between machines and cores, the longest first."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import TypeVar

from perf_sarif.engine.cores import GROUP_SIZE, Cores
from perf_sarif.engine.keys import digest
from perf_sarif.engine.memory import Sweeper
from perf_sarif.model.plan import Task
from perf_sarif.model.scan import Shard

T = TypeVar("T")

# A second goes into even the smallest task, and a file that includes megabytes of templates uses few of them.
_FIXED_COST, _MOST_COST = 5_000, 100_000


@dataclass(frozen=True)
class Batch:
    """A task with its namesake in the base, if there is one. Together they can tell what differs, and share a cache."""

    name: str
    architecture: str
    path: str
    sides: tuple[list[Task], ...]  # the head's, then the base's

    @property
    def cost(self) -> int:
        return sum(_FIXED_COST + min(task.cost, _MOST_COST) for side in self.sides for task in side)


def batched(sides: Sequence[Sequence[Task]], only: Collection[str] = ()) -> list[Batch]:
    if only and set(only) <= {task.name for task in sides[0]}:  # a C++ file has to be compiled to tell its kernels
        sides = [[task for task in side if task.name in only] for side in sides]
    unmoved = set.intersection(*({(task.name, task.path) for task in side} for side in sides))
    groups: dict[tuple[str, str, str], tuple[list[Task], ...]] = defaultdict(lambda: tuple([] for _ in sides))
    for index, side in enumerate(sides):
        for task in side:
            # A kernel that moved to another file finds its former self by name alone.
            path = task.path if (task.name, task.path) in unmoved else ""
            groups[task.name, task.architecture, path][index].append(task)
    batches = [Batch(*key, group) for key, group in groups.items()]
    return sorted(batches, key=lambda batch: (-batch.cost, batch.architecture, batch.path, batch.name))


def share_of(batches: Sequence[Batch], shard: Shard) -> list[Batch]:
    """Return one shard's batches.

    They are ordered by a hash of their names and cut into stretches of equal cost, so that after an edit most stay in
    the shard that has them cached.
    """
    total, before, ours = sum(batch.cost for batch in batches), 0, set()
    for batch in sorted(batches, key=lambda batch: digest(batch.name, batch.architecture, batch.path)):
        if (2 * before + batch.cost) * shard.count // (2 * total) == shard.index - 1:
            ours.add(id(batch))
        before += batch.cost
    return [batch for batch in batches if id(batch) in ours]


def run_batches(
    batches: Sequence[Batch], work: Callable[[Batch], T], parallelism: int, done: Callable[[Batch], None]
) -> list[T]:
    """Return the results in order. Threads are enough, since they wait on compiler processes."""
    pool, cores, sweeper = ThreadPoolExecutor(parallelism + GROUP_SIZE), Cores(parallelism), Sweeper()

    def in_turn(batch: Batch) -> T:
        with cores.turn():
            return work(batch)

    try:
        futures = {pool.submit(in_turn, batch): batch for batch in batches}
        for future in as_completed(futures):
            future.result()
            done(futures[future])
            sweeper.sweep_if_grown()
        return [future.result() for future in futures]
    finally:
        cores.close()
        pool.shutdown(wait=False, cancel_futures=True)
