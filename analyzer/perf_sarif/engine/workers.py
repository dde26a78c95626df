"""Compiler processes that speak JSON lines. One that aborts or hangs is replaced, and costs one request."""

import contextlib
import os
import queue
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from perf_sarif.engine.limits import resident_bytes

_WATCH_SECONDS = 0.5


class WorkerLost(Exception):
    """The process ended or was ended before it replied."""

    def __init__(self, what: str, log: str, timed_out: bool) -> None:
        super().__init__(what)
        self.log = log
        self.timed_out = timed_out


class OutOfMemory(WorkerLost):
    """The process was ended before it could take the machine's memory."""


class Cancelled(Exception):
    """The pool was closed while the request was under way."""


class Watch:
    """Holds one compile to its limits."""

    def __init__(self, process: int, timeout: float, most_bytes: float) -> None:
        self._process, self._timeout, self._most_bytes = process, timeout, most_bytes
        self._deadline = time.monotonic() + timeout
        self.interval = min(timeout, _WATCH_SECONDS)

    def check(self) -> None:
        if time.monotonic() > self._deadline:
            raise WorkerLost(f"took more than {self._timeout:g} s", "", timed_out=True)
        if resident_bytes(self._process) > self._most_bytes:
            raise OutOfMemory(f"needed more than {self._most_bytes / 1e9:.3g} GB", "", timed_out=False)


class _Worker:
    def __init__(self, command: Callable[[Path], Sequence[str]], environment: Mapping[str, str]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="perf-sarif-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "log")
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command(self._log),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self._folder.name,
                env={**environment, "TMPDIR": self._folder.name},
                start_new_session=True,  # so that an assembler it started ends with it
            )

    def ask(self, request: bytes, timeout: float, most_bytes: float) -> bytes:
        assert self._process.stdin and self._process.stdout
        watch = Watch(self._process.pid, timeout, most_bytes)
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(request + b"\n")
            self._process.stdin.flush()
        reply = bytearray()
        while not reply.endswith(b"\n"):
            while not select.select([self._process.stdout], [], [], watch.interval)[0]:
                watch.check()
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            if not chunk:
                code = self._process.wait()
                what = f"was ended by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
                raise WorkerLost(what, self._log.read_text(errors="replace"), timed_out=False)
            reply += chunk
        return bytes(reply)

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass
        self._folder.cleanup()


class WorkerPool:
    """Starts a process only when no idle one is left, so a fully cached scan starts none."""

    def __init__(
        self, command: Callable[[Path], Sequence[str]], environment: Mapping[str, str], most_bytes: float
    ) -> None:
        self._command = command
        self._most_bytes = most_bytes
        self._environment = environment
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        self._all: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def ask(self, request: object, timeout: float) -> bytes:
        worker = self._take()
        try:
            reply = worker.ask(msgspec.json.encode(request), timeout, self._most_bytes)
        except BaseException:
            with self._lock:
                self._all.discard(worker)
            worker.close()
            if self._closed:
                raise Cancelled from None
            raise
        self._idle.put(worker)
        return reply

    def _take(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise Cancelled
            if not self._idle.empty():
                return self._idle.get()
            worker = _Worker(self._command, self._environment)
            self._all.add(worker)
            return worker

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._all:
                worker.kill()
            while not self._idle.empty():
                self._idle.get().close()
