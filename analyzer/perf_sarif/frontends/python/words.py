"""Tells which files have a word, also in a comment or a string, at a small part of the cost of parsing them."""

import re
import string
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from zlib import crc32

from perf_sarif.engine.cache import Cache
from perf_sarif.engine.keys import cache_key
from perf_sarif.frontends.python.sources import SourceFile

STAR = "*"
"""Counts as a word of each file that has a star import."""

UNREADABLE = "?"
"""Counts as the one word of each file that can't be read."""

# The files are dealt out by name, so that an edit leaves all tables but one in the cache.
_TABLES = 16
_IN_NAMES = frozenset((string.ascii_letters + string.digits + "_").encode()).union(range(128, 256))
# Splitting bytes is several times as fast as a regular expression.
_BLANKS = bytes(byte if byte in _IN_NAMES else ord(" ") for byte in range(256))
_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
_FILE_BITS = 32


class Words:
    """A table is sorted numbers, each a word's checksum above a file's place. A false match costs only a parse."""

    def __init__(self, files: Sequence[SourceFile], store: Cache) -> None:
        self.names = [file.name for file in files]
        dealt: list[list[SourceFile]] = [[] for _ in range(_TABLES)]
        for file in files:
            dealt[crc32(file.name.encode()) % _TABLES].append(file)
        self._tables = [(hand, _table(hand, store)) for hand in dealt if hand]
        self._holders = cache(self._find_holders)

    def holding(self, words: Iterable[str]) -> list[str]:
        """Name the files that have any of these words."""
        return sorted(set(chain.from_iterable(map(self._holders, words))))

    def _find_holders(self, word: str) -> list[str]:
        first, names = crc32(word.encode()) << _FILE_BITS, list[str]()
        for files, table in self._tables:
            start = bisect_left(table, first)
            entries = table[start : bisect_left(table, first + (1 << _FILE_BITS), start)]
            names += (files[entry - first].name for entry in entries)
        return names


def _table(files: Sequence[SourceFile], store: Cache) -> "array[int]":
    key = cache_key("words", [file.digest for file in files])
    if (stored := store.get(key, bytes)) is not None:
        return array("Q", stored)
    entries = (
        checksum << _FILE_BITS | place for place, file in enumerate(files) for checksum in map(crc32, _words(file))
    )
    store.put(key, (table := array("Q", sorted(entries))).tobytes())
    return table


def _words(file: SourceFile) -> Iterator[bytes]:
    text, problem = file.decode()
    yield from set(text.encode(errors="surrogatepass").translate(_BLANKS).split())
    if problem:
        yield UNREADABLE.encode()
    if _STAR_IMPORT.search(text):
        yield STAR.encode()
