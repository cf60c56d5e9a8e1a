"""Waits for the device and takes its records, without waiting for ever on one that has hung."""

from __future__ import annotations

import time

from proton_backends import _native

# Seconds to wait for the device: when asked to, at exit, and when the job is ending in a hurry.
PATIENT, AT_EXIT, HURRIED = 300.0, 30.0, 3.0
_FLUSH_SECONDS = 3.0
_RETRY_SECONDS = 1.0


def patience_after(error: BaseException | None, otherwise: float = PATIENT) -> float:
    if error is None:
        return otherwise
    return HURRIED if isinstance(error, KeyboardInterrupt) else AT_EXIT


def take_ready() -> None:
    """Takes the records of finished work. It does not wait for the device."""
    _native.flush(False, _FLUSH_SECONDS)


def take_by_force() -> bool:
    """The records of work that is still running lose their times."""
    return _native.flush(True, _FLUSH_SECONDS)


def take_all(patience: float, others_go_on: bool) -> str:
    """Returns why records may be missing, or nothing."""
    mark = _native.mark()
    failure = _synchronize(patience)
    take_ready()
    # Another thread's running kernel holds back the buffer that it shares with ours. Force would cost it its times.
    deadline = time.monotonic() + _RETRY_SECONDS
    while others_go_on and not failure and not _native.delivered(mark) and time.monotonic() < deadline:
        failure = _synchronize(patience)
        take_ready()
    if others_go_on and (failure or _native.delivered(mark)):
        return failure
    return failure if take_by_force() else failure or "the device's last records did not come"


def _synchronize(patience: float) -> str:
    failure = _native.synchronize(patience)
    return "the device did not finish its work in time" if failure is None else failure
