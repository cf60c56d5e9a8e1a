"""Times a callable alone or over axes, searches its parameters, and reads and writes NVBench's results.

Its modules are imported on first use, because every job that records imports this one.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_MODULES = ("results", "inputs", "timing", "problems", "running", "tuning", "search", "replaying")

if not TYPE_CHECKING:  # a checker would take every misspelt name for one of these

    def __getattr__(name: str) -> Any:
        for module in _MODULES if name in __all__ else ():
            if name in (found := vars(importlib.import_module(f"{__name__}.{module}"))):
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
