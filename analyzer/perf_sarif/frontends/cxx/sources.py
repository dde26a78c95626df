"""The project's C-like files: their text without comments, what they include, and places in them."""

import copy
import os
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from perf_sarif.engine.inputs import Stamp, stamp
from perf_sarif.engine.keys import digest
from perf_sarif.files import find_files
from perf_sarif.frontends.protocol import Request
from perf_sarif.model.evidence import Frame
from perf_sarif.model.findings import Location
from perf_sarif.model.plan import Failure
from perf_sarif.model.source import LineRange

# Each choice starts with a plain character, which lets the search skip what lies between.
_COMMENT_OR_STRING = re.compile(
    r'//[^\n]*|/\*.*?\*/|"(?<!include")(?<!include ")(?:\\.|[^"\\\n])*"|\'\\?.\'', re.DOTALL
)
_LINE = re.compile(r"[^\r\n]+")
_INCLUDE = re.compile(r'\n[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)[>"]')
_SYSTEM = Path("/usr/include")
_KEPT_TEXTS = 2048
_LONGEST_DEFINITION = 3000  # lines


@lru_cache(_KEPT_TEXTS)  # a base has mostly the same headers as its head
def without_comments(text: str) -> str:
    """Put spaces in place of comments and strings."""
    return _COMMENT_OR_STRING.sub(_blank, text)


def _blank(found: re.Match[str]) -> str:
    text = found[0]
    return _LINE.sub(_blank, text) if "\n" in text or "\r" in text else " " * len(text)


class Reach(NamedTuple):
    """What a file includes, directly or not, on either side of every #if."""

    files: list[str]  # itself first
    folders: list[str]  # that the compiler must search to find them
    outside: set[str]  # headers that aren't in the project

    @property
    def flags(self) -> list[str]:
        """Search the folders after the compiler's own, since one may hold a file with a name such as cuda.h."""
        return [word for folder in self.folders for word in ("-isystem", folder)]


