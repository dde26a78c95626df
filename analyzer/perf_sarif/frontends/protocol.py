"""What a language has to provide. Its jobs follow `model.plan.Job`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from perf_sarif.model.plan import Plan
from perf_sarif.targets import Target


@dataclass(frozen=True)
class Request:
    root: Path
    files: Sequence[Path]  # of every language
    targets: Sequence[Target]
    is_whole_project: bool


class Frontend(Protocol):
    def plan(self, request: Request) -> Plan: ...

    def close(self) -> None:
        """End the compilers, also those that are at work."""
