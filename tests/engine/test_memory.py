"""Large garbage in a cycle is freed between batches."""

import gc
import weakref

import pytest

from perf_sarif.engine.memory import Sweeper


class Cycle:
    def __init__(self, megabytes):
        self.itself, self.data = self, b"x" * (megabytes << 20)


@pytest.mark.parametrize(("megabytes", "is_freed"), [(1, False), (300, True)])
def test_garbage_is_looked_for_only_once_the_process_has_grown(megabytes, is_freed):
    gc.disable()
    try:
        sweeper, garbage = Sweeper(), weakref.ref(Cycle(megabytes))
        sweeper.sweep_if_grown()
        assert (garbage() is None) is is_freed
    finally:
        gc.enable()
