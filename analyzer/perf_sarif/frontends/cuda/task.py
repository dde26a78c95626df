"""Compiles one file for one architecture, and matches what came out with the kernels in its source."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from perf_sarif import evidence
from perf_sarif.config import CompileSettings
from perf_sarif.engine.cache import Cache, digest, source_digest
from perf_sarif.engine.toolchains import Tool
from perf_sarif.evidence.native.kernels import read_kernels
from perf_sarif.evidence.native.outputs import BlockShape, Built, CompiledKernel
from perf_sarif.frontends.cuda import compilers
from perf_sarif.frontends.cuda.declarations import Declaration, find_declarations
from perf_sarif.frontends.cuda.launch_sites import LaunchSites
from perf_sarif.frontends.cuda.units import Unit
from perf_sarif.frontends.native import building
from perf_sarif.frontends.native.failures import explain
from perf_sarif.frontends.native.job import NativeJob, without_parameters
from perf_sarif.frontends.native.sources import Sources
from perf_sarif.model import evidence as model
from perf_sarif.model.evidence import Frame
from perf_sarif.model.plan import Failure
from perf_sarif.targets import Target

_EVIDENCE = Path(evidence.__file__).parent
_COMPILING = digest([Path(str(each.__file__)).read_bytes() for each in (compilers, building)])
_READING = source_digest(_EVIDENCE, _EVIDENCE / "native", Path(__file__).parent, Path(model.__file__).parent)
# A byte of C++ takes about this many times as long to compile as a byte of Triton.
_COST_PER_BYTE = 2


@dataclass(frozen=True)
class UnitSource:
    """Answers the readers' questions for one file and its headers."""

    sources: Sources
    files: Sequence[str]
    blocks: dict[str, tuple[int, ...]]

    @cached_property
    def declarations(self) -> list[Declaration]:
        owned = filter(self.sources.owns, self.files)
        return [each for path in owned for each in find_declarations(path, self.sources.code(path))]

    @cached_property
    def _launches(self) -> LaunchSites:
        return LaunchSites(self.sources, self.files)

    def declaration(self, head: Frame) -> Declaration | None:
        return next((each for each in self.declarations if each.path == head.file and head.line in each.lines), None)

    def owns(self, path: str) -> bool:
        return self.sources.owns(path)

    def line(self, frame: Frame) -> str:
        return self.sources.line(frame)

    def parameters(self, head: Frame) -> list[str]:
        return list(found.parameters) if (found := self.declaration(head)) else []

    def block(self, head: Frame, max_threads: int | None) -> BlockShape | None:
        name = found.name if (found := self.declaration(head)) else ""
        if name in self.blocks:
            x, y, z, *_ = (*self.blocks[name], 1, 1)
            return BlockShape((x, y, z), "from the config")
        return self._launches.block(name, max_threads)


@dataclass(frozen=True)
class UnitTask:
    unit: Unit
    target: Target
    tool: Tool | Failure
    flags: Sequence[str]
    settings: Sequence[CompileSettings]
    source: UnitSource
    builder: building.Builder
    cache: Cache

    @property
    def name(self) -> str:
        return self.unit.path

    @property
    def path(self) -> str:
        return self.unit.path

    @property
    def architecture(self) -> str:
        return self.target.name

    @property
    def cost(self) -> int:
        return _COST_PER_BYTE * sum(len(self.source.sources.code(path)) for path in self.unit.reach.files)

    def jobs(self) -> Sequence[NativeJob]:
        result, cached = (self.tool, False) if isinstance(self.tool, Failure) else self._kernels(self.tool)
        whole_file = Declaration(Path(self.path).name, self.path, 1, range(0), (), False)
        if isinstance(result, Failure):
            return [self._job(each, result, cached) for each in self.source.declarations or [whole_file]]
        groups: dict[Declaration, list[CompiledKernel]] = defaultdict(list)
        for kernel in sorted(result, key=lambda each: each.name):
            groups[self.source.declaration(kernel.head) or _undeclared(kernel)].append(kernel)
        absent = [self._job(each, _absence(each), cached) for each in self.source.declarations if each not in groups]
        return [*(self._job(each, kernels, cached) for each, kernels in groups.items()), *absent]

    def _job(self, kernel: Declaration, built: Sequence[CompiledKernel] | Failure, cached: bool) -> NativeJob:
        sources = self.source.sources
        head = sources.locate(Frame(kernel.path, kernel.line, 0), kernel.name)
        return NativeJob(kernel.name, self.unit.language, self.architecture, head, kernel.lines, sources, built, cached)

    def _kernels(self, tool: Tool) -> tuple[list[CompiledKernel] | Failure, bool]:
        listed = self.unit.command.architectures if self.unit.command else ()
        is_cuda = self.unit.language == "cuda"
        architecture = compilers.nvcc_architecture(self.target, listed) if is_cuda else self.architecture
        instances = [each for table in self.settings for each in table.instantiate]

        def compile_(shop: building.Workshop) -> Built | Failure:
            # A leading dash would make the name an option.
            source: str | Path = f"./{self.path}"
            if instances:
                source = shop.folder / "instances.cu"
                source.write_text("".join(_instantiating(self.source.sources.root / self.path, instances)), "utf-8")
            if is_cuda:
                built = compilers.compile_cuda(shop, tool, source, self.flags, architecture)
            else:
                built = compilers.compile_hip(shop, tool, source, self.flags, self.target)
            if isinstance(built, Built):
                return built
            # The build's flags prove nothing for an architecture that it leaves out.
            is_exact = self.unit.command is not None and (not listed or architecture[3:] in listed)
            return explain(built, self.path, self.source.owns, has_exact_flags=is_exact)

        recipe = (_COMPILING, self.path, self.flags, instances, architecture, tool.version)
        reading = (_READING, self.source.blocks, list(filter(self.source.owns, self.unit.reach.files)))
        if (known := self.cache.get(digest(self.builder.key(recipe), reading), list[CompiledKernel])) is not None:
            return known, True
        outcome = self.builder.build(recipe, Built, compile_)
        if isinstance(outcome.result, Failure):
            return outcome.result, False
        kernels = list(read_kernels(outcome.result, self.target, self.unit.language, self.source))
        self.cache.put(digest(outcome.key, reading), kernels)
        return kernels, outcome.cached


def _instantiating(source: Path, instances: Sequence[str]) -> Iterator[str]:
    """Write a file that includes `source` and takes each kernel's address, which needs no parameter types."""
    yield f'#include "{source}"\n'
    yield from (f"void* perf_sarif_{index} = (void*)&{each};\n" for index, each in enumerate(instances))


def _undeclared(kernel: CompiledKernel) -> Declaration:
    """Describe a kernel that a macro or a library's template made."""
    name = re.sub(r"<.*", "", without_parameters(kernel.name)).rpartition("::")[2]
    head = kernel.head
    return Declaration(name, head.file, head.line, range(head.line, head.line + 1), (), False)


def _absence(kernel: Declaration) -> Failure:
    if not kernel.is_template:
        return Failure("foreign", "the preprocessor leaves it out, or nothing uses it")
    return Failure(
        "unanalyzed",
        "it is a template that no compiled file instantiates",
        f'Add [[compile]] to the config, with paths = ["{kernel.path}"] and instantiate = ["{kernel.name}<...>"].',
    )
