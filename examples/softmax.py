"""A softmax over a whole vocabulary, on too few warps to hold a row."""

import torch
import triton
import triton.language as tl

VOCABULARY = 32768


@triton.jit
def softmax_kernel(logits_ptr, out_ptr, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    logits = tl.load(logits_ptr + at)
    weights = tl.exp(logits - tl.max(logits))
    tl.store(out_ptr + at, weights / tl.sum(weights))


def softmax(logits):
    out = torch.empty_like(logits, dtype=torch.float32)
    softmax_kernel[(len(logits),)](logits.float(), out, WIDTH=VOCABULARY)
    return out
