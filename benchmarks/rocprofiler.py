"""Host cost of a recorded launch on the simulated rocprofiler-sdk, beside that on the simulated CUPTI.

Usage: python benchmarks/rocprofiler.py [LAUNCHES]

Each figure is process CPU time (all threads, `finalize` included), less that of the same loop with no profiler, and
the best of several rounds that alternate the two backends. It includes the simulators' making of records, and none
of the vendors' real cost. The exit status is 1 if a ratio is above 1.5.
"""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import proton_py
from sim import SIMULATORS

ROUNDS, REPEATS, LIMIT = 6, 3, 1.5


def from_native_code(sim, launches):
    with proton_py.scope("step"):
        sim.launch("k", 1, launches)
    return launches


def each_in_a_scope(sim, launches):
    for _ in range(launches // 5):
        with proton_py.scope("step"):
            sim.launch("k", 1)
    return launches // 5


def in_graphs(sim, launches):
    with sim.Graph() as graph, proton_py.scope("layer"):
        sim.launch("k", 1, 100)
    for _ in range(launches // 100):
        graph.replay()
    return launches // 100 * 100


CASES = {"from native code": from_native_code, "from Python, in a scope": each_in_a_scope, "in a graph": in_graphs}


def once(sim, case, is_recorded, launches):
    began = time.process_time_ns()
    if is_recorded:
        proton_py.start("p", backend=sim.BACKEND)
    made = case(sim, launches)
    sim.synchronize()
    proton_py.finalize()
    spent = time.process_time_ns() - began
    if is_recorded and (counted := proton_py.load("p.hatchet").root.total("count")) != made:
        sys.exit(f"{sim.BACKEND} counted {counted} of {made} launches")
    return spent / made


def measure(backend, is_recorded, launches):
    """Prints the nanoseconds for one launch in each case."""
    sim = importlib.import_module(SIMULATORS[backend])
    for case in CASES.values():
        print(min(once(sim, case, is_recorded, launches) for _ in range(REPEATS)))


def in_new_process(backend, is_recorded, launches):
    variables = os.environ | importlib.import_module(SIMULATORS[backend]).environment()
    command = [sys.executable, os.path.abspath(__file__), str(launches), backend, "on" if is_recorded else "off"]
    with tempfile.TemporaryDirectory() as folder:
        return list(map(float, subprocess.check_output(command, cwd=folder, env=variables).split()))


def main(launches):
    runs = [(backend, is_recorded) for backend in ("cupti", "rocprofiler") for is_recorded in (False, True)]
    rounds = [{run: in_new_process(*run, launches) for run in runs} for _ in range(ROUNDS)]
    print(f"{'ns for each launch':26}{'cupti':>8}{'rocprofiler':>13}{'ratio':>7}")
    ratios = []
    for index, name in enumerate(CASES):
        best = {run: min(found[run][index] for found in rounds) for run in runs}
        nvidia, amd = (best[backend, True] - best[backend, False] for backend in ("cupti", "rocprofiler"))
        ratios.append(amd / nvidia)
        print(f"{name:26}{nvidia:8.0f}{amd:13.0f}{amd / nvidia:7.2f}")
    return int(max(ratios) > LIMIT)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500_000
    sys.exit(measure(sys.argv[2], sys.argv[3] == "on", count) if sys.argv[2:] else main(count))
