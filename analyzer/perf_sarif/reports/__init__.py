"""Writes a scan in each format. Knows only the model."""

from collections.abc import Callable, Mapping

import msgspec

from perf_sarif.model.findings import Level, RuleInfo
from perf_sarif.model.scan import Scan
from perf_sarif.reports.annotations import render_annotations
from perf_sarif.reports.html import render_html
from perf_sarif.reports.markdown import render_comment, render_markdown
from perf_sarif.reports.sarif import render_sarif
from perf_sarif.reports.text import render_text

Renderer = Callable[[Scan, Level, Mapping[str, RuleInfo]], str | bytes]


def render_json(scan: Scan, min_level: Level, rules: Mapping[str, RuleInfo]) -> bytes:
    """A large project's is 100 MB, and would be four times that as a string."""
    return msgspec.json.format(msgspec.json.encode(scan), indent=1) + b"\n"


FORMATS: dict[str, Renderer] = {
    "text": lambda scan, min_level, rules: render_text(scan, min_level).plain,
    "sarif": render_sarif,
    "json": render_json,
    "markdown": lambda scan, min_level, rules: render_markdown(scan, min_level),
    "html": render_html,
    "github": lambda scan, min_level, rules: render_annotations(scan, min_level),
    "github-beside-alerts": lambda scan, min_level, rules: render_annotations(scan, min_level, beside_alerts=True),
    "comment": lambda scan, min_level, rules: render_comment(scan, min_level),
}
EXTENSIONS = {".txt": "text", ".sarif": "sarif", ".json": "json", ".md": "markdown", ".html": "html"}


def render(format_name: str, scan: Scan, rules: Mapping[str, RuleInfo]) -> bytes:
    report = FORMATS[format_name](scan, scan.min_level, rules)
    return report if isinstance(report, bytes) else report.encode()
