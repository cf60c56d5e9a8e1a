"""Counts and memory over long runs on the CUDA simulator. Growth is of the peak resident size, from before `start`."""

import json
import os
import resource
import sys
import time

from simulated import gpu, in_child, kernels_in

import proton_py as proton


def capture(layers, kernels):
    with gpu.Graph() as graph:
        for layer in range(layers):
            with proton.scope(f"layer{layer}", {"flops16": 1e9}):
                gpu.launch("k", 1000, kernels)
    return graph


def mixed():
    """50 million kernels, half of them from a graph"""
    graph = capture(100, 10)
    for step in range(25_000):
        with proton.scope("decode"):
            graph.replay()
        with proton.scope(f"eager{step % 10}"):
            gpu.launch("k", 1000, 1000)
    return 50_000_000


def replays():
    """5 million replays of a small graph, from two scopes in turn"""
    graph = capture(2, 1)
    for step in range(5_000_000):
        with proton.scope("odd" if step % 2 else "even"):
            graph.replay()
    return 10_000_000


def graphs():
    """500,000 graphs made, replayed and destroyed"""
    for _ in range(500_000):
        graph = capture(5, 2)
        graph.replay()
        graph.destroy()
    return 5_000_000


def numbered(steps):
    for step in range(steps):
        with proton.scope(f"step{step}"):
            for kernel in range(9):
                gpu.launch(f"k{kernel}", 1000)
    return 9 * steps


def large():
    """100,000 nodes, from a step number in a scope's name"""
    return numbered(10_000)


def overflowing():
    """Twice the node limit, likewise"""
    return numbered(200_000)


CASES = {case.__name__: case for case in (mixed, replays, graphs, large, overflowing)}


def child(name):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with proton.profile(name="p", backend="cupti") as run:
        launched = CASES[name]()
        ending = time.perf_counter()
    end = time.perf_counter() - ending
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    expected = ("overflowed_scopes", "overflowed_records") if CASES[name] is overflowing else ()
    lost = {cause: count for cause, count in run.result.losses.items() if count and cause not in expected}
    assert kernels_in("p.hatchet") == launched and not lost, lost
    print(json.dumps([len(run.result), growth, end, os.path.getsize("p.hatchet")]))


def main(names):
    for name in names or CASES:
        nodes, growth, end, size = in_child(__file__, name)
        print(
            f"{CASES[name].__doc__}: all counted in {nodes:,} nodes, {growth:.0f} MiB of growth, "
            f"{end:.2f} s to end, a file of {size / 1000:,.0f} kB"
        )


if __name__ == "__main__":
    child(sys.argv[2]) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
