"""Measures every solution of every problem, and collects the results as NVBench would write them."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import sys
import traceback
from array import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from proton_backends.device import Device

from ..errors import BackendError, ProtonError, UsageError
from ..formats import nvbench
from ..formats.nvbench import Json
from . import nvbench_method, summaries, tensilelite_method
from .axes import Axis
from .measurement import Field, Measurement, Skipped
from .problems import REPEAT, Benchmark, Call, Problem, Work
from .results import BenchmarkResult
from .settings import NVBENCH, OPTIONS, TENSILELITE, Settings, checked
from .timers import Probe, Timer
from .timing import FAILED, SOLUTION

METHODS = {NVBENCH: nvbench_method.measure, TENSILELITE: tensilelite_method.measure}
_HOST = -1
Report = Callable[[str, int, int], None]
"""Is told what is measured next, and how many of how many problems are done."""


def measure_one(timer: Timer, call: Call, field: Field, flops: float | None) -> tuple[Measurement, Probe]:
    """Raises Skipped, and whatever the call raises."""
    if timer.settings.profile:
        call()
        timer.device.synchronize()
        raise Skipped("it was called once and not timed (profile)")
    probe = Probe(timer, call)
    found = METHODS[timer.settings.method](probe, field, flops)
    found.notes += probe.notes
    return found, probe


def explained(error: BaseException) -> str:
    """One line, with the last place in the user's code."""
    if isinstance(error, ProtonError):
        return str(error)
    ours = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((ours, "<"))]
    standard = os.path.dirname(os.__file__) + os.sep
    own = [f for f in frames if "-packages" not in f.filename and not f.filename.startswith(standard)] or frames
    place = f" ({os.path.basename(own[-1].filename)}:{own[-1].lineno})" if own else ""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}{': ' * bool(text)}{text[:300]}{'…' * (len(text) > 300)}{place}"


class _State(NamedTuple):
    point: tuple[int, ...]
    repeat: int
    solution: str = ""
    device: int | None = None
    """Known only once it is measured."""
    summaries: list[Json] | None = None
    found: Measurement | None = None
    skip_reason: str | None = None


class Sweep:
    """`result` has all that was measured so far, so that an interruption loses only the state at hand."""

    def __init__(self, benchmarks: Sequence[Benchmark], given: Mapping[str, Any]) -> None:
        names = [benchmark.name for benchmark in benchmarks]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UsageError(f"two benchmarks are called {repeated[0]!r}; give one of them another name")
        self._plans = [(benchmark, checked(benchmark.settings, given)) for benchmark in benchmarks]
        for benchmark, settings in self._plans:
            if (highest := max(settings.prob_sol_map or [0])) >= (count := _problem_count(benchmark)):
                raise UsageError(f"prob_sol_map names problem {highest}, but {benchmark.name} has 0 to {count - 1}")
        self._total = sum(_problem_count(benchmark) * settings.num_benchmarks for benchmark, settings in self._plans)
        self._done = 0
        self._states: dict[str, list[_State]] = {name: [] for name in names}
        self._devices: dict[int, Json] = {}
        self.first_error: Exception | None = None
        self.incomplete_reason: str | None = "it was interrupted"

    def run(self, report: Report = lambda activity, done, total: None) -> None:
        """A failure is stored with its state. One that leaves the GPU unusable ends the sweep."""
        for benchmark, settings in self._plans:
            with contextlib.closing(Timer(settings)) as timer:
                for repeat in range(settings.num_benchmarks):
                    for index, point in enumerate(benchmark.points()):
                        try:
                            self._problem(timer, benchmark, _State(point, repeat), index, report)
                        except _DeviceLost as lost:
                            self.incomplete_reason = str(lost)
                            return
                        self._done += 1
        self.incomplete_reason = None

    def _problem(self, timer: Timer, benchmark: Benchmark, at: _State, index: int, report: Report) -> None:
        states, settings = self._states[benchmark.name], timer.settings
        title = " ".join([benchmark.name, *_words(benchmark.axes, at.point)])
        report(title, self._done, self._total)
        try:
            problem = benchmark.problem_at(at.point)
            chosen = _chosen_solution(problem, settings, index)
        except Exception as error:
            return self._failed(timer, states, at, error)
        if problem is None:
            return states.append(at._replace(skip_reason="the benchmark returned None for it"))
        field = Field(settings.skip_slow_solution_ratio)
        for name, call in problem.solutions.items():
            if name:
                report(f"{title} {name}", self._done, self._total)
            at = at._replace(solution=name)
            try:
                if chosen not in (None, name):
                    raise Skipped(f"prob_sol_map chooses {chosen}")
                states.append(self._measured(timer, at, call, field, problem.work))
            except Skipped as skipped:
                states.append(at._replace(skip_reason=str(skipped)))
            except Exception as error:
                self._failed(timer, states, at, error)

    def _measured(self, timer: Timer, at: _State, call: Call, field: Field, work: Work) -> _State:
        found, probe = measure_one(timer, call, field, work.flops)
        device_type = "CPU" if probe.gpu is None else timer.device.type
        entries = list(summaries.summaries_of(found, work, probe.uses_records, device_type, timer.facts(probe.gpu)))
        return at._replace(device=self._device(timer, probe.gpu), summaries=entries, found=found)

    def _failed(self, timer: Timer, states: list[_State], at: _State, error: Exception) -> None:
        states.append(at._replace(skip_reason=FAILED + explained(error)))
        traceback.clear_frames(error.__traceback__)  # they would keep its tensors alive
        self.first_error = self.first_error or error
        if fault := timer.fault():
            raise _DeviceLost(f"{fault}, so the sweep ended; run it again without the solution that failed last")

    def _device(self, timer: Timer, gpu: int | None) -> int:
        """The id in the results. The host has -1 until it is known that no GPU needs 0."""
        index = _HOST if gpu is None else gpu
        self._devices[index] = summaries.device_json(
            index, "CPU" if gpu is None else timer.device.type, timer.facts(gpu)
        )
        return index

    def result(self) -> BenchmarkResult:
        side_values: dict[int, tuple[array[float], array[float] | None]] = {}
        devices = self._devices or {_HOST: summaries.device_json(_HOST, "CPU", Device().facts(0))}
        ids: dict[int | None, int] = {index: index if len(devices) > 1 else max(index, 0) for index in devices}
        ids[None] = next(iter(ids.values()))
        benchmarks: list[Json] = []
        for benchmark, settings in self._plans:
            if states := [state._replace(device=ids[state.device]) for state in self._states[benchmark.name]]:
                benchmarks.append(_benchmark_json(benchmark, settings, len(benchmarks), states))
                for state, entry in zip(states, benchmarks[-1]["states"], strict=True):
                    if found := state.found:
                        clocks = array("f", found.clocks_hz) if len(found.clocks_hz) == len(found.samples) else None
                        side_values[id(entry)] = array("f", (ns / 1e9 for ns in found.samples)), clocks
        ours: Json = {"complete": not self.incomplete_reason}
        ours |= {"incomplete_reason": self.incomplete_reason} if self.incomplete_reason else {}
        document = {
            "meta": {"argv": list(sys.argv), "version": {"json": nvbench.VERSION}, "proton_py": ours},
            "devices": [devices[index] | {"id": ids[index]} for index in sorted(devices)],
            "benchmarks": benchmarks,
        }
        return BenchmarkResult.empty()._fill(document, lambda state: side_values.get(id(state), (None, None)))


