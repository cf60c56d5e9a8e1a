"""Times a callable alone or over axes, searches its parameters, and reads and writes NVBench's results."""

from .inputs import TYPE_CONFIGS, TypeInfo, random_inputs
from .problems import Problem, benchmark
from .replaying import replay
from .results import (
    BenchmarkResult,
    BenchmarkResultDevice,
    BenchmarkResultSummary,
    SubBenchmarkResult,
    SubBenchmarkState,
)
from .running import measure, run
from .search import TuneResult
from .timing import Kernel, Timing
from .tuning import Tunable, tunable, tune

__all__ = [
    "TYPE_CONFIGS",
    "BenchmarkResult",
    "BenchmarkResultDevice",
    "BenchmarkResultSummary",
    "Kernel",
    "Problem",
    "SubBenchmarkResult",
    "SubBenchmarkState",
    "Timing",
    "Tunable",
    "TuneResult",
    "TypeInfo",
    "benchmark",
    "measure",
    "random_inputs",
    "replay",
    "run",
    "tunable",
    "tune",
]
