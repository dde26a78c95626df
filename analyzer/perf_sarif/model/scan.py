"""The stored result of a scan. Its JSON form is public: fields may be added, never changed."""

from typing import Literal

from msgspec import Struct

from perf_sarif.model.evidence import Resources
from perf_sarif.model.findings import RANK, Finding, Level

Status = Literal["analyzed", "failed", "skipped"]
LaunchSource = Literal["declared", "recorded", "inferred", "source"]


class Argument(Struct, frozen=True):
    name: str
    value: str
    known: bool


class Variant(Struct, frozen=True):
    """One kernel, launch, config and architecture that was compiled."""

    launch: int  # an index into the outcome's launches
    config: str
    resources: Resources | None = None  # None if only the IR was needed
    matrix_units: tuple[str, ...] = ()
    failure: str | None = None


class LaunchSummary(Struct, frozen=True):
    source: LaunchSource
    path: str
    line: int
    origin: str
    arguments: tuple[Argument, ...]
    configs: int


class Outcome(Struct, frozen=True):
    architecture: str
    status: Status
    reason: str | None = None
    launches: tuple[LaunchSummary, ...] = ()
    variants: tuple[Variant, ...] = ()


class Kernel(Struct, frozen=True):
    name: str
    path: str
    line: int
    language: str
    status: Status
    launch: LaunchSource
    reason: str | None
    outcomes: tuple[Outcome, ...]


class Stats(Struct, frozen=True):
    variants: int = 0
    compiled: int = 0
    cached: int = 0
    seconds: float = 0.0


class Scan(Struct, frozen=True, kw_only=True):
    version: int = 1
    tools: dict[str, str]
    architectures: tuple[str, ...]
    kernels: tuple[Kernel, ...]
    findings: tuple[Finding, ...]
    notices: tuple[str, ...] = ()
    stats: Stats = Stats()

    def shown(self, min_level: Level) -> list[Finding]:
        """Return the findings that a report lists. A kernel that wasn't analysed always shows."""
        return [
            finding
            for finding in self.findings
            if finding.suppressed is None
            and finding.state != "fixed"
            and (RANK[finding.level] >= RANK[min_level] or finding.rule == "kernel-not-analyzed")
        ]