class _DeviceLost(BackendError):
    pass


def _problem_count(benchmark: Benchmark) -> int:
    return math.prod(len(axis.values) for axis in benchmark.axes)


def _chosen_solution(problem: Problem | None, settings: Settings, index: int) -> str | None:
    if problem is None or (chosen := (settings.prob_sol_map or {}).get(index)) is None:
        return None
    if chosen >= len(problem.solutions):
        raise UsageError(f"prob_sol_map names solution {chosen}, but there are 0 to {len(problem.solutions) - 1}")
    return list(problem.solutions)[chosen]


def _words(axes: Sequence[Axis], point: Sequence[int]) -> list[str]:
    return [f"{axis.name}={axis.labels[at]}" for axis, at in zip(axes, point, strict=True)]


def _benchmark_json(benchmark: Benchmark, settings: Settings, index: int, states: Sequence[_State]) -> Json:
    names = list(dict.fromkeys(state.solution for state in states if state.solution))
    solutions = [Axis(SOLUTION, names)] if names else []
    repeats = [Axis(REPEAT, range(settings.num_benchmarks))] if settings.num_benchmarks > 1 else []
    entries: list[Json] = []
    for state in states:
        axes = [*benchmark.axes, *(solutions if state.solution else ()), *repeats]
        point = [
            *state.point,
            *([names.index(state.solution)] if state.solution else ()),
            *[state.repeat] * len(repeats),
        ]
        entry = {
            "name": " ".join([f"Device={state.device}", *_words(axes, point)]),
            "device": state.device,
            "type_config_index": 0,
            "axis_values": [axis.value_as_json(at) for axis, at in zip(axes, point, strict=True)] or None,
            "summaries": state.summaries,
            "is_skipped": state.skip_reason is not None,
        }
        entries.append(entry | ({"skip_reason": state.skip_reason} if state.skip_reason else {}))
    values = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    return {
        "name": benchmark.name,
        "index": index,
        **{
            name: value
            for name, value in values.items()
            if OPTIONS[name].method in (None, settings.method) and isinstance(value, int | float | str)
        },
        "devices": sorted({entry["device"] for entry in entries}),
        "axes": [axis.as_json() for axis in (*benchmark.axes, *solutions, *repeats)] or None,
        "states": entries,
    }
