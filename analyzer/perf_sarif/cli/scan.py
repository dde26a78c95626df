"""`perf-sarif scan`."""

import shlex
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from perf_sarif.cli.progress import progress_display
from perf_sarif.cli.settings import read_settings, shared_options
from perf_sarif.errors import ScanError, UsageError, unknown_name
from perf_sarif.files import write_atomically
from perf_sarif.model.findings import Level
from perf_sarif.model.scan import Scan
from perf_sarif.reports import EXTENSIONS, FORMATS
from perf_sarif.reports.text import render_text
from perf_sarif.rules import RULES
from perf_sarif.triage.levels import WarningFlags


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@shared_options
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Also write a report; the extension picks the format: {', '.join(EXTENSIONS)}.",
)
@click.option("--format", "format_name", type=click.Choice(list(FORMATS)), default="text", help="For standard output.")
@click.option("--min-level", type=click.Choice(["note", "warning", "error"]), help="The least level to report.")
@click.option(
    "-W", "warnings", multiple=True, metavar="FLAG", help="-Werror, -Werror=RULE, -Wno-RULE, -Wno-perf-warnings."
)
@click.option("--record", multiple=True, metavar="CMD", help="Run CMD on a pretend GPU, and compile its launches.")
@click.option("--launches", multiple=True, type=click.Path(exists=True, dir_okay=False), help="Use stored launches.")
@click.option("--no-record", is_flag=True, help="Run no command from the config.")
@click.option("--all-configs", is_flag=True, default=None, help="Compile every autotune config.")
@click.option("-j", "--jobs", type=click.IntRange(min=1), help="Compilers to run at once. [default: the cores]")
@click.option(
    "--timeout", type=click.FloatRange(0, 86400, min_open=True), metavar="S", help="Per variant. [default: 120]"
)
@click.option("--cache-dir", type=click.Path(file_okay=False), help="Where compiles are kept.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@click.option("--allow-empty", is_flag=True, help="Succeed even if no kernel was analysed.")
def scan(
    outputs: tuple[Path, ...],
    format_name: str,
    warnings: tuple[str, ...],
    record: tuple[str, ...],
    no_record: bool,
    no_cache: bool,
    allow_empty: bool,
    **given: Any,
) -> int:
    """Compile the kernels under PATHS (default: .) and report what is slow."""
    from perf_sarif.scan import run_scan

    for path in outputs:
        if path.suffix.lower() not in EXTENSIONS:
            raise UsageError(f"-o {path}: {unknown_name('extension', path.suffix, EXTENSIONS)}")
    flags = WarningFlags.parse(warnings)
    settings = read_settings(**(given | {"cache_dir": ""} if no_cache else given))
    commands = [(Path.cwd(), _words(command)) for command in record]
    if settings.config_file and not record and not no_record:
        commands = [(settings.config_file.parent, _words(command)) for command in settings.config.record]
    with progress_display() as progress:
        result = run_scan(settings.root, settings.paths, settings.config, flags, progress, commands)
    _report(result, settings.config.min_level, format_name, outputs)
    if any(finding.level == "error" for finding in result.shown("error")):
        return 1
    if not allow_empty and not any(kernel.status == "analyzed" for kernel in result.kernels):
        what = "no kernel was analysed" if result.kernels else "no kernel was found"
        raise ScanError(f"{what}. If that is expected, pass --allow-empty.")
    return 0


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"the command to record, {command!r}, can't be split into words: {error}.") from error
    if not words:
        raise UsageError("the command to record is empty.")
    return words


def _report(result: Scan, min_level: Level, format_name: str, outputs: tuple[Path, ...]) -> None:
    rules = {rule.id: rule.info() for rule in RULES.values()}
    for path in outputs:
        try:
            write_atomically(path, FORMATS[EXTENSIONS[path.suffix.lower()]](result, min_level, rules).encode())
        except OSError as error:
            raise ScanError(f"can't write {path}: {error.strerror}.") from error
    if format_name == "text":
        Console(soft_wrap=True).print(render_text(result, min_level), end="")
    else:
        click.echo(FORMATS[format_name](result, min_level, rules).encode(), nl=False)
