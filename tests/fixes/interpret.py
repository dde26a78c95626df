"""Runs a case's first program in Triton's interpreter, and saves its tensors: python interpret.py CASE OUTPUT."""

import os
import runpy
import sys
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"

import torch
from triton.runtime.interpreter import InterpretedFunction

case, output = map(Path, sys.argv[1:])
run = InterpretedFunction.run


def run_first_program(self, *arguments, grid, **keywords):
    tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
    before = [each.clone() for each in tensors]
    run(self, *arguments, grid=(1,), **keywords)
    written = [(new != old) & ~new.isnan() for new, old in zip(tensors, before, strict=True)]
    torch.save({at: (tensors[at], mask) for at, mask in enumerate(written) if mask.any()}, output)


InterpretedFunction.run = run_first_program
torch.manual_seed(0)
torch.use_deterministic_algorithms(True)  # torch.empty then fills with NaN, which shows what was written
on_cpu = output.with_suffix(".py")
on_cpu.write_text(case.read_text().replace('"cuda"', '"cpu"').replace("bfloat16", "float16"))
runpy.run_path(str(on_cpu), run_name="__main__")
