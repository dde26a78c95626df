"""Name the test behind each launch and, on the pretend GPU, get through a test suite quickly."""

import ast
import contextlib
import faulthandler
import multiprocessing
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import pytest
from _pytest.assertion import rewrite

from .project import project_path
from .settings import settings
from .spool import TEST_VARIABLE, spool

# How many parameter sets in a row may bring nothing new: any sets, and those with a value that was not tried before.
_PATIENCE = 3
_PATIENCE_FOR_NEW_VALUES = 8
# Past this many runs of a test, mere combinations of values that were tried are left out.
_MAX_COMBINATIONS = 16
# A test that has taken this long in all gets no patience.
_SLOW_SECONDS = 15


@dataclass
class _History:
    """What the parameter sets of one test function have brought so far."""

    tried: set[tuple[str, str]] = field(default_factory=set)
    runs: int = 0
    fruitless: int = 0
    fruitless_new_values: int = 0
    seconds: float = 0

    def is_worth(self, values: set[tuple[str, str]]) -> bool:
        if self.seconds >= settings().test_timeout or (self.seconds >= _SLOW_SECONDS and self.fruitless):
            return False
        if values - self.tried:
            return self.fruitless_new_values < _PATIENCE_FOR_NEW_VALUES
        return self.fruitless < _PATIENCE and self.runs < _MAX_COMBINATIONS

    def add(self, values: set[tuple[str, str]], *, fruitful: bool) -> None:
        self.runs += 1
        self.fruitless = 0 if fruitful else self.fruitless + 1
        self.fruitless_new_values = 0 if fruitful else self.fruitless_new_values + bool(values - self.tried)
        self.tried |= values


_histories: dict[str, _History] = defaultdict(_History)
_WRITTEN_BEFORE = pytest.StashKey[int]()


def _history(item: pytest.Item) -> _History:
    return _histories[item.nodeid.partition("[")[0]]


def _values(item: pytest.Item) -> set[tuple[str, str]]:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    plain = (bool, int, float, str, tuple, list, dict)
    return {(name, repr(value) if isinstance(value, plain) else str(id(value))) for name, value in parameters.items()}


class _SoftAssertions(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.Expr:
        # The condition may launch a kernel, so it is still evaluated.
        return ast.copy_location(ast.Expr(node.test), node)


def _soften_assertions(tree: ast.Module, source: bytes, path: str, config: Any = None) -> None:
    if project_path(path):
        _SoftAssertions().visit(tree)


@contextlib.contextmanager
def _time_limit(history: _History) -> Iterator[None]:
    seconds = settings().test_timeout

    def cut_off(*_: object) -> None:
        for child in multiprocessing.active_children():
            child.kill()
        pytest.fail(f"perf-sarif cut this test off after {seconds:g} seconds", pytrace=False)

    started = time.monotonic()
    previous = signal.signal(signal.SIGALRM, cut_off)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    # A test that is stuck in native code never handles the signal.
    faulthandler.dump_traceback_later(3 * seconds + 10, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        history.seconds += time.monotonic() - started
        faulthandler.cancel_dump_traceback_later()
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


class _Hurry:
    """The hooks for the pretend GPU, where results mean nothing."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        item.stash[_WRITTEN_BEFORE] = spool.written
        if not _history(item).is_worth(_values(item)):
            item.add_marker(pytest.mark.skip(reason="other parameter sets brought no new launch"))
        with _time_limit(_history(item)):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        with _time_limit(_history(item)):
            outcome = yield
        if not isinstance(outcome.exception, pytest.skip.Exception):
            _history(item).add(_values(item), fruitful=spool.written > item.stash[_WRITTEN_BEFORE])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, None]:
        with _time_limit(_history(item)):
            yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if settings().watch:
        return
    config.option.continue_on_collection_errors = True
    config.option.maxfail = 0
    config.option.tbstyle = "native"  # the others parse source and print tensors
    config.pluginmanager.register(_Hurry())
    rewriter: Any = rewrite
    rewriter.rewrite_asserts = _soften_assertions
    rewriter._read_pyc = lambda *args: None  # an earlier run's bytecode has hard assertions


def pytest_runtest_logstart(nodeid: str) -> None:
    os.environ[TEST_VARIABLE] = nodeid


def pytest_collectstart(collector: pytest.Collector) -> None:
    os.environ[TEST_VARIABLE] = collector.nodeid
