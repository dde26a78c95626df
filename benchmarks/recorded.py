"""Records liger-kernel's own tests, and holds inference against what they really launch."""

import subprocess
import sys
from pathlib import Path

import click

from benchmarks import measure
from benchmarks.coverage import RUNS, describe
from benchmarks.packages import FOLDER, unpacked
from perf_sarif.model.findings import Finding
from perf_sarif.model.scan import Scan

# PyTorch goes in first and alone, since its CUDA build pins an older Triton.
_INSTALLS = (
    ("torch==2.13.0",),
    ("triton==3.9.0", "transformers==5.8.0", "datasets", "einops", "pytest", "pytest-asyncio", "pytest-rerunfailures"),
)


def _environment(source: Path) -> Path:
    folder = FOLDER / "liger-environment"
    python = folder / "bin/python"
    if not (folder / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in (*_INSTALLS, ("--no-deps", "--editable", str(source))):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "complete").touch()
    return python


def _on(kernels: set[tuple[str, str]], result: Scan) -> dict[tuple[str, str, int], Finding]:
    return {
        (each.rule, each.path, each.line): each
        for each in result.findings
        if any((each.path, name) in kernels for name in each.kernels)
    }


@click.command()
@click.option("--reuse", is_flag=True, help="Use the launches of the last run.")
def recorded(reuse: bool) -> None:
    """Print the share of kernels recorded, and how well inferred warnings agree with recorded ones."""
    source = unpacked("liger-kernel", source=True)
    common = ("--arch", "sm_90", "--python", _environment(source))
    launches = RUNS / "recorded/launches"
    if not reuse:
        command = ("env", "HF_HUB_OFFLINE=1", "pytest", "test/transformers")
        click.echo(f"recording: {measure.perf_sarif('record', *common, '-o', launches, '--', *command, cwd=source)}")
    exact, cost = measure.scan("src", *common, "--launches", launches, cwd=source, output=RUNS / "recorded/exact.json")
    inferred, _ = measure.scan("src", *common, cwd=source, output=RUNS / "recorded/inferred.json")
    kernels = {
        (each.path, each.name) for each in exact.kernels if each.launch == "recorded" and each.status == "analyzed"
    }
    click.echo(f"recorded and analysed: {len(kernels)} kernels; {exact.stats.variants} variants: {cost}")
    click.echo("\n".join(describe(exact)))
    truth, guessed = _on(kernels, exact), _on(kernels, inferred)
    for what, ours, theirs in (
        ("inferred warnings that hold", guessed, truth),
        ("recorded warnings found", truth, guessed),
    ):
        warnings = [key for key, finding in ours.items() if finding.level != "note"]
        as_warnings = sum(key in theirs and theirs[key].level != "note" for key in warnings)
        agreed = sum(key in theirs for key in warnings)
        click.echo(f"{what}: {agreed} of {len(warnings)}, {as_warnings} of them as warnings")
        for key in (key for key in warnings if key not in theirs):
            click.echo(f"  not {key[1]}:{key[2]}: {ours[key].message}")
