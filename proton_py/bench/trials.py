"""A live search: prepares the inputs, checks and times each configuration, and keeps the cache."""

from __future__ import annotations

import ast
import contextlib
import datetime
import functools
import hashlib
import inspect
import math
import os
import textwrap
import time
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import BackendError, UsageError
from ..formats import tuner_cache
from ..formats.tuner_cache import ERROR, RUNTIME_FAILURE, Cache, Config, Json
from . import inputs, spread, strategies
from .answers import Check
from .measurement import Field
from .search import Report, Search, TuneResult, describe, global_generators_kept, seed_global_generators
from .settings import checked
from .space import Space, storable
from .sweep import explained, measure_one
from .timers import NoGpuWork, Timer
from .tuning import Task

_OURS = "measured_with"


def search(task: Task, report: Report) -> TuneResult:
    space = Space.of(task.tune_params, task.restrictions)
    plan = Search(space, task.strategy, task.max_fevals, task.seed)
    default = (
        space.admit(task.default) if task.default is not None and task.include_default_config is not False else None
    )
    if task.include_default_config and not default:
        plan.note(f"{task.name} declares no default configuration, so none is measured")
    if task.save_metadata:
        strategies.require()
    counts = {"min_samples": task.iterations, "target_samples": task.iterations, "batch": False}
    with contextlib.ExitStack() as cleanup:
        settings = checked(counts, task.settings)
        arguments, check = _prepared(task, plan.seed)
        timer = cleanup.enter_context(contextlib.closing(Timer(settings)))
        header = _header(task, space, timer, arguments)
        writer = None
        if path := task.cache_path(header["arch_name"]):
            writer = cleanup.enter_context(contextlib.closing(tuner_cache.Writer(path)))
            cache = _continued(writer.earlier(), header, path, plan)
            writer.start(cache)
            plan.resume(cache.entries, default)
            if task.save_metadata:
                strategies.save_metadata(_metadata_path(path))
        plan.run(_Trials(task, space, timer, arguments, check, writer, plan).evaluate, default, report)
    if default in plan.entries and not tuner_cache.time_of(entry := plan.entries[default or ()]):
        plan.note(f"the default configuration failed ({tuner_cache.failure_of(entry)})")
    return plan.result(default, path)


def _prepared(task: Task, seed: int | None) -> tuple[Sequence[Any], Check | None]:
    size = inputs.DEFAULT_SIZE if task.size is None else task.size
    try:
        arguments = inputs.random_inputs(size, *task.types, seed=seed) if task.types else ()
        if callable(task.inputs):
            with global_generators_kept() if seed is not None else contextlib.nullcontext():
                if seed is not None:
                    seed_global_generators(seed)
                made = task.inputs(*arguments)
            arguments = tuple(made) if isinstance(made, tuple | list) else (made,)
        elif task.inputs is not None:
            arguments = tuple(task.inputs)
        wanted = task.reference is not None
        return arguments, Check(task.reference, arguments, task.atol, task.rtol, task.verify) if wanted else None
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"the inputs or the reference of {task.name} gave {explained(error)}; correct that") from error


class _Trials:
    def __init__(
        self,
        task: Task,
        space: Space,
        timer: Timer,
        arguments: Sequence[Any],
        check: Check | None,
        writer: tuner_cache.Writer | None,
        plan: Search,
    ) -> None:
        self._task, self._space, self._timer, self._arguments = task, space, timer, arguments
        self._check, self._writer, self._plan = check, writer, plan
        self._last_end = time.perf_counter()
        self._has_warned = False

    def evaluate(self, config: Config) -> Json:
        entry = self._space.stored(config)
        durations = dict.fromkeys(tuner_cache.DURATIONS, 0.0) | {"strategy_time": self._lap()}
        try:
            entry |= self._measured(config, durations)
        except (UsageError, BackendError) as error:
            if not isinstance(error, NoGpuWork) and not self._timer.fault():  # the cache must not blame this one
                raise type(error)(f"{describe(entry)}: {error}") from error
            entry |= {ERROR: RUNTIME_FAILURE, "reason": str(error)}
        except Exception as error:
            entry |= {ERROR: RUNTIME_FAILURE, "reason": explained(error)}
        entry |= durations | {"timestamp": str(datetime.datetime.now(datetime.timezone.utc))}
        if self._writer:
            self._writer.add(config, entry)
        if ERROR in entry and (fault := self._timer.fault()):
            remedy = "run the search again to go on past it" if self._writer else "exclude it with a restriction"
            raise BackendError(f"after {describe(self._space.stored(config))}, {fault}; {remedy}")
        self._lap()
        return entry

    def _measured(self, config: Config, durations: dict[str, float]) -> Json:
        function = functools.partial(self._task.function, **self._space.arguments(config))
        if self._check:
            self._check(function)
            durations["verification_time"] = self._lap()
        found, probe = measure_one(self._timer, functools.partial(function, *self._arguments), Field(0), None)
        durations["benchmark_time"] = self._lap()
        if self._timer.recorder and not probe.uses_records:
            found.notes.append("it uses no GPU, so the host's clock is the timer; the backend cpu says so in the cache")
        if found.notes and not self._has_warned:
            self._has_warned = True
            self._plan.note(f"{describe(self._space.stored(config))}, and maybe others: {'; '.join(found.notes)}")
        return {"time": spread.mean(found.samples) / 1e6, "times": [ns / 1e6 for ns in found.samples]}

    def _lap(self) -> float:
        start, self._last_end = self._last_end, time.perf_counter()
        return (self._last_end - start) * 1e3


