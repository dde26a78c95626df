"""Counts the warnings that get a checked fix, and what looking for them costs."""

import shutil
from collections import Counter

import click

from benchmarks import measure
from benchmarks.coverage import RUNS
from benchmarks.packages import PINS, unpacked


@click.command()
@click.option("--package", "packages", multiple=True, type=click.Choice(list(PINS)), default=list(PINS))
@click.option("--arch", "architecture", default="sm_90")
@click.option("--warm", is_flag=True, help="Keep the cache of earlier runs. The plain scan's cost then means nothing.")
def fixes(packages: tuple[str, ...], architecture: str, warm: bool) -> None:
    """Print the share of warnings with a checked fix, and the cost of --suggest after a plain scan."""
    if not warm:
        shutil.rmtree(measure.CACHE, ignore_errors=True)
    for package in packages:
        root, output = unpacked(package), RUNS / f"fixes/{package}-{architecture}.json"
        plain = measure.perf_sarif("scan", "--arch", architecture, "--cache-dir", measure.CACHE, cwd=root)
        options = ("--arch", architecture, "--cache-dir", measure.CACHE, "--suggest", "-o", output)
        extra = measure.perf_sarif("scan", *options, cwd=root)
        warnings = [each for each in measure.load(output).findings if each.level == "warning"]
        fixed = [each for each in warnings if each.checked_fix]
        safe = sum(not each.checked_fix.condition for each in fixed if each.checked_fix)
        click.echo(f"\n{package} on {architecture}: {len(fixed)} of {len(warnings)} warnings have a fix, {safe} safe")
        click.echo(f"  plain scan: {plain}\n  then with --suggest: {extra}")
        by_rule = Counter(each.rule for each in fixed)
        for rule, total in sorted(Counter(each.rule for each in warnings).items()):
            click.echo(f"  {rule:<24}{by_rule[rule]:>4} of {total}")
