import click

from benchmarks.coverage import diff, sample, scan
from benchmarks.edits import edits
from benchmarks.recorded import recorded
from benchmarks.regressions import regressions

click.Group(commands=[scan, diff, sample, edits, regressions, recorded])(prog_name="python -m benchmarks")
