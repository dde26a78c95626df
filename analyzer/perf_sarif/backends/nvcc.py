"""Runs nvcc once on a file's device code."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from perf_sarif.backends import ptxas
from perf_sarif.backends.arguments import with_plain_paths
from perf_sarif.backends.binaries import demangle, disassemble
from perf_sarif.backends.cuts import without_faults
from perf_sarif.backends.nvcc_steps import SOURCE, Steps, ask_for_steps
from perf_sarif.backends.scratch import Failed, Scratch
from perf_sarif.backends.translation_unit import Attempt, Refusal, TranslationUnit, as_attempt, own_part
from perf_sarif.engine.toolchains import Tool
from perf_sarif.evidence.compile_errors import missing_header
from perf_sarif.evidence.machine.outputs import Built
from perf_sarif.targets import Target

_REPORTING = ("-lineinfo", "-Xptxas=-v", "-Wno-deprecated-gpu-targets", "-Xcompiler=-w", "-Xcudafe=--error_limit=2000")
# Kernels often get the toolkit's number types only through one of these libraries' headers.
_BRINGS_NUMBER_TYPES = re.compile(r"cu(?:blas|dnn|fft|solver|sparse)|nccl|torch/|ATen/|c10/")
_NUMBER_TYPES = "".join(f"#include <{name}.h>\n" for name in ("stdint", "cuComplex", "cuda_fp16", "cuda_bf16"))
# A file's trees take 50 times its text, so a dozen larger files that wait to be disassembled together take gigabytes.
_LARGE_CODE = 300_000


def nvcc_architecture(target: Target, listed: Sequence[str]) -> str:
    """Take the target with the architecture's own features, such as sm_90a, unless the build lists only another."""
    number = target.name.removeprefix("sm_")
    if spellings := [spelling for spelling in listed if spelling.rstrip("af") == number]:
        return "sm_" + min(spellings, key=lambda spelling: (-len(spelling), spelling))
    return f"sm_{number}a" if int(number) >= 90 else f"sm_{number}"


def attempt(unit: TranslationUnit, nvcc: Tool, scratch: Scratch) -> Attempt | Failed:
    if isinstance(ended := as_attempt(compile(unit, nvcc, scratch), scratch), Failed):
        return ended
    return replace(ended, refusals=tuple(_refusals(ended.built.log if ended.built else ended.log, scratch)))


def compile(unit: TranslationUnit, nvcc: Tool, scratch: Scratch) -> Built | Failed:
    cubin = scratch.folder / "device.cubin"
    outputs = ("-cubin", "-o", str(cubin), "--keep", "--keep-dir", str(scratch.folder))
    flags = ("-x", "cu", f"-arch={unit.architecture}", *with_plain_paths(unit.flags), *_REPORTING, *outputs)
    if isinstance(steps := ask_for_steps(nvcc, flags, scratch), Failed):
        return steps
    has_failed, log, preprocessed = _run(steps, unit, scratch)
    if has_failed and ptxas.CALLS_ANOTHER_FILE in log and "-rdc=true" not in unit.flags:
        return compile(replace(unit, flags=(*unit.flags, "-rdc=true")), nvcc, scratch)
    if has_failed and ptxas.SHARED_OVERFLOW not in log:
        return Failed(log)
    ptx, own_code = scratch.read("*.ptx"), own_part(preprocessed)
    return Built(
        ptx,
        log,
        sass=disassemble(cubin, ptx, log, scratch, may_wait=len(own_code) < _LARGE_CODE),
        debug_settings=_debug_settings(unit.flags),
        names=demangle(re.findall(r"Function properties for (\S+)", log), scratch),
        preprocessed=own_code,
    )


def _run(steps: Steps, unit: TranslationUnit, scratch: Scratch) -> tuple[bool, str, str]:
    """Return whether a step failed, what they said, and the preprocessor's output before any cut."""
    scratch.reads.note([f"{steps.variables.get('_HERE_')}/nvcc.profile"])
    log = preprocessed = ""
    for command in steps.commands:
        is_preprocessor = "-E" in command and SOURCE in command
        if is_preprocessor:
            # nvcc's own -MD would run the preprocessor a second time.
            at, reporting = command.index(SOURCE), ("-MD", "-MF", str(scratch.reads.dependency_file), "-Wp,-v")
            command[at : at + 1] = [*reporting, *_empty_headers(unit.absent, scratch), *unit.main_file(scratch)]
        done = scratch.run(*command, variables=steps.variables)
        said = done.stdout + done.stderr
        log += scratch.portable(scratch.reads.without_search_report(said) if is_preprocessor else said)
        if done.returncode:
            if is_preprocessor and missing_header(said):
                scratch.run(*(word for word in command if word != "-MD"), "-M", "-MG", variables=steps.variables)
                scratch.reads.note_missing()
            return True, log, preprocessed
        if is_preprocessor:
            preprocessed = scratch.read("*.cpp1.ii")
            for file in scratch.folder.glob("*.cpp1.ii") if unit.faults else ():
                file.write_text(
                    without_faults(file.read_text("utf-8", "replace"), unit.faults, scratch.portable), "utf-8"
                )
    return False, log, preprocessed


def _empty_headers(names: Sequence[str], scratch: Scratch) -> list[str]:
    """Return the options under which these headers are found, with nothing of their own in them."""
    top = (scratch.folder / "absent").resolve()
    folder = top.joinpath(*["below"] * max((name.count("../") for name in names), default=0))
    for name in names:
        if (file := folder / name).resolve().is_relative_to(top):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(_NUMBER_TYPES if _BRINGS_NUMBER_TYPES.match(name) else "")
    return ["-idirafter", str(folder)] if names else []


def _refusals(log: str, scratch: Scratch) -> Iterator[Refusal]:
    for symbol, message in re.findall(r"(?m)^ptxas error +: Entry function '(\w+)' (.*)", log):
        yield Refusal(symbol, message, ptxas.SHARED_OVERFLOW in message)
    # For an instruction, ptxas gives only its line of PTX.
    errors = re.findall(r"(?m)^ptxas .*, line (\d+); error +: (.*)", log)
    lines = scratch.read("*.ptx").split("\n") if errors else []
    for line, message in errors:
        before = (re.search(r"\.entry (\w+)", lines[at]) for at in reversed(range(min(int(line), len(lines)))))
        if entry := next(filter(None, before), None):
            yield Refusal(entry[1], message, is_too_large=False)


def _debug_settings(flags: Sequence[str]) -> tuple[str, ...]:
    joined = " ".join([os.environ.get("NVCC_PREPEND_FLAGS", ""), *flags, os.environ.get("NVCC_APPEND_FLAGS", "")])
    is_optimised = re.search(r"-dopt[= ]on", joined)
    debugging = [] if is_optimised else re.findall(r"(?<!\S)(?:-G|--device-debug)(?!\S)", joined)
    return (*debugging, *re.findall(r"(?:-Xptxas|--ptxas-options)[= ]\S*-O0", joined))
