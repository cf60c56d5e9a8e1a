"""The threads that write while the job runs: snapshots, finished phases, and what the toggle signal asks for."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import os
import signal
import threading
from collections.abc import Callable

from proton_backends import _native

from ..errors import UsageError, say, say_once
from .session import Session

_PHASE_POLL_SECONDS = 0.25

_stops: dict[Session, threading.Event] = {}
_toggles: dict[int, _Toggle] = {}


def check(toggle_signal: int | None) -> None:
    if toggle_signal and callable(signal.getsignal(toggle_signal)):
        raise UsageError(
            f"the script handles {signal.Signals(toggle_signal).name} itself; choose another toggle signal"
        )


def start(session: Session) -> None:
    options, stop = session.options, _stops.setdefault(session, threading.Event())
    if options.snapshot_every:
        _spawn("snapshots", _repeat, session.write_so_far, options.snapshot_every, stop)
    if options.flushes_phases:
        _spawn("phases", _repeat, session.write_complete_phases, _PHASE_POLL_SECONDS, stop)
    if number := options.toggle_signal:
        if number not in _toggles:
            _toggles[number] = _Toggle(number)
        _toggles[number].join(session)


def stop(session: Session) -> None:
    if event := _stops.get(session):
        event.set()
    _stops.pop(session, None)
    for toggle in list(_toggles.values()):
        toggle.leave(session)


def forget_after_fork() -> None:
    _stops.clear()
    while _toggles:
        _toggles.popitem()[1].close()


def _spawn(name: str, target: Callable[..., None], *arguments: object) -> None:
    # The thread inherits this mask. A signal must reach the job's own threads, or their waits would not end.
    # `_signal` has no Python wrapper: a handler can run, and raise, at the start of any Python function.
    before = _signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        _signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Thread(target=target, args=arguments, name=f"proton-py {name}", daemon=True).start()
    finally:
        _signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _attempt(write: Callable[[], None]) -> None:
    try:
        write()
    except Exception as error:
        say_once(f"the profile could not be written while the job runs ({error}); the recording goes on")


def _repeat(write: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.wait(min(seconds, threading.TIMEOUT_MAX)):
        _attempt(write)


class _Toggle:
    """The handler only writes to a pipe, so the signal works while the job's threads are in native code.

    The pipe is never closed in this process, because a handler may be about to write to it.
    """

    def __init__(self, number: int) -> None:
        self._number = number
        self._sessions: list[Session] = []
        self._reading, self._writing = os.pipe()
        os.set_blocking(self._writing, False)
        _spawn("toggle", self._listen)

    def join(self, session: Session) -> None:
        if not self._sessions:
            _native.forward_signal(self._number, self._writing)
        self._sessions.append(session)

    def leave(self, session: Session) -> None:
        if session in self._sessions:
            self._sessions.remove(session)
        if not self._sessions:
            _native.stop_forwarding_signal(self._number)

    def close(self) -> None:
        os.close(self._reading)
        os.close(self._writing)

    def _listen(self) -> None:
        with contextlib.suppress(OSError):  # the job has closed every descriptor
            while burst := os.read(self._reading, 1 << 16):
                for session in list(self._sessions):
                    if len(burst) % 2:
                        _attempt(session.toggle)
                    _attempt(session.write_so_far)
                    say(f"process {os.getpid()} is {'recording' if session.is_active else 'paused'}")
