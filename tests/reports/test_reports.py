import html
import json
import re

import cmarkgfm
import pytest
from msgspec.structs import replace

from perf_sarif.reports import sarif
from perf_sarif.reports.annotations import render_annotations
from perf_sarif.reports.markdown import render_comment, render_markdown
from perf_sarif.rules import RULES
from repository import ROWS, commit, edit
from support import HIDDEN_STRIDE


def results(finished):
    return json.loads(finished.out)["runs"][0]["results"]


def test_sarif_has_a_flow_through_files_of_the_project(workspace):
    workspace.kernels(HIDDEN_STRIDE, name="my ops/größe.py")
    finished = workspace.scan("--format", "sarif")
    run = json.loads(finished.out)["runs"][0]
    (result,) = run["results"]
    steps = result["codeFlows"][0]["threadFlows"][0]["locations"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "unvectorized-access"
    assert [step["kinds"] for step in steps] == [["launch"], ["source"], ["ir"], ["pass"]]
    places = [step["location"]["physicalLocation"] for step in steps]
    assert {place["artifactLocation"]["uri"] for place in places} == {"my%20ops/gr%C3%B6%C3%9Fe.py"}
    assert [place["region"]["startLine"] for place in places] == [12, 8, 8, 8]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 8, "startColumn": 9, "endColumn": 36}
    assert "Drop the annotation" in result["message"]["text"]


def test_the_fingerprint_survives_moved_lines_and_another_architecture(workspace):
    workspace.kernels(HIDDEN_STRIDE)
    (before,) = results(workspace.scan("--format", "sarif"))
    workspace.kernels("\n\nX = 1\n", HIDDEN_STRIDE.replace("i * stride", "i*stride"))
    (after,) = results(workspace.scan("--format", "sarif", arch="gfx942"))
    assert before["partialFingerprints"] == after["partialFingerprints"]


def test_users_text_makes_no_link_placeholder_or_command(workspace):
    source = HIDDEN_STRIDE.replace("    x =", '    tl.static_assert(False, "[a](1) {0} `b` \\x1b[31m")\n    x =')
    workspace.kernels(source, name="::error::x.py")
    (result,) = results(workspace.scan("--format", "sarif"))
    assert r"\[a\](1) (0) 'b'" in result["message"]["text"]
    text = workspace.scan().out
    assert "\x1b" not in text
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())


def test_sarif_over_the_limit_keeps_the_most_severe_and_says_so(workspace, monkeypatch):
    workspace.kernels(HIDDEN_STRIDE)
    scan = workspace.scan().scan
    findings = tuple(replace(scan.findings[0], level=level) for level in ("note", "error", "note"))
    monkeypatch.setattr(sarif, "MOST_RESULTS", 1)
    infos = {rule.id: rule.info() for rule in RULES.values()}
    (run,) = json.loads(sarif.render_sarif(replace(scan, findings=findings), "note", infos))["runs"]
    assert [result["level"] for result in run["results"]] == ["error"]
    assert "most severe of 3" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_every_rule_fits_the_length_that_github_takes_and_its_help_is_whole(workspace):
    workspace.kernels(HIDDEN_STRIDE)
    rules = json.loads(workspace.scan("--format", "sarif").out)["runs"][0]["tool"]["driver"]["rules"]
    assert {rule["id"]: rule["help"]["text"] for rule in rules} == {
        name: rule.info().description for name, rule in RULES.items()
    }
    for rule in rules:
        assert 0 < len(rule["shortDescription"]["text"]) <= 1024
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024


def test_the_json_has_the_documented_fields(workspace):
    workspace.kernels(HIDDEN_STRIDE)
    stored = json.loads(workspace.scan("--format", "json").out)
    kernel = {"name": "gather", "path": "ops.py", "line": 6, "language": "triton", "status": "analyzed"}
    assert stored["version"] == 1
    assert (kernel | {"launch": "inferred", "reason": None}).items() <= stored["kernels"][0].items()
    finding = {"rule": "unvectorized-access", "level": "warning", "path": "ops.py", "line": 8, "kernel": "gather"}
    assert (finding | {"state": None}).items() <= stored["findings"][0].items()
    assert stored["stats"]["variants"] == stored["stats"]["compiled"] + stored["stats"]["cached"] > 0


def page(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, options=cmarkgfm.Options.CMARK_OPT_UNSAFE)


def slowed(workspace):
    workspace.kernels(HIDDEN_STRIDE, name="old.py")
    path = workspace.kernels(ROWS)
    commit(workspace.root)
    edit(path, "BLOCK=2048", "BLOCK=32768")
    return workspace.scan("--base", "HEAD", "--format", "markdown")


