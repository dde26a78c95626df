"""What a compile read from the disk or looked for there, and whether the disk still gives the same answers."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from perf_sarif.engine.keys import digest, file_digest

# The tail of a path that starts with one of these can be there though no folder lists it.
_UNLISTED = frozenset((".", ".."))


class Inputs(Struct, frozen=True):
    """Paths inside the root are spelled from it, so that a moved checkout keeps its cache."""

    files: tuple[str, ...] = ()  # that were read
    folders: tuple[str, ...] = ()  # that were searched, also those that don't exist
    names: tuple[str, ...] = ()  # that were, or may have been, looked for in each of them
    probed: tuple[str, ...] = ()  # folders whose files may have counted without being read


class Stamp(NamedTuple):
    """Differs after every write to a file, even one that restores its contents."""

    changed_ns: int  # the file, or the link that leads to it
    inode: int
    size: int
    is_file: bool


def stamp(path: str | Path) -> Stamp | None:
    try:
        link = os.lstat(path)
        file = os.stat(path) if stat.S_ISLNK(link.st_mode) else link  # noqa: PTH116
    except OSError:
        return None
    return Stamp(max(link.st_ctime_ns, file.st_ctime_ns), file.st_ino, file.st_size, stat.S_ISREG(file.st_mode))


class Disk:
    """A view of the disk that asks each question once. Paths are strings, since there may be millions."""

    def __init__(self, root: Path, digests: dict[tuple[str, Stamp | None], str] | None = None) -> None:
        self._root = root
        self._digests = {} if digests is None else digests
        self._stamps: dict[str, Stamp | None] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._states: dict[str, str] = {}

    def state(self, inputs: Inputs) -> str:
        """Identify the files' contents, and which of the names are in which folders."""
        if (asked := digest(inputs)) not in self._states:  # a file's compiles mostly have the same inputs
            contents = [(file, self._digest(file)) for file in inputs.files]
            self._states[asked] = digest(contents, sorted(self._found(inputs)))
        return self._states[asked]

    def state_since(self, inputs: Inputs, started_ns: int) -> str | None:
        """Return the state that a compile saw from its start until now, or None if it changed meanwhile."""
        now = Disk(self._root, self._digests)
        state = now.state(inputs)
        found = filter(now._is_file, list(now._stamps))
        stamps = map(now._stamp, (*inputs.files, *found, *inputs.probed))
        return state if all(seen and seen.changed_ns < started_ns for seen in stamps) else None

    def _found(self, inputs: Inputs) -> Iterator[str]:
        by_head = defaultdict(list)
        for name in inputs.names:
            by_head[name.partition("/")[0]].append(name)
        yield from filter(self._is_file, by_head.pop("", ()))  # an absolute name is the same in every folder
        for folder in inputs.folders:
            heads = self._listing(folder).intersection(by_head)
            yield from filter(self._is_file, (f"{folder}/{name}" for head in heads for name in by_head[head]))

    def _at(self, path: str) -> str:
        return path if path.startswith("/") else f"{self._root}/{path}"

    def _is_file(self, path: str) -> bool:
        return (seen := self._stamp(path)) is not None and seen.is_file

    def _stamp(self, path: str) -> Stamp | None:
        if path not in self._stamps:
            self._stamps[path] = stamp(self._at(path))
        return self._stamps[path]

    def _digest(self, path: str) -> str:
        if (known := self._digests.get((path, before := self._stamp(path)))) is not None:
            return known
        found = file_digest(self._at(path))
        self._stamps[path] = after = stamp(self._at(path))
        if after == before:  # else it was saved while it was read
            self._digests[path, before] = found
        return found

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = _UNLISTED.union(os.listdir(self._at(folder)))  # noqa: PTH208
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]
