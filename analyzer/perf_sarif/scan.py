"""One scan: find kernels, plan variants, compile, apply the rules, and triage."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from perf_sarif import __version__
from perf_sarif.config import Config
from perf_sarif.engine.cache import Cache
from perf_sarif.engine.scheduler import default_parallelism, run_tasks
from perf_sarif.files import find_files
from perf_sarif.frontends.protocol import Request
from perf_sarif.frontends.registry import FRONTENDS
from perf_sarif.model.plan import Task
from perf_sarif.model.scan import Scan, Stats
from perf_sarif.rules import RULES
from perf_sarif.targets import find_target
from perf_sarif.triage.grading import Result, examine
from perf_sarif.triage.levels import WarningFlags
from perf_sarif.triage.merging import merge_findings, merge_kernels, without_superseded
from perf_sarif.triage.suppression import Suppressions

Progress = Callable[[int, str], None]
"""Called with the number of tasks and a task's name, each time that one is done."""


def run_scan(
    root: Path,
    paths: Sequence[Path],
    config: Config,
    flags: WarningFlags,
    progress: Progress,
    commands: Sequence[tuple[Path, Sequence[str]]] = (),
) -> Scan:
    started = time.monotonic()
    targets = list(dict.fromkeys(map(find_target, config.arch)))
    files = find_files(root, paths, config.include, config.exclude)
    context = [] if root in paths or not (root / ".git").exists() else find_files(root, [root], (), config.exclude)
    request = Request(root, files, targets, root in paths, context, commands)
    cache = Cache(Path(config.cache_dir) if config.cache_dir else None)

    def work(task: Task) -> list[Result]:
        return [examine(job, config.budget_for(job.head.path, job.name), config.all_configs) for job in task.jobs()]

    with ExitStack() as stack:
        plans = [stack.enter_context(closing(frontend(config, cache))).plan(request) for frontend in FRONTENDS]
        tasks = [task for plan in plans for task in plan.tasks]
        done = run_tasks(
            tasks, work, config.jobs or default_parallelism(), lambda task: progress(len(tasks), task.name)
        )
    cache.trim()
    results = without_superseded([result for each in done for result in each])

    suppressions = Suppressions(root, RULES)
    findings = merge_findings((each for result in results for each in result.verdicts), config, flags, suppressions)
    problems = suppressions.problems({each.job.head.path for each in results} | {finding.path for finding in findings})
    variants, cached = sum(len(result.outcome.variants) for result in results), sum(each.cached for each in results)
    return Scan(
        tools={"perf-sarif": __version__, **{name: version for plan in plans for name, version in plan.tools.items()}},
        architectures=tuple(target.name for target in targets),
        kernels=merge_kernels(results),
        findings=findings,
        notices=(*(notice for plan in plans for notice in plan.notices), *problems),
        stats=Stats(variants, variants - cached, cached, round(time.monotonic() - started, 2)),
    )