class Sources:
    """Paths are relative to the root."""

    def __init__(self, request: Request) -> None:
        self.root, self.work_tree = request.root, request.work_tree or request.root
        self._prefix = f"{self.root}/".replace("//", "/")
        self.scanned = [self._name(path) for path in request.files]
        self.owned = {*self.scanned, *map(self._name, request.context)}
        self._texts: dict[str, str] = {}
        self._lines: dict[str, list[str]] = {}
        self._stamps: dict[str, Stamp | None] = {}
        self._digests: dict[str, str] = {}
        self._code: dict[str, str] = {}
        self._code_lines: dict[str, list[str]] = {}
        self.reach, self._direct = cache(self._follow), cache(self._find_direct)

    def with_code(self, path: str, lines: list[str], code: str) -> "Sources":
        """Return a view in which a file of another language, with these lines, has only this C++ in it."""
        self._kept_text(path)
        view = copy.copy(self)
        view._texts, view._lines, view._code = {path: "\n".join(lines)}, {}, {path: without_comments(code)}
        view._stamps, view._digests, view._code_lines = {path: self._stamps[path]}, {}, {}
        view.reach, view._direct = cache(view._follow), cache(view._find_direct)
        return view

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(self._prefix)

    def text(self, path: str) -> str:
        """Read a file without keeping it, as when only looking for a word."""
        # Without its zero bytes, a file in UTF-16 still shows its kernels, which can then be named as not analysed.
        return (self.root / path).read_text("utf-8-sig", "replace").replace("\0", "")

    def _kept_text(self, path: str) -> str:
        if path not in self._texts:
            self._stamps[path] = stamp(self.root / path)
            self._texts[path] = sys.intern(self.text(path))  # a head and its base then share most
        return self._texts[path]

    def lines(self, path: str) -> list[str]:
        """Lines take three times the room of their text, so ask only where a place is needed."""
        if path not in self._lines:
            self._lines[path] = self._kept_text(path).split("\n")
        return self._lines[path]

    def digest(self, path: str) -> str:
        if path not in self._digests:
            self._digests[path] = digest(self._kept_text(path))
        return self._digests[path]

    def are_unchanged(self, paths: Iterable[str]) -> bool:
        """Tell whether none of these files was saved since this scan read it."""
        return all(stamp(self.root / path) == self._stamps[path] for path in paths if path in self._stamps)

    def wrong_encoding(self, paths: Iterable[str]) -> Failure | None:
        """Explain a failed compile, if one of these files is saved in a way that compilers can't read."""
        for path in paths:
            if b"\0" in (self.root / path).read_bytes():
                message = f"{path} has zero bytes, as text in UTF-16 does, and the compiler can't read it"
                return Failure("unanalyzed", message, "Save it as UTF-8.")
        return None

    def code(self, path: str) -> str:
        if path not in self._code:
            self._code[path] = without_comments(self._kept_text(path))
        return self._code[path]

    def owns(self, path: str) -> bool:
        return path in self.owned

    def line(self, frame: Frame) -> str:
        if frame.file not in self._code_lines:
            self._code_lines[frame.file] = self.code(frame.file).split("\n")
        return "".join(self._code_lines[frame.file][frame.line - 1 : frame.line])

    def frame(self, path: str, offset: int) -> Frame:
        before = self.code(path)[:offset]
        return Frame(path, before.count("\n") + 1, 0)

    def locate(self, frame: Frame, name: str = "") -> Location:
        """Return the place of `name` on a frame's line, else the code from its column on."""
        text, code = "".join(self.lines(frame.file)[frame.line - 1 : frame.line]), self.line(frame).rstrip()
        if found := name and re.search(rf"\b{re.escape(name)}\b", code):
            return Location(frame.file, frame.line, found.start() + 1, found.end() + 1, text, name)
        # Compilers count columns in bytes.
        column = len(text.encode()[: max(frame.column - 1, 0)].decode(errors="ignore"))
        start = column if 0 < column < len(code) else len(code) - len(code.lstrip())
        return Location(frame.file, frame.line, start + 1, len(code) + 1, text, name or "".join(code.split()))

    def definition(self, path: str, line: int) -> LineRange:
        """Return the lines up to the end of the function, block or statement that starts on this one."""
        depth = 0
        for end in range(line, min(line + _LONGEST_DEFINITION, len(self.lines(path)) + 1)):
            code = self.line(Frame(path, end, 0)).rstrip()
            depth += sum(map(code.count, "({")) - sum(map(code.count, ")}"))
            if depth <= 0 and code.endswith(("}", ";")):
                return LineRange(path, line, end)
        return LineRange(path, line, line)

    @cached_property
    def listed(self) -> list[str]:
        """Return every file, since a header that is excluded from the scan is still needed to compile."""
        return list(map(self._name, find_files(self.root, [self.root], (), ())))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.listed:
            index[posixpath.basename(path)].append(path)
        return index

    def includers(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Return by header those of the files that include it, directly or not."""
        found = defaultdict(list)
        for path in paths:
            for header in self.reach(path).files:
                found[header].append(path)
        return dict(found)

    def _follow(self, path: str) -> Reach:
        files, seen = [path], {path}
        for file in files:
            for header in self._direct(file).files:
                if header not in seen:
                    seen.add(header)
                    files.append(header)
        direct = list(map(self._direct, files))
        folders = dict.fromkeys(chain.from_iterable(one.folders for one in direct))
        return Reach(files, list(folders), set().union(*(one.outside for one in direct)))

    def _find_direct(self, path: str) -> Reach:
        """Return what a file itself includes."""
        direct = Reach([], [], set())
        for mark, name in _INCLUDE.findall("\n" + self.code(path)):
            found, folder = self._resolve(path, name, mark == '"')
            if found is None:
                direct.outside.add(name)
            else:
                direct.files.append(found)
            if folder and folder not in direct.folders:
                direct.folders.append(folder)
        return direct

    def _resolve(self, includer: str, name: str, is_quoted: bool) -> tuple[str | None, str]:
        """Return the file that an include means, the nearest if there are several, and the folder to search."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
        if is_quoted and os.path.isfile(posixpath.join(self.root, beside)):  # noqa: PTH113
            return beside, ""
        if not is_quoted and ("." not in name or (_SYSTEM / name).exists()):
            return None, ""
        return self.find(name, includer)

    def find(self, name: str, includer: str) -> tuple[str | None, str]:
        """Return the nearest file whose path ends in a name, and the folder to search for it."""
        namesakes = self._by_name.get(posixpath.basename(name), ())
        candidates = [path for path in namesakes if f"/{path}".endswith(f"/{name}")]
        if not candidates:
            return None, ""
        if candidates[1:]:
            candidates.sort(key=lambda path: (-len(posixpath.commonpath([path, includer])), path.count("/"), path))
        found = candidates[0]
        return found, found.removesuffix(name).rstrip("/") or "."
