"""Gets back the variants behind a scan, and times Triton alone on them."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from perf_sarif.config import Config
from perf_sarif.engine.cache import Cache
from perf_sarif.frontends.triton.compiling import source_of
from perf_sarif.frontends.triton.job import TritonJob
from perf_sarif.model.plan import Failure
from perf_sarif.model.scan import Scan
from perf_sarif.pipeline.planning import plan_tree
from perf_sarif.pipeline.tree import Tree

Request = dict[str, Any]


class Variants(NamedTuple):
    compiled: list[Request]  # without those that failed, since Triton alone would hang on some
    all_configs: list[Request]  # of the same launches


def variants_of(result: Scan, root: Path, cache: Path) -> Variants:
    outcomes = {(kernel.path, kernel.line): kernel.outcomes[0] for kernel in result.kernels}
    found, paths = Variants([], []), [root / path for path in result.paths]
    with ExitStack() as stack:
        plan = plan_tree(Tree(root, paths, Config(arch=result.architectures)), Cache(cache), stack)
        for job in (job for task in plan.tasks for job in task.jobs() if isinstance(job, TritonJob)):
            made = [variant for variant in outcomes[job.head.path, job.head.line].variants if variant.failure is None]
            for index, launch in enumerate(() if isinstance(job.launches, Failure) else job.launches):
                if configs := [variant.config_index for variant in made if variant.launch == index]:
                    requests = [asdict(source_of(config.variant)) for config in launch.configs]
                    found.compiled.extend(requests[config] for config in configs)
                    found.all_configs.extend(requests)
    return found


def plain_seconds(requests: list[Request]) -> list[float]:
    with tempfile.TemporaryDirectory() as empty:
        loop = subprocess.run(
            [sys.executable, "-m", "benchmarks.plain"],
            input=json.dumps(requests).encode(),
            stdout=subprocess.PIPE,
            env={**os.environ, "TRITON_CACHE_DIR": empty, "PYTHONWARNINGS": "ignore"},
            check=True,
        )
    return list(json.loads(loop.stdout))
