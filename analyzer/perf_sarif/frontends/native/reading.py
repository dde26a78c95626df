"""Reads the kernels from a compiler's output, through the cache."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from perf_sarif.backends.building import Build
from perf_sarif.backends.scratch import Failed
from perf_sarif.engine.cache import Cache
from perf_sarif.engine.keys import cache_key
from perf_sarif.evidence.machine.outputs import CompiledKernel
from perf_sarif.evidence.unreadable import UnreadableOutput
from perf_sarif.frontends.cxx.sources import Sources
from perf_sarif.frontends.native.failures import unreadable
from perf_sarif.model.plan import Failure

Output = TypeVar("Output")


class KernelReader:
    def __init__(self, cache: Cache, sources: Sources) -> None:
        self._cache, self._sources = cache, sources

    def kernels(
        self,
        build: Build[Output],
        read: Callable[[Output], Iterable[CompiledKernel]],
        files: Sequence[str] = (),
        settings: object = None,
    ) -> list[CompiledKernel] | Failure | Failed:
        """Return what `read` finds in a build's output, which is neither loaded nor compiled if that is cached.

        Besides the output, `read` may go by `settings`, and by the text of `files` and of what the compiler read.
        """

        def key() -> str:
            owned = sorted(filter(self._sources.owns, {*files, *build.footprint.files}))
            return cache_key("kernels", build.key, [(path, self._sources.digest(path)) for path in owned], settings)

        if (known := self._cache.get(key(), list[CompiledKernel])) is not None:
            return known
        if isinstance(output := build.output(), Failed):
            return output
        try:
            kernels = list(read(output))
        except UnreadableOutput as error:
            return unreadable(error)
        self._cache.put(key(), kernels)
        return kernels
