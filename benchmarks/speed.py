"""Times cold, warm and edited scans side by side with Triton alone."""

import random
import re
import shutil
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import measure
from benchmarks.coverage import RUNS, describe
from benchmarks.packages import FOLDER, LARGE_PINS, PINS, unpacked
from benchmarks.variants import Variants, plain_seconds, variants_of
from perf_sarif.model.scan import Kernel, Scan

_WORK = FOLDER / "speed"
_SAMPLED_CONFIGS = 150
_COMPARED_CONFIGS = 400
# A helper in each package, to edit.
_HELPERS = {
    "liger-kernel": ("liger_kernel/ops/swiglu.py", "def silu(x):\n"),
    "fla-core": ("fla/ops/utils/softplus.py", "def softplus_nv(x):\n"),
}


@click.command()
@click.option("--package", "packages", multiple=True, type=click.Choice([*PINS, *LARGE_PINS]))
@click.option("--seed", default=1)
@click.option("--files", type=int, help="Scan a seeded sample of so many files with kernels.")
@click.option("--all-configs", is_flag=True, help="Also see what compiling every config adds, on some files.")
def speed(packages: tuple[str, ...], seed: int, files: int | None, all_configs: bool) -> None:
    """Print the ratios for sm_90. Needs an idle machine, and hours for all packages."""
    for package in packages or [*PINS, *LARGE_PINS]:
        click.echo(f"\n{package}")
        for line in _measured(package, random.Random(seed), files, all_configs):
            click.echo(f"  {line}")


def _measured(package: str, chance: random.Random, files: int | None, all_configs: bool) -> Iterator[str]:
    shutil.rmtree(_WORK / package, ignore_errors=True)
    root = shutil.copytree(unpacked(package), _WORK / package / "checkout")
    paths = sampled_files(root, files, chance) if files else []
    result, cold = _scan(root, "cold", *paths)
    count = result.stats.variants
    yield f"cold: {cold}, {cold.main_bytes / 1e9:.2f} GB in the main process"
    yield f"{count} variants, at {cold.seconds / count:.2f} s and {cold.cpu_seconds / count:.2f} s of CPU each"
    yield next(describe(result))
    again, warm = _scan(root, "warm", *paths)
    is_same = (again.kernels, again.findings) == (result.kernels, result.findings)
    yield f"nothing changed: {warm.seconds:.2f} s, {warm.seconds / cold.seconds:.3f} of cold; same result: {is_same}"
    if package in PINS:
        yield from _against_triton(variants_of(result, root, _cache(root)), cold, chance)
        if all_configs:
            yield _against_all_configs(root, result, chance)
        if not paths:
            yield from _after_edits(root, *_HELPERS[package])


def sampled_files(root: Path, count: int, chance: random.Random) -> list[str]:
    with_kernels = (path for path in sorted(root.rglob("*.py")) if b"@triton.jit" in path.read_bytes())
    return chance.sample([path.relative_to(root).as_posix() for path in with_kernels], count)


def _cache(root: Path) -> Path:
    return root.parent / "cache"


def _scan(root: Path, name: str, *arguments: str) -> tuple[Scan, measure.Cost]:
    output = RUNS / "speed" / root.parent.name / f"{name}.json"
    reports = ("-o", output, "-o", output.with_suffix(".sarif"))
    cost = measure.perf_sarif("scan", *arguments, "--arch", "sm_90", "--cache-dir", _cache(root), *reports, cwd=root)
    return measure.load(output), cost


def _against_triton(variants: Variants, cold: measure.Cost, chance: random.Random) -> Iterator[str]:
    loop = sum(plain_seconds(variants.compiled))
    yield f"plain loop over {len(variants.compiled)} variants: {loop:.0f} s; cold is {cold.seconds / loop:.2f} of it"
    total = len(variants.all_configs)
    if total > 2 * len(variants.compiled):
        sample = plain_seconds(chance.sample(variants.all_configs, _SAMPLED_CONFIGS))
        loop, error = total * statistics.mean(sample), total * statistics.stdev(sample) / len(sample) ** 0.5
        yield (
            f"plain loop over all {total} configs, from a sample of {len(sample)}: {loop:.0f} ± {error:.0f} s; "
            f"cold is {cold.seconds / loop:.3f} of it"
        )


def _against_all_configs(root: Path, result: Scan, chance: random.Random) -> str:
    """Draw files that have configs left out, until the sample is full."""
    left_out: Counter[str] = Counter()
    for kernel in result.kernels:
        (outcome,) = kernel.outcomes
        compiled = {variant.launch for variant in outcome.variants}
        left_out[kernel.path] += sum(outcome.launches[each].configs for each in compiled) - len(outcome.variants)
    paths: list[str] = []
    for path in chance.sample(sorted(+left_out), len(+left_out)):
        if sum(left_out[each] for each in [*paths, path]) <= _COMPARED_CONFIGS:
            paths.append(path)
    few, every = _scan(root, "sample", *paths)[0], _scan(root, "all-configs", *paths, "--all-configs")[0]
    ours, theirs = ({(each.rule, each.path, each.line) for each in scan.blamed("warning")} for scan in (few, every))
    return (
        f"--all-configs on {len(paths)} files: {every.stats.variants} variants, not {few.stats.variants}; "
        f"{len(ours & theirs)} warnings in both, and these in one: {sorted(ours ^ theirs)}"
    )


def _after_edits(root: Path, helper_file: str, helper_head: str) -> Iterator[str]:
    root = root.rename(root.with_name("moved"))
    moved, cost = _scan(root, "moved")
    yield f"checkout moved: {moved.stats.compiled} compiled, {cost.seconds:.1f} s"
    for path in root.rglob("*.py"):
        path.write_bytes(re.sub(rb"(?m)^( *)@triton\.jit", rb"\1# A comment.\n\g<0>", path.read_bytes()))
    before, cost = _scan(root, "commented")
    yield f"a comment above every kernel: {before.stats.compiled} compiled, {cost.seconds:.1f} s"
    helper = root / helper_file
    helper.write_text(helper.read_text("utf-8").replace(helper_head, f"{helper_head}    x = x + 1.0\n"), "utf-8")
    after, cost = _scan(root, "edited")
    users = [new for old, new in zip(before.kernels, after.kernels, strict=True) if _code(old) != _code(new)]
    yield (
        f"a helper edited: {after.stats.compiled} compiled, {cost.seconds:.1f} s; its users have "
        f"{sum(len(each.outcomes[0].variants) for each in users)} variants: {', '.join(each.name for each in users)}"
    )


def _code(kernel: Kernel) -> list[tuple[str, ...]]:
    return [launch.digests for launch in kernel.outcomes[0].launches]
