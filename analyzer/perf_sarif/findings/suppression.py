"""Reads `perf-sarif: ignore[rule] reason` comments."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from perf_sarif.errors import unknown_name
from perf_sarif.findings.roots import with_shared_suppressions
from perf_sarif.model.findings import SUPPRESSION_MARK, Verdict
from perf_sarif.model.plan import Job
from perf_sarif.model.scan import Outcome
from perf_sarif.notebooks import source_text

_MARK = re.compile(rf"(?:#|//|/\*|!)\s*{SUPPRESSION_MARK}\s*(.*)")
_IGNORE = re.compile(r"ignore\[([^\]]*)\]\s*(.*)")
_ONLY_A_COMMENT = ("#", "//", "/*", "!")


class Suppressions:
    def __init__(self, root: Path, rule_ids: Collection[str]) -> None:
        self._root, self._rule_ids = root, rule_ids
        self._files: dict[str, list[str]] = {}

    def _lines(self, path: str) -> list[str]:
        """Return none of a file that has no such comment."""
        if path not in self._files:
            file = self._root / path
            text = source_text(file) if file.is_file() else ""
            self._files[path] = text.split("\n") if SUPPRESSION_MARK in text else []
        return self._files[path]

    def applied(self, outcome: Outcome, job: Job) -> Outcome:
        """Note the comments that speak for a job: on a verdict's line, on a call that leads there, or on the head."""
        reasons = {rule: self.reason(rule, job.head.path, job.head_lines) for rule in self._rule_ids}
        reasons |= {
            f"{rule} {place.path}:{place.line}": self.reason(rule, place.path, range(place.line, place.line + 1))
            for place in outcome.product_places
            for rule in self._rule_ids
        }
        ignored = {rule: reason for rule, reason in reasons.items() if reason is not None}

        def reason(verdict: Verdict) -> str | None:
            places = [verdict.place, *(step.location for step in reversed(verdict.flow) if step.kind == "source")]
            found = (self.reason(verdict.rule, place.path, range(place.line, place.line + 1)) for place in places)
            return next((text for text in found if text is not None), ignored.get(verdict.rule))

        verdicts = with_shared_suppressions([replace(one, suppressed=reason(one)) for one in outcome.verdicts])
        return replace(outcome, verdicts=verdicts, ignored=ignored)

    def reason(self, rule: str, path: str, lines: range) -> str | None:
        """Return the reason in a comment for `rule` on these lines, or in the comments just above them."""
        text, first = self._lines(path), lines.start
        while 1 < first <= len(text) and text[first - 2].lstrip().startswith(_ONLY_A_COMMENT):
            first -= 1
        for line in text[first - 1 : lines.stop - 1] if lines else ():
            ignore = (mark := _MARK.search(line)) and _IGNORE.match(mark[1])
            if ignore and rule in _listed(ignore[1]):
                return ignore[2].strip()
        return None

    def problems(self, paths: Iterable[str]) -> Iterator[str]:
        """Describe the comments that look like suppressions and suppress nothing."""
        for path in sorted(paths):
            for number, line in enumerate(self._lines(path), 1):
                if not (mark := _MARK.search(line)):
                    continue
                if not (ignore := _IGNORE.match(mark[1])):
                    yield f"{path}:{number}: a suppression reads 'perf-sarif: ignore[rule] reason'."
                for rule in (rule for rule in (_listed(ignore[1]) if ignore else ()) if rule not in self._rule_ids):
                    yield f"{path}:{number}: {unknown_name('rule', rule, self._rule_ids)}"


def _listed(rules: str) -> list[str]:
    return [rule.strip() for rule in rules.split(",")]
