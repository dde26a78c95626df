"""Let a distributed program run with no peers: collectives do nothing, so its ranks need not run together."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed

_RANKS_AT_ONCE = 2  # each one holds its own copy of PyTorch


def _run_rank(function: Callable[..., Any], first: int, index: int, *args: Any) -> None:
    function(first + index, *args)


def _start_in_batches(start: Callable[..., Any]) -> Callable[..., Any]:
    def start_processes(fn: Any, args: Any = (), nprocs: int = 1, join: bool = True, *rest: Any, **options: Any) -> Any:
        if not join:
            return start(fn, args, nprocs, join, *rest, **options)
        for first in range(0, nprocs, _RANKS_AT_ONCE):
            batch = min(_RANKS_AT_ONCE, nprocs - first)
            start(functools.partial(_run_rank, fn, first), args, batch, join, *rest, **options)
        return None

    return start_processes


def _without_peers(initialize: Callable[..., None]) -> Callable[..., None]:
    def init_process_group(*args: Any, **kwargs: Any) -> None:
        from torch.testing._internal.distributed.fake_pg import FakeStore

        given = inspect.signature(initialize).bind(*args, **kwargs).arguments
        rank = given.get("rank", os.environ.get("RANK", 0))
        size = given.get("world_size", os.environ.get("WORLD_SIZE", 1))
        initialize("fake", store=FakeStore(), rank=max(0, int(rank)), world_size=max(1, int(size)))

    return init_process_group


def install() -> None:
    spawning: Any = sys.modules["torch.multiprocessing.spawn"]
    spawning.start_processes = torch.multiprocessing.start_processes = _start_in_batches(spawning.start_processes)
    if torch.distributed.is_available():
        torch.distributed.init_process_group = _without_peers(torch.distributed.init_process_group)
