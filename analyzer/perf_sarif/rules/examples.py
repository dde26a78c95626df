"""The two programs that most rules' examples vary."""


def matmul(launch: str, step: str = "acc = tl.dot(a, b, acc)", dtype: str = "float16") -> str:
    return f"""
@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(a_ptr + m[:, None] * K + k[None, :])
        b = tl.load(b_ptr + k[:, None] * N + n[None, :])
        {step}
    tl.store(c_ptr + m[:, None] * N + n[None, :], acc)


a, b, c = (torch.empty(4096, 4096, dtype=torch.{dtype}, device="cuda") for _ in range(3))
matmul[(16, 16)](a, b, c, 4096, 4096, {launch})
"""


def elementwise(
    body: str, parameter: str = "n", argument: str = "4096", dtype: str = "float16", block: int = 1024
) -> str:
    return f"""
@triton.jit
def kernel(x_ptr, y_ptr, {parameter}, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    {body}


x, y = (torch.empty(1 << 20, dtype=torch.{dtype}, device="cuda") for _ in range(2))
kernel[(32,)](x, y, {argument}, BLOCK={block}, num_warps=4)
"""
