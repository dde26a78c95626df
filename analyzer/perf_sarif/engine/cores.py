"""Lets more threads than cores take turns, so that some can wait for each other and share a tool's slow start."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

Request = TypeVar("Request")
Reply = TypeVar("Reply")

GROUP_SIZE = 16
"""How many requests share one run of a tool. A pool needs this many threads more than it has cores."""


class Cores:
    """At most `count` threads work at once, in the order in which they asked."""

    def __init__(self, count: int) -> None:
        self._free, self._is_closed = count, False
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._queue: deque[threading.Condition] = deque()  # one for each thread, so that a free core wakes only one

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._take()
        token = _CORES.set(self)
        try:
            yield
        finally:
            _CORES.reset(token)
            self._give()

    def yield_until(self, is_ready: Callable[[], bool]) -> None:
        """Let other threads work until this holds, or until a core would stand idle."""
        with self._changed:
            self._give()
            self._changed.wait_for(lambda: self._is_closed or is_ready() or self._free > 0)
            self._take()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for waiting in (self._changed, *self._queue):
                waiting.notify_all()

    def _take(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
            else:
                self._queue.append(ticket := threading.Condition(self._lock))
                ticket.wait_for(lambda: self._is_closed or ticket not in self._queue)
            if self._is_closed:
                raise CancelledError

    def _give(self) -> None:
        with self._lock:
            if self._queue:
                self._queue.popleft().notify()
            else:
                self._free += 1
            self._changed.notify_all()


_CORES: ContextVar[Cores | None] = ContextVar("cores", default=None)


class Grouped(Generic[Request, Reply]):
    """Answers the requests of several threads with one call. No reply may depend on what else is in its group."""

    def __init__(self, answer: Callable[[Sequence[Request]], Sequence[Reply]]) -> None:
        self._answer = answer
        self._waiting: list[tuple[Request, Future[Reply]]] = []
        self._lock = threading.Lock()

    def ask(self, request: Request) -> Reply:
        reply: Future[Reply] = Future()
        with self._lock:
            self._waiting.append((request, reply))
            is_full = len(self._waiting) >= GROUP_SIZE
        if not is_full and (cores := _CORES.get()):
            cores.yield_until(reply.done)
        with self._lock:
            group = []
            if not reply.running() and not reply.done():  # no other thread has taken this request along
                group, self._waiting = self._waiting, []
            for _, future in group:
                future.set_running_or_notify_cancel()
        if group:
            self._settle(group)
        return reply.result()

    def _settle(self, group: Sequence[tuple[Request, Future[Reply]]]) -> None:
        try:
            replies = self._answer([request for request, _ in group])
        except BaseException as error:
            for _, future in group:
                future.set_exception(error)
            raise
        for (_, future), reply in zip(group, replies, strict=True):
            future.set_result(reply)
