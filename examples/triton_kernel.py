"""A Triton kernel by source line: `proton-py -k triton -m pcsampling examples/triton_kernel.py`. It needs a GPU."""

import torch
import triton
import triton.language as tl

import proton_py as proton


def describe(grid, kernel, arguments):
    rows, columns = arguments["source"].shape
    return {"name": f"softmax_{rows}x{columns}", "bytes": 2 * arguments["source"].nbytes, "flops32": 5 * rows * columns}


@triton.jit(launch_metadata=describe)
def softmax(source, target, columns: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, columns)
    row = tl.load(source + offsets)
    powers = tl.exp(row - tl.max(row))
    tl.store(target + offsets, powers / tl.sum(powers))


for name, rows in (("short", 2048), ("long", 32768)):
    scores = torch.randn(rows, 4096, device="cuda")
    weights = torch.empty_like(scores)
    with proton.scope(name):
        for _ in range(20):
            softmax[(rows,)](scores, weights, 4096)
