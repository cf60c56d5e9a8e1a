"""The options of a session, checked before anything is started."""

from __future__ import annotations

import math
import os
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from proton_backends.base import Sampling

from .. import hooks
from ..errors import UsageError, optional

FORMATS = ("hatchet", "hatchet_msgpack", "chrome_trace")
DEFAULT_MAX_NODES = 1_000_000
MODES = {"pcsampling": ("interval", "serialize"), "periodic_flushing": ("format",)}
_TRUE = ("1", "true", "yes", "y", "on")
_FALSE = ("0", "false", "no", "n", "off")
# These cannot be caught, or mean that the job is ending or has crashed.
_NO_TOGGLES = ("KILL", "STOP", "TERM", "INT", "SEGV", "BUS", "ILL", "FPE", "ABRT", "CHLD", "PIPE")


def is_disabled() -> bool:
    return any(os.environ.get(name, "").lower() in _TRUE for name in ("PROTON_PY_DISABLE", "TRITON_PROTON_DISABLE"))


@dataclass(frozen=True)
class Options:
    context: str
    traces: bool
    backend: str | None
    mode: str
    format: str
    sampling: Sampling | None
    flushes_phases: bool
    hooks: tuple[Any, ...]
    """Names from `hooks.HOOKS`, and objects like `hooks.Hook`."""
    snapshot_every: float | None
    steps: tuple[int, int] | None
    telemetry: bool
    max_nodes: int
    follow_threads: bool
    toggle_signal: int | None

    @staticmethod
    def checked(
        *,
        context: str | None = None,
        data: str | None = None,
        backend: str | None = None,
        mode: Any = None,
        hook: Any = None,
        snapshot_every: float | None = None,
        steps: Sequence[int] | None = None,
        telemetry: bool = False,
        max_nodes: int | None = None,
        sample_kernels: str | None = None,
        sample_period: int | None = None,
        follow_threads: bool = True,
        toggle_signal: int | str | None = None,
    ) -> Options:
        """Takes the keywords of `start`."""
        traces = _one_of("data", data or "tree", ("tree", "trace")) == "trace"
        name, settings = _parse_mode(str(mode or ""))
        if name != "pcsampling" and (sample_kernels is not None or sample_period is not None):
            raise UsageError('sample_kernels and sample_period need mode="pcsampling"; add it')
        return Options(
            context=_one_of("context", context or "shadow", ("shadow", "python")),
            traces=traces,
            backend=backend,
            mode=str(mode or ""),
            format=check_format(settings.get("format")) or ("chrome_trace" if traces else "hatchet"),
            sampling=_sampling(settings, sample_kernels, sample_period) if name == "pcsampling" else None,
            flushes_phases=name == "periodic_flushing",
            hooks=hooks.checked(hook),
            snapshot_every=None if snapshot_every is None else _seconds("snapshot_every", snapshot_every),
            steps=None if steps is None else _steps(steps),
            telemetry=bool(telemetry),
            max_nodes=DEFAULT_MAX_NODES if max_nodes is None else min(_count("max_nodes", max_nodes), 2**31),
            follow_threads=bool(follow_threads),
            toggle_signal=None if toggle_signal is None else _signal(toggle_signal),
        )


def check_format(name: str | None) -> str | None:
    if name == "hatchet_msgpack":
        optional("msgpack", "msgpack")
    return name and _one_of("output format", name, FORMATS)


def _one_of(what: str, value: str, known: Sequence[str]) -> str:
    if value not in known:
        raise UsageError(f"unknown {what} {value!r}; choose from {', '.join(known)}")
    return value


def _parse_mode(mode: str) -> tuple[str, dict[str, str]]:
    if not mode:
        return "", {}
    name, *settings = mode.split(":")
    known = MODES[_one_of("mode", name, tuple(MODES))]
    pairs = (setting.partition("=") for setting in settings if setting)
    return name, {_one_of(f"option of {name}", key, known): value for key, _, value in pairs}


def _sampling(settings: dict[str, str], kernels: str | None, period: Any) -> Sampling:
    if period is None and (period := settings.get("interval")) and period.isdecimal():
        period = int(period)
    try:
        re.compile(kernels or "")
    except (re.error, TypeError) as error:
        raise UsageError(f"sample_kernels is not a regular expression ({error}); correct {kernels!r}") from None
    serialize = _one_of("value of serialize", settings.get("serialize", "0").lower() or "1", _TRUE + _FALSE) in _TRUE
    return Sampling(kernels or "", 0 if period is None else _count("the sampling period", period), serialize)


def _count(what: str, value: Any) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise UsageError(f"{what} is {value!r}; give a positive whole number")
    return int(value)


def _seconds(what: str, value: Any) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise UsageError(f"{what} is {value!r}; give a positive number of seconds")
    return float(value)


def _steps(steps: Any) -> tuple[int, int]:
    match steps:
        case [int(first), int(last)] if 0 <= first < last:
            return first, last
    raise UsageError(f"steps is {steps!r}; give the first step and the one after the last, such as (10, 20)")


def _signal(given: int | str) -> int:
    try:
        name = str(given).upper().removeprefix("SIG")
        found = (
            signal.Signals(int(given)) if isinstance(given, int) or name.isdecimal() else signal.Signals["SIG" + name]
        )
    except (KeyError, ValueError):
        raise UsageError(f"unknown signal {given!r}; try USR1 or USR2") from None
    if found.name.removeprefix("SIG") in _NO_TOGGLES:
        raise UsageError(f"{found.name} cannot toggle a session; try USR1 or USR2")
    return int(found)
