"""Runs tasks side by side, the longest first."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from perf_sarif.model.plan import Task

T = TypeVar("T")

# A worker holds Triton and LLVM, so more than this many seldom fit in a CI machine's memory.
_MOST_DEFAULT_JOBS = 16


def default_parallelism() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS)


def run_tasks(
    tasks: Sequence[Task], work: Callable[[Task], T], parallelism: int, done: Callable[[Task], None]
) -> list[T]:
    """Return the results in the tasks' own order. Threads are enough, since they wait on compiler processes."""
    pool = ThreadPoolExecutor(parallelism)
    try:
        futures = {
            pool.submit(work, tasks[index]): index for index in sorted(range(len(tasks)), key=lambda i: -tasks[i].cost)
        }
        results = {}
        for future in as_completed(futures):
            results[futures[future]] = future.result()
            done(tasks[futures[future]])
        return [results[index] for index in range(len(tasks))]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
