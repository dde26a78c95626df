"""Turns a scan's unjudged verdicts into findings, on the lines that they are on today.

Code scanning knows an alert by the text of its line, so a stale line number would open another one.
"""

import os
import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from perf_sarif.findings.levels import WarningFlags
from perf_sarif.findings.merging import merge_findings
from perf_sarif.model.findings import RANK, Finding, Location, Verdict
from perf_sarif.model.scan import Kernel, Scan
from perf_sarif.notebooks import source_text


def with_kept(scan: Scan, root: Path) -> Scan:
    """Where `root` isn't the scanned checkout, lines move only as far as their kernel's head did."""
    if not scan.unjudged:
        return scan
    mover = _Mover(root, has_source=not scan.kernels or any(os.path.lexists(root / k.path) for k in scan.kernels))
    # A base and the previous run often have the same to offer.
    distinct = {msgspec.json.encode(kernel): kernel for kernel in map(mover.kernel, scan.unjudged)}
    kernels = tuple(kernel for kernel in distinct.values() if any(outcome.verdicts for outcome in kernel.outcomes))
    architectures = [outcome.architecture for kernel in kernels for outcome in kernel.outcomes]
    kept = merge_findings(kernels, [*scan.architectures, *architectures], WarningFlags.parse(scan.flags))
    own = [finding for finding in scan.findings if not finding.in_base]
    by_line = {(finding.rule, finding.path, finding.line): finding for finding in own}

    def is_needed(finding: Finding) -> bool:
        rival = by_line.get((finding.rule, finding.path, finding.line))
        return rival is None or (rival.suppressed is None and RANK[rival.level] < RANK[finding.level])

    return replace(scan, unjudged=kernels, kept=tuple(filter(is_needed, kept)))


def names_kernel(text: str, kernel: Kernel) -> bool:
    name = re.escape(kernel.name.rpartition("::")[2])
    # A search is ten times as fast for a pattern that starts with plain text.
    return bool(re.search(rf"{name}(?<=\b{name})\s*\(", text))


class _Mover:
    def __init__(self, root: Path, *, has_source: bool) -> None:
        self._root, self._has_source = root, has_source
        self._lines = cache(self._read)

    def _read(self, path: str) -> list[str] | None:
        """Return None if the lines can't be told, and an empty one if the file is gone."""
        if not self._has_source:
            return None
        try:
            text = source_text(self._root / path) if (self._root / path).is_file() else ""
        except OSError:
            return None
        return None if "\0" in text else text.split("\n")

    def kernel(self, kernel: Kernel) -> Kernel:
        """`kernel.line` is still the earlier scan's, and `kernel.head` this one's if it has the kernel."""
        head = kernel.head or Location(kernel.path, kernel.line)
        lines, shift = self._lines(kernel.path), head.line - kernel.line
        # An edited line's finding goes to the kernel's head, unless the kernel is gone too.
        naming = [at for at, line in enumerate(lines or (), 1) if names_kernel(line, kernel)]
        nearest = min(naming, key=lambda at: abs(at - head.line), default=0)
        fallback = Location(kernel.path, nearest, text=lines[nearest - 1]) if lines and nearest else None

        def moved(verdict: Verdict) -> Verdict | None:
            place = self._place(verdict.place, kernel, shift)
            if (place := place or (fallback and replace(fallback, anchor=verdict.place.anchor))) is None:
                return None
            steps = (
                replace(step, location=self._place(step.location, kernel, shift) or place) for step in verdict.flow
            )
            return replace(verdict, place=place, flow=tuple(steps))

        outcomes = (replace(old, verdicts=tuple(filter(None, map(moved, old.verdicts)))) for old in kernel.outcomes)
        return replace(kernel, line=head.line, outcomes=tuple(outcomes))

    def _place(self, place: Location, kernel: Kernel, shift: int) -> Location | None:
        expected = max(1, place.line + (shift if place.path == kernel.path else 0))
        for path in dict.fromkeys((place.path, kernel.path)):  # the file may have been renamed
            if (lines := self._lines(path)) is None:
                return replace(place, line=expected)
            same = [at for at, line in enumerate(lines, 1) if line.strip() and line.split() == place.text.split()]
            if same:
                line = min(same, key=lambda at: abs(at - expected))
                if (text := lines[line - 1]) == place.text:
                    return replace(place, path=path, line=line)
                return Location(path, line, text=text, anchor=place.anchor)
        return None
