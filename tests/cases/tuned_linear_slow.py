import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"TM": tm, "TN": tn, "TK": 64}, num_warps=4, num_stages=3)
    for tm in (16, 32)
    for tn in (64, 128)
]


@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})
@triton.autotune(configs=CONFIGS, key=["cols", "depth"])
@triton.jit
def tuned_linear(x, w, bias, y, rows, cols, depth, x_row, w_row,
                 TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr, HAS_BIAS: tl.constexpr):
    r = tl.program_id(0) * TM + tl.arange(0, TM)
    c = tl.program_id(1) * TN + tl.arange(0, TN)
    total = tl.zeros((TM, TN), tl.float32)
    for base in range(0, depth, TK):
        k = base + tl.arange(0, TK)
        a = tl.load(x + r[:, None] * x_row + k[None, :], mask=r[:, None] < rows, other=0.0)
        b = tl.load(w + k[:, None] * w_row + c[None, :])
        total = tl.dot(a, b, total)
    if HAS_BIAS:
        total += tl.load(bias + c)[None, :]
    tl.store(y + r[:, None] * cols + c[None, :], total.to(y.dtype.element_ty), mask=r[:, None] < rows)


def linear(x, w, bias=None):
    (rows, depth), cols = x.shape, w.shape[1]
    y = x.new_empty(rows, cols)
    grid = lambda meta: (triton.cdiv(rows, meta["TM"]), cols // meta["TN"])  # noqa: E731
    tuned_linear[grid](x, w, bias, y, rows, cols, depth, x.stride(0), w.stride(0))
    return y


if __name__ == "__main__":
    linear(torch.randn(4096, 2048, device="cuda", dtype=torch.bfloat16),
           torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16))
