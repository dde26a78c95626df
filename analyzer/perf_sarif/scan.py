"""One scan: find kernels, plan variants, compile, apply the rules, and triage."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from perf_sarif.engine.cache import Cache, digest
from perf_sarif.engine.limits import default_parallelism
from perf_sarif.engine.scheduler import Batch, batched, run_batches, share_of
from perf_sarif.model.plan import Failure, Launch
from perf_sarif.model.scan import LaunchSummary, Scan, Shard
from perf_sarif.tree import Graded, Tree, still_named
from perf_sarif.triage.conclusion import conclude
from perf_sarif.triage.levels import WarningFlags

Progress = Callable[[int, str], None]
"""Called with the number of tasks and a task's name, each time that one is done."""

_Digests = dict[tuple[str, str], set[str]]
"""Of every config, by kernel name and architecture."""


def run_scan(
    head: Tree, flags: WarningFlags, progress: Progress, base: Tree | Scan | None = None, shard: Shard | None = None
) -> Scan:
    started, config = time.monotonic(), head.config
    trees = [head, *([base] if isinstance(base, Tree) else [])]
    baseline = base if isinstance(base, Scan) else None
    kernels = baseline.kernels if baseline else ()
    stored = _digests((k.name, each.architecture, each.launches) for k in kernels for each in k.outcomes)
    with ExitStack() as stack:
        # Even one scan asks for a result more than once: for a base, and for a finding's listings.
        cache = Cache(Path(config.cache_dir or stack.enter_context(tempfile.TemporaryDirectory(prefix="perf-sarif-"))))
        plans = [tree.plan(cache, stack) for tree in trees]
        batches = batched([plan.tasks for plan in plans])
        if shard:
            work = [(each.name, each.architecture, each.path, each.cost) for each in batches]
            shard = replace(shard, plan=digest(work, plans[0].tools, config.all_configs, base is None)[:16])
            batches = share_of(batches, shard)
        done = run_batches(
            batches,
            lambda batch: _grade(batch, trees, stored, flags),
            config.jobs or default_parallelism(),
            lambda batch: progress(len(batches), batch.name),
        )
        cache.trim()
    scan, *bases = (
        tree.gather(plan, [kernel for batch in done for kernel in batch[side]])
        for side, (tree, plan) in enumerate(zip(trees, plans, strict=True))
    )
    if baseline:  # it is whole, so one shard carries it for all
        carried = () if shard and shard.index > 1 else kernels
        bases = [replace(baseline, kernels=tuple(replace(k, remains=still_named(head.root, k)) for k in carried))]
    stats = replace(scan.stats, seconds=round(time.monotonic() - started, 2))
    return conclude(replace(scan, stats=stats, shard=shard, base=bases[0] if bases else None), flags)


def _grade(batch: Batch, trees: Sequence[Tree], stored: _Digests, flags: WarningFlags) -> list[list[Graded]]:
    """Grade each side's jobs, telling them what the other side has, so that they also compile what differs."""
    sides = [[(task.path, job, job.launches()) for task in side for job in task.jobs()] for side in batch.sides]
    ours = [_digests((job.name, job.architecture, launches) for _, job, launches in side) for side in sides]
    return [
        [
            tree.grade(unit, job, launches, theirs.get((job.name, job.architecture)), flags)
            for unit, job, launches in side
        ]
        for tree, side, theirs in zip(trees, sides, ours[::-1] if ours[1:] else [stored], strict=True)
    ]


def _digests(jobs: Iterable[tuple[str, str, Sequence[Launch | LaunchSummary] | Failure]]) -> _Digests:
    found: _Digests = defaultdict(set)
    for name, architecture, launches in jobs:
        for launch in () if isinstance(launches, Failure) else launches:
            found[name, architecture].update(launch.digests)
    return found
