"""Errors that end a command with a message instead of a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A bad flag, setting or input file: exit code 2."""


class ScanError(Exception):
    """The scan itself can't go on: exit code 3."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> str:
    """Word a complaint about `name`, with the nearest valid one."""
    nearest = difflib.get_close_matches(name, list(valid), n=1, cutoff=0)
    return f"unknown {kind} '{name}'." + (f" Did you mean '{nearest[0]}'?" if nearest else "")
