"""SARIF 2.1.0, as GitHub code scanning reads it."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import attrs
import msgspec
import sarif_om as om
from msgspec.structs import replace

from perf_sarif.model.findings import RANK, Finding, Level, Location, RuleInfo
from perf_sarif.model.fixes import Fix
from perf_sarif.model.scan import Scan

MOST_RESULTS = 25_000

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_RELATED = 100  # as many of a result's locations as GitHub shows
_LONGEST_DESCRIPTION = 1024  # GitHub's limit for a rule, whose help has the whole text
_BASELINE_STATES = {"new": "new", "worse": "updated", "unchanged": "unchanged"}
_KEPT = "Kept from an earlier scan, and not checked again:"
# Brackets would make links, braces placeholders, and GitHub drops backticks.
_ESCAPES = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "(", "}": ")", "`": "'"})


def render_sarif(scan: Scan, min_level: Level, rules: Mapping[str, RuleInfo]) -> str:
    kept = replace(scan, findings=scan.kept).shown(min_level)
    replaced = set(map(_alert, kept))
    findings = [*(finding for finding in scan.shown(min_level) if _alert(finding) not in replaced), *kept]
    notices = list(scan.all_notices)
    if len(findings) > MOST_RESULTS:
        notices.append(f"Only the {MOST_RESULTS:,} most severe of {len(findings):,} results fit GitHub's limit.")
        findings = sorted(findings, key=lambda finding: -RANK[finding.level])[:MOST_RESULTS]
    version = scan.tools["perf-sarif"]
    driver = om.ToolComponent(
        name="perf-sarif",
        full_name=f"perf-sarif {version}",
        version=version,
        semantic_version=version,
        rules=[_rule(info) for info in rules.values()],
    )
    notifications = [om.Notification(message=_message(notice), level="note") for notice in notices]
    if not scan.is_successful:
        notifications.append(om.Notification(message=_message("No kernel was analysed."), level="error"))
    invocation = om.Invocation(
        execution_successful=scan.is_successful, tool_execution_notifications=notifications or None
    )
    indices = {rule: index for index, rule in enumerate(rules)}
    run = om.Run(
        tool=om.Tool(driver=driver),
        column_kind="unicodeCodePoints",
        invocations=[invocation],
        results=[_result(finding, indices[finding.rule], is_kept=_alert(finding) in replaced) for finding in findings],
        properties={"architectures": list(scan.architectures), "tools": scan.tools},
    )
    log = om.SarifLog(runs=[run], version="2.1.0", schema_uri=_SCHEMA)
    return msgspec.json.format(json.dumps(log, default=_properties)) + "\n"


def _properties(part: Any) -> dict[str, object]:
    """Return what differs from the schema's defaults. sarif-om's own writer copies each part once for every level."""
    defaults = ((field, getattr(field.default, "factory", None)) for field in attrs.fields(type(part)))
    return {
        field.metadata["schema_property_name"]: value
        for field, factory in defaults
        if (value := getattr(part, field.name)) != (factory() if factory else field.default)
    }


def _alert(finding: Finding) -> tuple[str, str, int]:
    return finding.rule, finding.path, finding.line


def _message(text: str) -> Any:
    return om.Message(text=text.translate(_ESCAPES))


def _rule(info: RuleInfo) -> Any:
    description = textwrap.shorten(info.description, _LONGEST_DESCRIPTION, placeholder=" …")
    # No default level is set: the writer leaves out a result's level of "warning", and the default would then apply.
    return om.ReportingDescriptor(
        id=info.id,
        name=info.id.title().replace("-", ""),
        short_description=om.MultiformatMessageString(text=info.summary),
        full_description=om.MultiformatMessageString(text=description),
        help=om.MultiformatMessageString(text=info.description, markdown=info.markdown),
        properties={"tags": ["performance", "gpu"], "precision": "high"},
    )


def _location(place: Location, message: str | None = None) -> Any:
    region = om.Region(start_line=place.line, start_column=place.column)
    if place.end_column > place.column:
        region.end_column = place.end_column
    physical = om.PhysicalLocation(artifact_location=om.ArtifactLocation(uri=quote(place.path)), region=region)
    return om.Location(physical_location=physical, message=_message(message) if message else None)


def _fix(fix: Fix) -> Any:
    replacements = defaultdict(list)
    for edit in fix.edits:
        region = om.Region(
            start_line=edit.line, start_column=edit.column, end_line=edit.end_line, end_column=edit.end_column
        )
        content = om.ArtifactContent(text=edit.text) if edit.text else None
        replacements[edit.path].append(om.Replacement(deleted_region=region, inserted_content=content))
    changes = [
        om.ArtifactChange(artifact_location=om.ArtifactLocation(uri=quote(path)), replacements=edits)
        for path, edits in replacements.items()
    ]
    return om.Fix(artifact_changes=changes, description=_message(fix.described), properties={"safe": not fix.condition})


def _result(finding: Finding, rule_index: int, *, is_kept: bool) -> Any:
    properties = {
        "kernels": list(finding.kernels),
        "architectures": list(finding.architectures),
        "cost": finding.cost,
        "state": finding.state,
        "kept": is_kept or None,
    }
    steps = [
        om.ThreadFlowLocation(location=_location(step.location, step.message), kinds=[step.kind])
        for step in finding.flow
    ]
    return om.Result(
        rule_id=finding.rule,
        rule_index=rule_index,
        level=finding.level,
        message=_message(f"{_KEPT if is_kept else ''} {finding.message} {finding.fix}".strip()),
        locations=[_location(Location(finding.path, finding.line, finding.column, finding.end_column))],
        related_locations=[_location(place, "The same cause.") for place in finding.related[:_MOST_RELATED]] or None,
        code_flows=[om.CodeFlow(thread_flows=[om.ThreadFlow(locations=steps)])] if steps else None,
        fixes=[_fix(finding.checked_fix)] if finding.checked_fix else None,
        baseline_state=_BASELINE_STATES.get(finding.state or ""),
        partial_fingerprints={"perfSarif/v1": finding.fingerprint},
        properties={name: value for name, value in properties.items() if value is not None},
    )
