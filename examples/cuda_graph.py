"""Replayed kernels keep the scopes of their capture: `proton-py examples/cuda_graph.py`. It needs a GPU."""

import torch

import proton_py as proton

WIDTH = 2048
layers = [torch.nn.Linear(WIDTH, WIDTH, device="cuda", dtype=torch.bfloat16) for _ in range(3)]
tokens = torch.randn(64, WIDTH, device="cuda", dtype=torch.bfloat16)


@torch.no_grad()
def model(x):
    for index, layer in enumerate(layers):
        with proton.scope(f"layer{index}", {"flops16": 2 * len(x) * WIDTH**2}):
            x = layer(x).relu()
    return x


with proton.scope("warm-up"):
    model(tokens)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    output = model(tokens)
for _ in range(100):
    with proton.scope("decode"):
        graph.replay()
with proton.scope("read"):
    print(output.sum().item())