def test_markdown_leads_with_what_is_new_then_the_table_then_coverage(workspace):
    finished = slowed(workspace)
    shown, (change,) = page(finished.out), finished.scan.comparison.changes
    titles = ["perf-sarif: 1 warning, new or worse", "New or worse", "Changed kernels", "Coverage"]
    assert re.findall(r"<h\d>(.*)</h\d>", shown) == titles
    before, after = change.before.resources, change.after.resources
    cells = re.findall(r"<td>(.*)</td>", shown)
    assert "times slower" in cells.pop(3)
    assert cells[:5] == [
        "<strong>normalize (ops.py:6)</strong>",
        "sm_90",
        "BLOCK=2048 → BLOCK=32768",
        f"{before.registers} → {after.registers}",
        f"0 → {after.spill_bytes:,}",
    ]
    assert "old.py" not in shown


def annotations(workspace, format_name):
    lines = workspace.run("report", "../scan.json", "--format", format_name).out.splitlines()
    return [line for line in lines if line.startswith("::")]


def test_what_is_new_is_annotated_on_the_edit_and_its_alert_keeps_its_place(workspace):
    slowed(workspace)
    (annotation,) = annotations(workspace, "github")
    assert annotation.startswith("::warning file=ops.py,line=12,col=5,")
    assert (
        "register-spill (new)::The likeliest cause is this edit, and the effect is in normalize at ops.py:6. "
        in annotation
    )
    assert annotations(workspace, "github-beside-alerts") == [annotation]
    result = next(
        each
        for each in results(workspace.run("report", "../scan.json", "--format", "sarif"))
        if each["baselineState"] == "new"
    )
    places = (result["locations"][0], result["codeFlows"][0]["threadFlows"][0]["locations"][0]["location"])
    assert [place["physicalLocation"]["region"]["startLine"] for place in places] == [6, 12]


@pytest.mark.parametrize("base", [["--base", "HEAD"], []])
def test_what_an_alert_shows_is_annotated_only_where_there_are_no_alerts(workspace, base):
    commit(workspace.root)
    workspace.kernels(HIDDEN_STRIDE)
    workspace.scan(*base)
    (annotation,) = annotations(workspace, "github")
    assert annotation.startswith("::warning file=ops.py,line=8,col=9,endColumn=35,")
    assert annotations(workspace, "github-beside-alerts") == []


MARKUP = "<img src=x> [a](b) ![c](d) *e* _f_ __g__ `h` ~~i~~ $j$ a|b \\| &amp; :tada: www.example.com http://x.y # 50%"


def with_text(scan, text, copies=1):
    (finding,) = scan.blamed("warning")
    place = replace(finding.edit, path=text)
    flow = tuple(replace(step, message=text) for step in finding.flow)
    findings = (replace(finding, path=text, message=text, fix=text, source=text, flow=flow, edit=place),) * copies
    changes = (replace(scan.comparison.changes[0], kernel=text, path=text, what=text),) * copies
    return replace(
        scan, findings=findings, notices=(text,) * copies, comparison=replace(scan.comparison, changes=changes)
    )


def test_users_text_stays_text_in_markdown_and_annotations(workspace):
    scan = slowed(workspace).scan
    hostile = with_text(scan, f"{MARKUP} me@example.com\n::error::x\r```\n##[group]")
    shown, plain = (page(render_markdown(each, "warning")) for each in (hostile, with_text(scan, "x")))
    assert re.findall(r"<[^>]*>", shown) == re.findall(r"<[^>]*>", plain)
    assert f"Fix: {MARKUP} " in html.unescape(shown)
    annotations = render_annotations(hostile, "warning")
    (command,) = [line for line in annotations.splitlines() if line.lstrip().startswith("::")]
    assert "50%25 me@example.com%0A%3A%3Aerror%3A%3Ax%0D" in command.split("::")[1]
    assert "##[" not in annotations


def test_reports_keep_within_githubs_limits_and_say_so(workspace):
    scan = with_text(slowed(workspace).scan, "é" * 5000, copies=200)
    markdown, annotations = render_markdown(scan, "warning"), render_annotations(scan, "warning")
    assert len(markdown.encode()) < 2**20
    comment = render_comment(scan, "warning")
    assert (len(comment.encode()) < 62_000, comment.count("more are in the JSON report")) == (True, 3)
    assert (markdown.count("more are in the JSON report"), "### Coverage" in markdown) == (3, True)
    assert [len(line.split("::")[2]) for line in annotations.splitlines() if line.startswith("::")] == [4096] * 10
    assert "no room for 190 more findings" in annotations
