"""The options and the ending that `scan` and `report` share: reports out, and an exit code."""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace
from rich.console import Console

from perf_sarif.cli.settings import options
from perf_sarif.cli.stored import read_baseline
from perf_sarif.compare.kept import with_kept
from perf_sarif.compare.unjudged import unjudged
from perf_sarif.errors import ScanError, UsageError, unknown_name
from perf_sarif.files import check_output, write_output
from perf_sarif.model.scan import Scan
from perf_sarif.reports import EXTENSIONS, FORMATS, render
from perf_sarif.reports.text import render_text
from perf_sarif.rules import RULES


def _check_outputs(context: click.Context, option: click.Parameter, paths: Sequence[Path]) -> Sequence[Path]:
    for path in paths:
        if path.suffix.lower() not in EXTENSIONS:
            raise UsageError(f"-o {path}: {unknown_name('extension', path.suffix, EXTENSIONS)}")
        try:
            check_output(path)
        except OSError as error:
            raise ScanError(_refusal(path, error)) from error
    return paths


def _refusal(path: Path, error: OSError) -> str:
    return f"can't write {path}: {error.strerror}."


output_options = options(
    click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        type=click.Path(dir_okay=False, readable=False, path_type=Path),
        callback=_check_outputs,
        help=f"Also write a report; the extension picks the format: {', '.join(EXTENSIONS)}.",
    ),
    click.option(
        "--format", "format_name", type=click.Choice(list(FORMATS)), default="text", help="For standard output."
    ),
    click.option("--min-level", type=click.Choice(["note", "warning", "error"]), help="The least level to report."),
    click.option(
        "-W", "warnings", multiple=True, metavar="FLAG", help="-Werror, -Werror=RULE, -Wno-RULE, -Wno-perf-warnings."
    ),
    click.option(
        "--baseline",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="SCAN.json",
        help="Compare with a stored scan.",
    ),
    click.option(
        "--previous",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        callback=lambda context, option, path: path and read_baseline(path, "--previous"),
        metavar="SCAN.json",
        help="Keep this stored scan's findings in the SARIF where a kernel can't be analysed now.",
    ),
    click.option("--allow-empty", is_flag=True, help="Succeed even if no kernel was analysed."),
)


def with_alerts_kept(result: Scan, previous: Scan | None, root: Path) -> Scan:
    if previous:
        result = replace(result, unjudged=(*result.unjudged, *unjudged(result, previous, is_base=False)))
    return with_kept(result, root)


def finish(result: Scan, format_name: str | None, outputs: Sequence[Path], allow_empty: bool) -> int:
    is_partial = result.left_out is not None
    may_be_empty = allow_empty or result.shard is not None or is_partial
    has_analysed = any(kernel.status == "analyzed" for kernel in result.kernels)
    has_tried = not all(kernel.is_only_listed for kernel in result.kernels)
    result = replace(result, is_successful=has_analysed or is_partial or (may_be_empty and not has_tried))
    rules = {rule.id: rule.info() for rule in RULES.values()}
    refusals = []  # one lost report must not cost the others, or the findings on the screen
    for path in outputs:
        try:
            write_output(path, render(EXTENSIONS[path.suffix.lower()], result, rules))
        except OSError as error:
            refusals.append(_refusal(path, error))
    if format_name == "text":
        Console(soft_wrap=True).print(render_text(result, result.min_level), end="")
    elif format_name:
        click.echo(render(format_name, result, rules), nl=False)
    if refusals:
        raise ScanError(" ".join(refusals))
    if result.blamed("error"):
        return 1
    if not (may_be_empty or has_analysed):
        what = "no kernel was analysed" if result.kernels else "no kernel was found"
        raise ScanError(f"{what}. If that is expected, pass --allow-empty.")
    return 0
