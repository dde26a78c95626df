"""A content-keyed store of compressed JSON. It holds no pickles, since CI restores it from elsewhere."""

import contextlib
import os
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

from perf_sarif.errors import ScanError
from perf_sarif.files import write_atomically

T = TypeVar("T")

SIZE_LIMIT = 2 * 1024**3


class Cache:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder and folder / "entries"
        self._grew = False

    def get(self, key: str, kind: type[T]) -> T | None:
        if self._folder is None:
            return None
        path = self._folder / key[:2] / key
        try:
            # An entry starts with its key, so that one that was put in another's place is a miss.
            label, _, data = zlib.decompress(path.read_bytes()).partition(b"\n")
            value = msgspec.json.decode(data, type=kind) if label == key.encode() else None
        except (OSError, zlib.error, msgspec.MsgspecError):
            return None
        with contextlib.suppress(OSError):  # a read-only cache still serves what it has
            os.utime(path)
        return value

    def put(self, key: str, value: object) -> None:
        if self._folder is None:
            return
        entry = zlib.compress(b"\n".join([key.encode(), msgspec.json.encode(value)]), 3)
        try:
            write_atomically(self._folder / key[:2] / key, entry)
        except OSError as error:
            raise ScanError(
                f"can't write to the cache in {self._folder.parent}: {error.strerror}. Use --cache-dir or --no-cache."
            ) from error
        self._grew = True

    def trim(self, limit: int = SIZE_LIMIT) -> None:
        """Delete the entries used longest ago until the rest fit in `limit` bytes."""
        if self._folder is None or not self._grew:
            return
        entries = []
        for entry in (entry for folder in filter(Path.is_dir, self._folder.iterdir()) for entry in os.scandir(folder)):
            try:
                status = entry.stat()
            except FileNotFoundError:  # another scan shares the cache
                continue
            entries.append((status.st_mtime, status.st_size, entry.path))
        for _, size, path in sorted(entries, reverse=True):
            limit -= size
            if limit < 0:
                Path(path).unlink(missing_ok=True)
