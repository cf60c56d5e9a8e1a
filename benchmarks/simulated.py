"""What the benchmarks on the CUDA simulator share. It is built as for the tests, so `make test` must have run."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sim import cuda as gpu

__all__ = ["gpu", "in_child", "kernels_in", "profiler"]


def in_child(script, *arguments):
    """Runs `script --child ...` on the simulator in an empty folder, and returns the JSON of its last line."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, os.path.abspath(script), "--child", *arguments]
        printed = subprocess.check_output(command, cwd=folder, env=os.environ | gpu.environment(), text=True)
    return json.loads(printed.splitlines()[-1])


def profiler(name):
    if name != "triton":
        return importlib.import_module(name)
    # These two ask Triton's runtime for a real device. Leaving them out only makes Proton faster.
    importlib.import_module("triton.profiler.profile")._check_env = lambda backend: None
    importlib.import_module("triton.profiler.scope").set_metric_kernels = lambda: None
    return importlib.import_module("triton.profiler")


def kernels_in(path):
    def count(node):
        return node["metrics"].get("count", 0) + sum(map(count, node["children"]))

    return count(json.loads(Path(path).read_text())[0])
