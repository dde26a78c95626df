import json

import msgspec

from perf_sarif.reports import sarif
from perf_sarif.rules import RULES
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
    findings = tuple(msgspec.structs.replace(scan.findings[0], level=level) for level in ("note", "error", "note"))
    monkeypatch.setattr(sarif, "MOST_RESULTS", 1)
    infos = {rule.id: rule.info() for rule in RULES.values()}
    (run,) = json.loads(sarif.render_sarif(msgspec.structs.replace(scan, findings=findings), "note", infos))["runs"]
    assert [result["level"] for result in run["results"]] == ["error"]
    assert "most severe of 3" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_the_json_has_the_documented_fields(workspace):
    workspace.kernels(HIDDEN_STRIDE)
    stored = json.loads(workspace.scan("--format", "json").out)
    kernel = {"name": "gather", "path": "ops.py", "line": 6, "language": "triton", "status": "analyzed"}
    assert stored["version"] == 1
    assert (kernel | {"launch": "inferred", "reason": None}).items() <= stored["kernels"][0].items()
    finding = {"rule": "unvectorized-access", "level": "warning", "path": "ops.py", "line": 8, "kernel": "gather"}
    assert (finding | {"state": None}).items() <= stored["findings"][0].items()
    assert stored["stats"]["variants"] == stored["stats"]["compiled"] + stored["stats"]["cached"] > 0
