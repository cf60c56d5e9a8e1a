"""A Triton kernel against PyTorch's, and a search for its launch parameters. It needs a GPU.

proton-py bench examples/triton_softmax.py
proton-py tune examples/triton_softmax.py --size 67108864
"""

import torch
import triton
import triton.language as tl

from proton_py import bench

COLUMNS = 2048


@triton.jit
def softmax_kernel(source, target, rows, COLUMNS: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    places = row * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    x = tl.load(source + places, mask=row < rows, other=0.0)
    powers = tl.exp(x - tl.max(x, axis=1)[:, None])
    tl.store(target + places, powers / tl.sum(powers, axis=1)[:, None], mask=row < rows)


def on_the_gpu(values):
    return torch.from_numpy(values[: len(values) // COLUMNS * COLUMNS]).view(-1, COLUMNS).cuda()


@bench.tunable(
    {"rows_per_program": [1, 2, 4], "num_warps": [2, 4, 8, 16]},
    restrictions=["num_warps >= 2 * rows_per_program"],
    default={"rows_per_program": 1, "num_warps": 4},
    types=["float"],
    inputs=on_the_gpu,
    reference=lambda x: torch.softmax(x, 1),
)
def softmax(x, rows_per_program=1, num_warps=4):
    y, grid = torch.empty_like(x), (triton.cdiv(len(x), rows_per_program),)
    softmax_kernel[grid](x, y, len(x), COLUMNS, rows_per_program, num_warps=num_warps)
    return y


def unfused(x):
    powers = torch.exp(x - x.amax(1, keepdim=True))
    return powers / powers.sum(1, keepdim=True)


@bench.benchmark(axes={"rows": [1024, 16384]}, stopping_criterion="entropy")
def softmaxes(rows):
    x = torch.randn(rows, COLUMNS, device="cuda")
    solutions = {"triton": lambda: softmax(x), "torch": lambda: torch.softmax(x, 1), "unfused": lambda: unfused(x)}
    return bench.Problem(solutions, bytes=2 * x.nbytes)
