"""Plans a job for every Triton entry point on every architecture."""

import gc
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from perf_sarif.config import Config
from perf_sarif.engine import limits
from perf_sarif.engine.cache import Cache
from perf_sarif.errors import UsageError, unknown_name
from perf_sarif.frontends.protocol import Request
from perf_sarif.frontends.triton import discovery
from perf_sarif.frontends.triton.compiler import Compiler, find_triton
from perf_sarif.frontends.triton.declared import names_kernel
from perf_sarif.frontends.triton.discovery import Definition, Usages, marked_by_path, other_back_end
from perf_sarif.frontends.triton.failures import DECLARE
from perf_sarif.frontends.triton.inference.hosts import find_hosts
from perf_sarif.frontends.triton.inference.modules import Evaluator
from perf_sarif.frontends.triton.inference.search import Search
from perf_sarif.frontends.triton.inference.syntax import mentioned_names
from perf_sarif.frontends.triton.inference.world import Assumptions
from perf_sarif.frontends.triton.job import TritonJob, head_lines
from perf_sarif.frontends.triton.launches import PackedLaunch
from perf_sarif.frontends.triton.planning import Planner, pinned_settings
from perf_sarif.frontends.triton.recorded import Recordings, gather
from perf_sarif.frontends.triton.sources import Project, SourceFile
from perf_sarif.model.plan import Failure, Plan
from perf_sarif.targets import Target

# The evaluator nests a dozen of Python's frames for each of the project's.
_RECURSION_LIMIT = 4000
# Syntax trees are millions of objects that never die, and searching them for garbage doubled the planning time.
_COLLECTION_THRESHOLD = 200_000


class TritonFrontend:
    def __init__(self, config: Config, cache: Cache) -> None:
        self._config, self._cache = config, cache
        self._compiler: Compiler | None = None

    def close(self) -> None:
        if self._compiler is not None:
            self._compiler.close()

    def plan(self, request: Request) -> Plan:
        project = Project(request.root, _python(request.files), _python(request.context))
        candidates = [file for file in project.scanned if discovery.mentions_triton(file)]
        if not candidates:
            return Plan([], {})
        gc.set_threshold(_COLLECTION_THRESHOLD)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        triton = find_triton(self._config.python)
        launches, problems = gather(request, Path(triton.python), self._config.launches)
        recordings = Recordings(project, request.launch_root, launches)
        most_bytes = 1e9 * self._config.worker_memory if self._config.worker_memory else limits.memory() / 2
        compiler = self._compiler = Compiler(triton, self._cache, self._config.timeout, most_bytes)
        jobs: list[TritonJob] = []
        notices = dict.fromkeys(problems)
        for target in request.targets:
            run = Evaluator(project, target, triton.version, compiler.look_up)
            definitions = [each for file in candidates for each in discovery.find_definitions(run, file)]
            likely = set(discovery.entry_points(definitions, project))
            entries = [each for each in definitions if each in likely or recordings.has(each)]
            jobs += self._unreadable(candidates, target, compiler)
            jobs += self._jobs(run, definitions, entries, recordings, compiler)
            for name, head, packed in recordings.generated(target, {(each.file, each.name) for each in entries}):
                jobs.append(
                    TritonJob(name, head, range(head.line, head.line + 1), target, compiler, self._cache, packed)
                )
            notices |= dict.fromkeys(self._notices(definitions, entries, request.is_whole_project))
        return Plan(jobs, {"triton": triton.version}, [*notices, *recordings.notices()])

    def _unreadable(self, files: list[SourceFile], target: Target, compiler: Compiler) -> Iterator[TritonJob]:
        for file in files:
            if problem := file.problem:
                remedy = "Correct it, run perf-sarif on a newer Python, or exclude it in the config."
                failure = Failure("unanalyzed", problem[0], remedy)
                yield TritonJob(Path(file.name).name, problem[1], range(0), target, compiler, self._cache, failure)

    def _jobs(
        self,
        run: Evaluator,
        definitions: list[Definition],
        entries: list[Definition],
        recordings: Recordings,
        compiler: Compiler,
    ) -> Iterator[TritonJob]:
        elsewhere = {each: other_back_end(each.file, run.target) for each in entries}
        ours = [each for each in entries if not elsewhere[each]]
        files = [file for file in run.project.everything if not marked_by_path(file, run.target)]
        hosts = find_hosts(ours, {each.node for each in definitions}, files)
        usages = Usages(run)
        search = Search(run, usages, hosts, Assumptions(pinned=pinned_settings(self._config.triton)[0]))
        search.search()
        planner = Planner(run, usages, search, self._config.triton)
        for entry in entries:
            planned: list[PackedLaunch] | Failure
            recorded = recordings.of(entry, run.target)
            is_asked_for = recorded.exact or any(names_kernel(each, entry) for each in self._config.triton.launch)
            if (reason := elsewhere[entry]) and not is_asked_for:
                planned = Failure("foreign", reason)
            elif not is_asked_for and entry.node not in search.found and search.is_excluded(entry):
                planned = Failure("foreign", "a guard in the host code excludes it")
            else:
                planned = planner.plan(entry, recorded) or Failure(
                    "unanalyzed", "its launch can't be worked out from the source", DECLARE
                )
            head = entry.file.locate(entry.node, entry.name)
            yield TritonJob(entry.name, head, head_lines(entry.node), run.target, compiler, self._cache, planned)

    def _notices(
        self, definitions: list[Definition], entries: list[Definition], is_whole_project: bool
    ) -> Iterator[str]:
        for launch in self._config.triton.launch if is_whole_project else ():
            if not any(names_kernel(launch, each) for each in entries):
                names = [f"{each.file.name}:" * (":" in launch.kernel) + each.name for each in entries]
                raise UsageError("in 'triton.launch': " + unknown_name("kernel", launch.kernel, names))
        called = {
            discovery.aliases(each.file).get(name, name) for each in definitions for name in mentioned_names(each.node)
        }
        idle = [
            each
            for each in definitions
            if each not in entries and each.name not in called and not other_back_end(each.file)
        ]
        if idle and is_whole_project:
            examples = ", ".join(f"{each.name} in {each.file.name}" for each in idle[:2])
            yield f"Jit helpers that no kernel calls by name weren't compiled: {len(idle)}, such as {examples}."


def _python(files: Sequence[Path]) -> list[Path]:
    return [path for path in files if path.suffix == ".py"]
