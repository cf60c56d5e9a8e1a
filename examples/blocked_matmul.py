"""From a hot function to a faster one, on a CPU. docs/bench.md goes through it.

proton-py -b cpu examples/blocked_matmul.py   where does the time go?
proton-py bench examples/blocked_matmul.py    how fast is that part alone?
proton-py tune examples/blocked_matmul.py     which tiles are best?
"""

import json
import os

import numpy as np

import proton_py as proton
from proton_py import bench

# What the program uses: its own tiles, or the best in what `proton-py tune --json` printed.
TILES = json.loads(os.environ["TUNED"])["best"] if "TUNED" in os.environ else {"rows": 16, "columns": 16, "depth": 16}
SIDES = [16, 32, 64, 128]


def squares(values):
    """Two square matrices, made of the random values that `--size` asks for."""
    n = int((len(values) / 2) ** 0.5)
    return tuple(values[: 2 * n * n].reshape(2, n, n))


@bench.tunable(
    {"rows": SIDES, "columns": SIDES, "depth": SIDES},
    restrictions=["4 * (rows * depth + depth * columns + rows * columns) <= 96 * 1024"],  # the tiles must stay cached
    default=TILES,
    types=["float"],
    size=2 * 4 * 128 * 128,
    inputs=squares,
    reference=np.matmul,
    atol=1e-3,
    backend="cpu",
)
def blocked_matmul(a, b, rows, columns, depth):
    c = np.zeros((len(a), b.shape[1]), a.dtype)
    for i in range(0, len(a), rows):
        for j in range(0, b.shape[1], columns):
            for k in range(0, len(b), depth):
                c[i : i + rows, j : j + columns] += a[i : i + rows, k : k + depth] @ b[k : k + depth, j : j + columns]
    return c


@bench.benchmark(axes={"n": [64, 128]}, target_samples=50, batch=False, backend="cpu")
def matmul(n):
    a, b = squares(*bench.random_inputs(2 * 4 * n * n, "float", seed=0))
    return bench.Problem(lambda: blocked_matmul(a, b, **TILES), flops=2 * n**3, bytes=3 * a.nbytes)


def main():
    x, weights = squares(*bench.random_inputs(2 * 4 * 128 * 128, "float", seed=0))
    for _ in range(20):
        with proton.scope("layer"):
            with proton.scope("matmul", {"flops": 2 * 128**3}):
                x = blocked_matmul(x, weights, **TILES)
            with proton.scope("tanh"):
                x = np.tanh(x)


if __name__ == "__main__":
    main()
