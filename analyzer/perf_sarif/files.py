"""Finds the project's root and files, and writes files whole or not at all."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

_NEVER_SOURCE = {".git", ".hg", "__pycache__", "node_modules"}
_KERNEL_SUFFIXES = {".py", ".cu", ".cuh", ".hip", ".c", ".cc", ".cpp", ".cxx"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

_Ignores = list[tuple[Path, GitIgnoreSpec]]


def find_root(paths: Sequence[Path]) -> Path:
    """Return the git root above the paths, else the folder that holds them all."""
    common = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))
    return next((folder for folder in (common, *common.parents) if (folder / ".git").exists()), common)


def find_files(root: Path, paths: Sequence[Path], include: Sequence[str], exclude: Sequence[str]) -> list[Path]:
    """List the files under `paths`. Naming a path overrides what .gitignore says of it."""
    included, excluded = GitIgnoreSpec.from_lines(include), GitIgnoreSpec.from_lines(exclude)
    found: set[Path] = set()
    for path in paths:
        above = [folder for folder in reversed(path.parents) if folder.is_relative_to(root)]
        ignores = [ignore for folder in above for ignore in _ignore_file(folder) if not _is_ignored(path, [ignore])]
        found.update(_walk(path, ignores) if path.is_dir() else [path])
    relative = {file: file.relative_to(root) for file in found}
    return sorted(
        file
        for file, name in relative.items()
        if (not include or included.match_file(name)) and not excluded.match_file(name)
    )


def misnamed(root: Path, files: Sequence[Path]) -> dict[Path, str]:
    """Word a notice for each source file whose name keeps it from being compiled or reported."""
    notices = {}
    for file in (each for each in files if each.suffix.lower() in _KERNEL_SUFFIXES):
        shown = bytes(file.relative_to(root)).decode(errors="backslashreplace")
        if file.suffix not in _KERNEL_SUFFIXES and file.suffix != ".C":
            notices[file] = f"{shown} wasn't analysed, since its compiler takes only {file.suffix.lower()}."
        elif re.search("[\udc80-\udcff]", str(file.relative_to(root))):
            notices[file] = f"{shown} wasn't analysed, since its name isn't UTF-8."
    return notices


def _ignore_file(folder: Path) -> _Ignores:
    path = folder / ".gitignore"
    if not path.is_file():
        return []
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    # git passes over a line that ends in a lone backslash; pathspec raises.
    return [(folder, GitIgnoreSpec.from_lines(line for line in lines if not line.endswith("\\") and line != "!"))]


def _is_ignored(path: Path, ignores: _Ignores) -> bool:
    slash = "/" if path.is_dir() else ""
    verdicts = (spec.check_file(path.relative_to(base).as_posix() + slash).include for base, spec in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _walk(folder: Path, ignores: _Ignores) -> Iterator[Path]:
    ignores = ignores + _ignore_file(folder)
    for path in folder.iterdir():
        # A link's target is either in the tree already or not the project's.
        if path.name in _NEVER_SOURCE or path.is_symlink() or _is_ignored(path, ignores):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not any((path / mark).exists() for mark in _ENVIRONMENT_MARKS):
            yield from _walk(path, ignores)


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
