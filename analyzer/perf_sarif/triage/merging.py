"""Merges verdicts into one finding per rule and line, and outcomes into one entry per kernel."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from perf_sarif.config import Config
from perf_sarif.model.findings import RANK, Finding
from perf_sarif.model.scan import Kernel, LaunchSource, Status
from perf_sarif.triage.examination import Key
from perf_sarif.triage.grading import Result, Verdict
from perf_sarif.triage.levels import WarningFlags
from perf_sarif.triage.suppression import Suppressions

_BEST_STATUS: tuple[Status, ...] = ("analyzed", "failed", "skipped")
_BEST_SOURCE: tuple[LaunchSource, ...] = ("declared", "recorded", "inferred", "source")


def without_superseded(results: Sequence[Result]) -> list[Result]:
    """Drop the word that a kernel wasn't analysed, where another translation unit had it on that architecture."""

    def subject(result: Result) -> object:
        return result.job.head.path, result.job.head.line, result.job.name, result.job.architecture

    analysed = {subject(each) for each in results if each.outcome.status == "analyzed"}
    return [each for each in results if each.outcome.launches or subject(each) not in analysed]


def merge_kernels(results: Iterable[Result]) -> tuple[Kernel, ...]:
    groups: dict[tuple[str, int, str, str], list[Result]] = defaultdict(list)
    for result in results:
        job = result.job
        groups[job.head.path, job.head.line, job.name, job.language].append(result)
    kernels = []
    for (path, line, name, language), group in sorted(groups.items()):
        outcomes = tuple(result.outcome for result in group)
        best = min(outcomes, key=lambda outcome: _BEST_STATUS.index(outcome.status))
        sources = [launch.source for outcome in outcomes for launch in outcome.launches]
        source = min(sources or _BEST_SOURCE[2:], key=_BEST_SOURCE.index)
        kernels.append(Kernel(name, path, line, language, best.status, source, best.reason, outcomes))
    return tuple(kernels)


def merge_findings(
    verdicts: Iterable[Verdict], config: Config, flags: WarningFlags, suppressions: Suppressions
) -> tuple[Finding, ...]:
    groups: dict[Key, list[tuple[Verdict, str | None]]] = defaultdict(list)
    for verdict in verdicts:
        place = verdict.frames[0]
        level = flags.level(verdict.rule, verdict.level, config.levels_for(verdict.job.head.path, verdict.job.name))
        if level is not None:
            groups[verdict.rule, place.path, place.line].append(
                (replace(verdict, level=level), _reason(verdict, suppressions))
            )
    findings = []
    seen: Counter[str] = Counter()
    for (rule, path, _), group in sorted(groups.items(), key=lambda item: (*item[0][1:], item[0][0])):
        active = [verdict for verdict, reason in group if reason is None]
        identity = f"{rule}\n{path}\n{group[0][0].frames[0].anchor}"
        seen[identity] += 1
        fingerprint = hashlib.sha256(f"{identity}\n{seen[identity]}".encode()).hexdigest()[:20]
        findings.append(
            _finding(active or [verdict for verdict, _ in group], fingerprint, None if active else group[0][1])
        )
    return tuple(findings)


def _reason(verdict: Verdict, suppressions: Suppressions) -> str | None:
    places = [(frame.path, range(frame.line, frame.line + 1)) for frame in verdict.frames]
    reasons = (
        suppressions.reason(verdict.rule, *place)
        for place in (*places, (verdict.job.head.path, verdict.job.head_lines))
    )
    return next((reason for reason in reasons if reason is not None), None)


def _finding(verdicts: Sequence[Verdict], fingerprint: str, suppressed: str | None) -> Finding:
    top = max(RANK[verdict.level] for verdict in verdicts)
    peers = [verdict for verdict in verdicts if RANK[verdict.level] == top]
    main = peers[0]  # the first architecture, with the most typical launch and its healthiest config
    architectures = tuple(dict.fromkeys(verdict.job.architecture for verdict in peers))
    kernels = tuple(dict.fromkeys(verdict.job.name for verdict in peers))
    message = main.message
    elsewhere = {
        each.job.architecture: each
        for each in reversed([*peers, *verdicts])
        if each.job.architecture != architectures[0]
    }
    for architecture, other in sorted(elsewhere.items()):
        message += f" Also on {architecture}" + (f", as a {other.level}" if other.level != main.level else "")
        message += f": {other.extent[0].lower()}{other.extent[1:]}" if other.extent not in ("", main.extent) else "."
    if kernels[1:]:
        message += f" It affects {', '.join(kernels[:3])}" + (f" and {len(kernels) - 3} more." if kernels[3:] else ".")
    place = main.frames[0]
    return Finding(
        rule=main.rule,
        level=main.level,
        path=place.path,
        line=place.line,
        column=place.column,
        end_column=place.end_column,
        source=place.text,
        kernel=main.job.name,
        message=message,
        fix=main.fix,
        flow=main.flow,
        kernels=kernels,
        architectures=architectures,
        fingerprint=fingerprint,
        suppressed=suppressed,
    )
