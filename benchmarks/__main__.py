import click

from benchmarks.coverage import diff, sample, scan
from benchmarks.edits import edits
from benchmarks.recorded import recorded

click.Group(commands=[scan, diff, sample, edits, recorded])(prog_name="python -m benchmarks")
