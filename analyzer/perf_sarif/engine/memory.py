"""Keeps the main process small over a long scan."""

import ctypes
import gc
import platform

import psutil

# Searching millions of long-lived objects for garbage is slow, but parsed IR is cyclic, and only a search frees it.
_COLLECTION_THRESHOLD = 50_000, 3, 3
_M_ARENA_MAX = -8  # from glibc's malloc.h
_GROWTH_BYTES = 200e6
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_memory() -> None:
    """Call this before any thread starts."""
    gc.set_threshold(*_COLLECTION_THRESHOLD)
    if _LIBC:
        # Else each thread has a heap of its own, which stays as large as that thread's largest kernel.
        _LIBC.mallopt(_M_ARENA_MAX, 1)


class Sweeper:
    """Python looks for garbage by the number of objects, but a few in a cycle may hold a C++ tree of 200 MB."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._least = self._size()  # since the last sweep

    def sweep_if_grown(self) -> None:
        self._least = min(self._least, size := self._size())
        if size - self._least > _GROWTH_BYTES:
            gc.collect()
            if _LIBC:
                _LIBC.malloc_trim(0)
            self._least = self._size()

    def _size(self) -> int:
        return self._process.memory_info().rss