def _header(task: Task, space: Space, timer: Timer, arguments: Sequence[Any]) -> Json:
    gpu = None if timer.device is timer.host else timer.device.current() or 0
    facts = timer.facts(gpu)
    arch = timer.device.target(facts)
    shapes = [tuple(map(int, value.shape)) for value in arguments if isinstance(getattr(value, "shape", None), tuple)]
    flush = timer.settings.flush
    return {
        "device_name": facts["name"],
        "kernel_name": task.name,
        "problem_size": max(map(math.prod, shapes), default=1),
        "tune_params_keys": list(space.values),
        "tune_params": {name: [storable(value) for value in known.values()] for name, known in space.values.items()},
        "objective": "time",
        "arch_name": task.arch_name or arch,
        "algo_name": task.name,
        **dict(zip(("key_type", "value_type"), (*task.types, "empty_type", "empty_type"), strict=False)),
        _OURS: {
            "inputs": [_outline(value) for value in arguments],
            "timer": "gpu" if timer.recorder else "host",
            "flush": gpu is not None if flush is None else bool(flush),
            "checked": task.reference is not None,
            "source": _fingerprint(task.function),
        },
    }


def _outline(value: Any) -> str:
    if isinstance(getattr(value, "shape", None), tuple):
        return f"{getattr(value, 'dtype', '')}{list(value.shape)}"
    return repr(value)[:40] if isinstance(value, int | float | str) else type(value).__name__


def _fingerprint(function: Callable[..., object]) -> str | None:
    """Of the function's own body, without its decorators, comments and layout."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except (OSError, SyntaxError, TypeError, ValueError):
        return None
    if not isinstance(definition, ast.FunctionDef):
        return None
    return hashlib.sha256("\n".join(map(ast.unparse, definition.body)).encode()).hexdigest()[:16]


def _continued(earlier: Cache | None, header: Json, path: str, plan: Search) -> Cache:
    """The earlier entries under a header that also lists today's values. Those of another experiment are refused."""
    if not earlier or not earlier.entries:
        return Cache(header, {})
    old, ours = earlier.header, header[_OURS]
    theirs = old[_OURS] if isinstance(old.get(_OURS), dict) else {}
    keys = ("device_name", "kernel_name", "problem_size", "tune_params_keys", "key_type", "value_type")
    pairs = [(key, old.get(key, header[key]), header[key]) for key in keys]
    for key, before, now in pairs + [
        (key, theirs.get(key, ours[key]), ours[key]) for key in ("inputs", "timer", "flush")
    ]:
        if before not in (now, [now]):
            raise UsageError(
                f"{path} was measured with the {key} {before!r}, not {now!r}; move it, or choose another place"
            )
    if ours["checked"] and not theirs.get("checked"):
        plan.note(f"entries in {path} were not checked against the reference; remove it to measure them again")
    if ours["source"] and theirs.get("source") not in (None, ours["source"]):
        plan.note(
            f"the function has changed since {path} was begun, and its old times are used; remove it to start anew"
        )
    values = {
        name: list({str(value): value for value in (*old["tune_params"].get(name, ()), *listed)}.values())
        for name, listed in header["tune_params"].items()
    }
    kept = ours | {"checked": ours["checked"] and bool(theirs.get("checked")), "source": theirs.get("source")}
    return Cache(header | old | {"tune_params": values, _OURS: kept}, earlier.entries)


def _metadata_path(cache: str) -> str:
    folder, name = os.path.split(cache)
    return os.path.join(folder, name.removesuffix(".json").removesuffix("cache").rstrip("_") + "_metadata.json")
