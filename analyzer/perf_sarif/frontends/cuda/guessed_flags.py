"""Works out the flags for a file that compile_commands.json doesn't list."""

import os
import re
import subprocess
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from perf_sarif.engine.paths import relative
from perf_sarif.engine.toolchains import interpreters
from perf_sarif.frontends.cuda.units import Unit
from perf_sarif.frontends.cxx.sources import Sources

_ASK_PATHS = "import sys, sysconfig; print(sysconfig.get_path('include'), *filter(None, sys.path), sep='\\n')"
_BUILD_FILES = ("CMakeLists.txt", "setup.py", "Makefile")
PYTORCH = ("torch/", "ATen/", "c10/", "pybind11/", "Python.h")
_CXX20_HEADERS = frozenset(("bit", "compare", "concepts", "numbers", "ranges", "source_location", "span"))
# Each starts with plain text, which a search can skip to. A vendored library has megabytes of headers.
_CXX20 = (
    r"concept(?<!\wconcept)\s+\w+\s*=",
    r"consteval(?<!\wconsteval)\s",
    r"requires(?<!\wrequires)\s*\(",
    r"\]\s*<\s*(?:typename|class|int|bool|auto)\b",
)
# A macro that the source won't do without, and whose name says that it is the architecture.
_DEMANDED_ARCHITECTURE = re.compile(r"#\s*(?:ifndef\s+|if\s*!\s*defined[\s(]+)([A-Z]\w*_ARCH)\b[\s)]*#\s*error")
# The compiler has its own copy of these, and another release's wouldn't fit it.
_COMPILERS_OWN = ("cuda_runtime", "cuda_cccl", "cuda_nvcc")


class _Needs(NamedTuple):
    is_modern: bool
    architecture_macros: list[str]
    asks_for_rocm: bool


class Guesser:
    def __init__(self, sources: Sources, python: str | None) -> None:
        self._root, self._code, self._python = sources.root, sources.code, python
        self._build_text = cache(self._read_build)
        self._says = cache(self._read_source)

    @cached_property
    def _paths(self) -> list[list[str]]:
        """Return each interpreter's folder of headers, and then its folders of packages."""
        asked = (
            subprocess.run([python, "-c", _ASK_PATHS], capture_output=True, text=True, cwd="/")
            for python in interpreters(self._python)
        )
        return [paths for answer in asked if (paths := answer.stdout.splitlines())]

    @cached_property
    def site_packages(self) -> list[str]:
        return list(dict.fromkeys(folder for paths in self._paths for folder in paths[1:]))

    def flags(self, unit: Unit) -> list[str]:
        build = "" if unit.program else self._build_text(self._root / build_files(self._root, unit.path)[-1])
        uses_pytorch = any(name.startswith(PYTORCH) for name in unit.reach.outside)
        says = [self._says(path) for path in unit.reach.files]
        asked = re.search(r"std=c\+\+2\w|(?:CUDA|HIP|CXX)_STANDARD +2\d|cxx_std_2\d", build)
        is_modern = bool(uses_pytorch or asked or _CXX20_HEADERS & unit.reach.outside) or any(
            one.is_modern for one in says
        )
        flags, wheels = [f"-std=c++{20 if is_modern else 17}"], []
        if uses_pytorch:
            flags += ["-DTORCH_EXTENSION_NAME=extension", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
        if unit.language == "cuda":
            flags += ["--expt-relaxed-constexpr", "--extended-lambda"]
            if "-use_fast_math" in build:
                flags.append("--use_fast_math")
            flags += _register_cap(build, unit.path)
            flags += dict.fromkeys(f"-D{macro}=__CUDA_ARCH__" for one in says for macro in one.architecture_macros)
            wheels = self._wheels
        elif uses_pytorch or any(one.asks_for_rocm for one in says):
            flags.append("-DUSE_ROCM")
        # The toolkit's own folder may be among the wheels, and must stay ahead of the project's.
        return [*flags, *wheels, *unit.reach.flags, *(self._pytorch if uses_pytorch else [])]

    @cached_property
    def _wheels(self) -> list[str]:
        found = (path for folder in self.site_packages for path in sorted(Path(folder).glob("nvidia/*/include")))
        return self._searched([path for path in found if path.parent.name not in _COMPILERS_OWN])

    def _searched(self, folders: list[Path]) -> list[str]:
        return [word for folder in folders for word in ("-isystem", relative(self._root, folder))]

    @cached_property
    def _pytorch(self) -> list[str]:
        for headers, *folders in self._paths:
            for include in filter(Path.is_dir, (Path(folder, "torch/include") for folder in folders)):
                return self._searched([include, include / "torch/csrc/api/include", Path(headers)])
        return self._searched([Path(paths[0]) for paths in self._paths[:1]])

    def _read_source(self, path: str) -> _Needs:
        code = self._code(path)
        is_modern = any(re.search(pattern, code) for pattern in _CXX20)
        return _Needs(is_modern, _DEMANDED_ARCHITECTURE.findall(code), "USE_ROCM" in code)

    def _read_build(self, file: Path) -> str:
        """Return a build file without its comments."""
        return re.sub(r"#.*", "", file.read_text("utf-8", "replace")) if file.is_file() else ""


def _register_cap(build: str, path: str) -> list[str]:
    """Return the build's loosest cap on registers, leaving out the lines that are for other files."""
    name = PurePosixPath(path).name
    ours = (line for line in build.splitlines() if name in (re.findall(r"[\w-]+\.cu\b", line) or [name]))
    caps = [int(cap) for line in ours for cap in re.findall(r"-maxrregcount[= ]+(\d+)", line)]
    return [f"--maxrregcount={max(caps)}"] if caps else []


def without_pytorch(flags: Sequence[str]) -> tuple[str, ...]:
    """Drop its include folders."""
    dropped = {at for at, flag in enumerate(flags) if "torch/include" in flag and flags[at - 1] == "-isystem"}
    return tuple(flag for at, flag in enumerate(flags) if dropped.isdisjoint((at, at + 1)))


def build_files(root: Path, path: str) -> list[str]:
    """Return the places where a source's build file is looked for, up to the nearest one that has it."""
    places = []
    for folder, name in product(PurePosixPath(path).parents, _BUILD_FILES):
        places.append(f"{folder}/{name}")
        if os.path.isfile(f"{root}/{places[-1]}"):  # noqa: PTH113
            break
    return places
