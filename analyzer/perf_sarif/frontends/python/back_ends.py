"""Tells which files are another chip's back end. A path only raises the question; the project has to bear it out."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from perf_sarif.frontends.python.chips import OTHER_MAKERS, PACKAGES, VENDORS, chip_named
from perf_sarif.frontends.python.index import Index, folder_of, stem_of
from perf_sarif.frontends.python.outline import Import
from perf_sarif.frontends.python.words import STAR

TEST_PATH = re.compile(r"(^|/)(tests?|benchmarks?|bench)/|(^|/)(test|bench|benchmark)_[^/]*$|_test\.py$")


class _Mark(NamedTuple):
    chip: str
    path: str  # of the folder or the module that is named for it, with no suffix

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@cache
def _mark(path: str, vendor: str) -> _Mark | None:
    """Find the outermost part of a path that is named for another chip than the vendor's."""
    parts = folder_of(path).split("/")
    for depth, part in enumerate(parts, 1):
        chip = chip_named(part) if part != ".." else None
        # PyTorch calls AMD's GPUs "cuda" too.
        if chip and chip != vendor and (chip != "nvidia" or "nvidia" in part.lower()):
            return _Mark(chip, "/".join(parts[:depth]))
    return None


class _Use(NamedTuple):
    """An import of a marked module."""

    importer: str
    binds: tuple[str, ...]  # of the part that holds it
    name: str  # what it takes, or a star for the whole module
    is_barred: bool
    is_put_off: bool  # another maker's own code imports it only when called, so as to be importable everywhere


class BackEnds:
    def __init__(self, index: Index, vendor: str) -> None:
        self._index, self._vendor = index, vendor
        self._verdicts: dict[str, tuple[str, set[str]]] = {}
        self._uses: dict[str, list[_Use]] = {}

    def why_foreign(self, path: str, line: int) -> str:
        """Say what shows that the definition on a line isn't meant for the vendor's GPUs, if anything does."""
        if (mark := _mark(path, self._vendor)) is None:
            return ""
        if path not in self._verdicts:
            files = self._marked_importers(path)
            self._verdicts[path] = self._evidence(path, mark, files), self._borrowed(files)[path]
        reason, borrowed = self._verdicts[path]
        if not borrowed:
            return reason
        around = [part for part in self._index.outline(path).parts if part.line <= line]
        is_borrowed = STAR in borrowed or not around or not borrowed.isdisjoint(around[-1].binds)
        return "" if is_borrowed else reason

    def _marked_importers(self, path: str) -> list[str]:
        files = [path]
        for file in files:
            importers = dict.fromkeys(use.importer for use in self._uses_of(file) if not use.is_barred)
            files += [each for each in importers if each not in files and _mark(each, self._vendor)]
        return files

    def _borrowed(self, files: list[str]) -> dict[str, set[str]]:
        """Name, in each of these marked files, the definitions that code for this GPU may come to use."""
        borrowed: dict[str, set[str]] = {file: set() for file in files}
        importable, has_grown = list(filter(self._is_importable, files)), True
        while has_grown:
            has_grown = False
            for file in importable:
                taken = {
                    use.name
                    for use in self._uses_of(file)
                    if not (use.is_barred or use.is_put_off)
                    and not borrowed.get(use.importer, {STAR}).isdisjoint((STAR, *use.binds))
                }
                if not taken <= borrowed[file]:
                    borrowed[file], has_grown = self._with_their_needs(file, taken), True
        return borrowed

    def _is_importable(self, file: str) -> bool:
        """Tell whether a marked file does without another maker's package, which no machine with our GPUs has."""
        parts = (part for part in self._index.outline(file).parts if part.kind == "import" and not part.words.strip())
        return not any(PACKAGES.match(each.module) for part in parts for each in part.imports)

    def _with_their_needs(self, file: str, names: set[str]) -> set[str]:
        parts = self._index.outline(file).parts
        bound = {name for part in parts for name in part.binds}
        # A bare statement may register a function for anyone to call.
        needed = [part for part in parts if not part.binds or not names.isdisjoint(part.binds)]
        found = names | ({STAR} & bound)
        for part in needed:
            new = set(filter(part.reads, bound - found))
            found |= new
            needed += [each for each in parts if not new.isdisjoint(each.binds)]
        return found

    def _evidence(self, path: str, mark: _Mark, files: list[str]) -> str:
        is_guarded = any(use.is_barred for file in files for use in self._uses_of(file))
        claim = f"it is in the {mark.chip} back end"
        if is_guarded:
            return f"{claim}, which is imported only behind a test of the chip"
        if sibling := self._sibling(mark):
            return f"{claim}, which has {sibling} beside it"
        if mark.chip in (*OTHER_MAKERS, *VENDORS):
            marks = (_mark(file, self._vendor) for file in files)
            if any(each and each.chip == mark.chip and each.path != mark.path for each in marks):
                return f"{claim}, and only that imports it"
        is_folder = mark.path != path.removesuffix(".py")
        if is_folder and mark.chip in OTHER_MAKERS:
            return f"{claim}, and no other code uses it"
        return ""

    def _sibling(self, mark: _Mark) -> str:
        """Name the counterpart, for one of our GPUs, that stands beside the marked folder or module."""
        parent = mark.path.rpartition("/")[0]
        for name in self._children.get(parent, ()):
            chip = chip_named(name)
            # `cuda` beside `cpu` or `amd` may be for all GPUs, but it still isn't the other one's code.
            if chip in VENDORS and chip != mark.chip and _rest(name) == _rest(mark.name):
                return name
        return ""

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, set[str]] = {}
        for parts in (folder_of(name).split("/") for name in self._index.names):
            for depth, part in enumerate(parts):
                children.setdefault("/".join(parts[:depth]), set()).add(part)
        return {parent: sorted(names) for parent, names in children.items()}

    def _uses_of(self, module: str) -> list[_Use]:
        if module not in self._uses:
            self._uses[module] = list(self._find_uses(module))
        return self._uses[module]

    def _find_uses(self, module: str) -> Iterator[_Use]:
        index, mark, stem = self._index, _mark(module, self._vendor), stem_of(module)
        assert mark is not None
        # A file outside the marked folder has to spell that too.
        outside = set(index.holding([mark.name]))
        for file in index.holding([stem]):
            if file != module and (file in outside or file.startswith(f"{mark.path}/")) and not TEST_PATH.search(file):
                is_makers_own = mark.chip in OTHER_MAKERS and _mark(file, self._vendor) is not None
                for part in index.outline(file).parts:
                    for each in part.imports:
                        if name := self._taken(file, each, module, stem):
                            is_put_off = is_makers_own and part.kind != "import"
                            yield _Use(file, part.binds, name, self._vendor in each.barred_on, is_put_off)

    def _taken(self, importer: str, statement: Import, module: str, stem: str) -> str:
        whole = f"{statement.module}.{statement.name}".removeprefix(".")
        if statement.name == stem and self._index.project.imported(importer, statement.level, whole) == module:
            return STAR
        is_source = (
            statement.module.rpartition(".")[2] in (stem, "") and self._index.source(importer, statement) == module
        )
        return (statement.name or STAR) if is_source else ""


def _rest(name: str) -> list[str]:
    return [word for word in re.split(r"[_\W]", name.lower()) if word and not chip_named(word)]
