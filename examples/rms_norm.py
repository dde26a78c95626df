"""A norm whose stride was annotated to avoid an overflow, which hides that it is 1."""

import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x_ptr, y_ptr, row_stride: tl.int64, column_stride: tl.int64, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * row_stride + columns * column_stride, mask=columns < width).to(tl.float32)
    y = x * tl.rsqrt(tl.sum(x * x) / width + 1e-6)
    tl.store(y_ptr + row * width + columns, y, mask=columns < width)


def rms_norm(x):
    rows, hidden_size = x.shape
    y = torch.empty_like(x)
    rms_norm_kernel[(rows,)](x, y, *x.stride(), hidden_size, BLOCK=triton.next_power_of_2(hidden_size), num_warps=8)
    return y
