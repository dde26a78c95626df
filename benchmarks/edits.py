"""Puts slow edits into real kernels, one at a time, and checks that a scan with no config reports each."""

import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks import measure
from benchmarks.packages import unpacked
from perf_sarif.model.findings import RANK, Finding


@dataclass(frozen=True)
class Edit:
    kind: str
    path: str
    function: str  # the edit goes to the first match after this definition
    pattern: str
    replacement: str
    rule: str
    kernel: str
    at: str  # what the reported line must hold


_ATTENTION = "liger_kernel/ops/fused_neighborhood_attention.py"
_VALUES = "_fused_neighborhood_attention_av_kernel"
_GEGLU = "_geglu_tanh_forward_kernel"
_NORM = "_layer_norm_backward_kernel"
_PARALLEL = "fla/ops/attn/parallel.py"
_L2 = "fla/modules/norm/l2norm.py"
_FORWARD = "parallel_attn_fwd_kernel"

# fmt: off
EDITS = {
    "liger-kernel": (
        Edit("stride annotated", _ATTENTION, _VALUES, "v_dim_stride,", "v_dim_stride: tl.int64,",
             "unvectorized-access", _VALUES, "load(v_ptrs"),
        Edit("tile halved", _ATTENTION, "fused_neighborhood_attention_forward", r"_M = min\(64", "_M = min(32",
             "legacy-mma", _VALUES, "tl.dot"),
        Edit("one stage", _ATTENTION, _VALUES, r"in range\((.*)\):", r"in tl.range(\1, num_stages=1):",
             "loop-not-pipelined", _VALUES, "load(attn_ptrs"),
        Edit("strided index", "liger_kernel/ops/geglu.py", _GEGLU, r"\(b \+ ", "(b + 2 * ",
             "uncoalesced-access", _GEGLU, "(b + 2 * "),
        Edit("one warp", "liger_kernel/ops/layer_norm.py", "layer_norm_backward", ": num_warps}", ": 1}",
             "register-spill", _NORM, _NORM),
    ),
    "fla-core": (
        Edit("tile quartered", _PARALLEL, "parallel_attn_fwd", "BT = 128", "BT = 32",
             "legacy-mma", _FORWARD, "tl.dot(b_q, b_k"),
        Edit("one stage", _PARALLEL, "parallel_attn_fwd", "=num_warps,", "=num_warps, num_stages=1,",
             "loop-not-pipelined", _FORWARD, "load(p_k"),
        Edit("tile quadrupled", _PARALLEL, "parallel_attn_fwd", "BT = 128", "BT = 512",
             "register-spill", _FORWARD, _FORWARD),
        Edit("row offset by one", _L2, "l2norm_fwd_kernel", r"(p_x = .*)", r"\1 + 1",
             "unvectorized-access", "l2norm_fwd_kernel", "load(p_x"),
        Edit("strided index", _L2, "l2norm_fwd_kernel", r"(p_y = .*)", r"\1 * 2",
             "uncoalesced-access", "l2norm_fwd_kernel", "store(p_y"),
    ),
}
# fmt: on


def _reported(edit: Edit, root: Path) -> Finding | None:
    result, _ = measure.scan(edit.path, "--arch", "sm_90", cwd=root, output=root.parent / "scan.json")
    matching = (each for each in result.findings if each.rule == edit.rule and edit.kernel in each.kernels)
    return next((each for each in matching if edit.at in each.source), None)


def _apply(edit: Edit, source: str) -> str:
    head, marker, rest = source.partition(f"def {edit.function}(")
    edited, count = re.subn(edit.pattern, edit.replacement, rest, count=1)
    if not count:
        sys.exit(f"{edit.path} has no {edit.pattern!r} after {edit.function}")
    return head + marker + edited


@click.command()
def edits() -> None:
    """Check that five slow edits to each package are reported at their lines."""
    missed = 0
    for package, listed in EDITS.items():
        with tempfile.TemporaryDirectory() as scratch:
            root = shutil.copytree(unpacked(package), Path(scratch, "repository"))
            for edit in listed:
                before, original = _reported(edit, root), (root / edit.path).read_text(encoding="utf-8")
                (root / edit.path).write_text(_apply(edit, original), encoding="utf-8")
                after = _reported(edit, root)
                (root / edit.path).write_text(original, encoding="utf-8")
                if after and (before is None or RANK[after.level] > RANK[before.level]):
                    click.echo(f"{package}, {edit.kind}: {after.path}:{after.line}: {after.level}: {after.message}")
                else:
                    missed += 1
                    click.echo(f"{package}, {edit.kind}: MISSED" + ", as it was reported before too" * bool(after))
    sys.exit(bool(missed))
