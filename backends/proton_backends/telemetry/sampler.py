"""Reads the sensors on one thread. The job's threads only ever wait for it, and not for long."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable

from .. import _native
from ..errors import BackendError
from . import sensor_of, sensors
from .meter import Meter
from .sensor import in_one_line

PERIOD = 0.05  # NVIDIA's counters move about every 0.1 s
_UNUSED_PERIOD_NS = 1_000_000_000
_SEARCH_NS = 5_000_000_000  # for so long, all devices are read at the full rate until one is known to be in use
_STEP_NS = 250_000_000  # a counter that has not moved for so long is not waited for
_OPEN_SECONDS, _READ_SECONDS = 10.0, 3.0


class Sampler:
    def __init__(self, device_type: str, note: Callable[[str], None]) -> None:
        self._device_type, self._note = device_type, note
        self._meters: list[Meter] = []
        self._matched: set[int] = set()
        self._changed = threading.Condition()  # guards the rest, and is not held while a sensor is read
        self._is_open = self._has_ended = self._is_stuck = False
        self._asked_at = self._round_at = 0  # `_round_at` is when the latest finished round began
        self._search_until = 0
        self.failure = ""
        """Why nothing is read any more."""
        _native.energy_start()

    def run(self) -> None:
        """The thread's body."""
        try:
            meters = [Meter(number, sensor) for number, sensor in enumerate(sensors(self._device_type))]
            with self._changed:
                self._meters, self._is_open = meters, True
                self._changed.notify_all()
            while self._wait_for_turn():
                self._read_round()
        except Exception as error:
            self.failure = str(error) if isinstance(error, BackendError) else f"it failed ({in_one_line(error)})"
            self._note(f"telemetry is off, and times are still recorded: {self.failure}")
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def wait_until_open(self) -> None:
        """Readings begin with the first `read_now`."""
        with self._changed:
            self._wait(lambda: self._is_open, _OPEN_SECONDS)

    def read_now(self) -> None:
        with self._changed:
            asked = self._ask()
            self._search_until = asked + _SEARCH_NS
            self._wait(lambda: self._round_at >= asked, _READ_SECONDS)

    def cover(self, time: int) -> None:
        """Waits until the energy of the devices in use is known up to this time."""
        self.match_devices()
        time, used = min(time, _native.now()), [meter for meter in self._meters if meter.device is not None]

        def is_covered(meter: Meter) -> bool:
            return meter.known_until >= time or meter.read_at >= time + _STEP_NS

        with self._changed:
            if not all(map(is_covered, used)):
                self._ask()
                self._wait(lambda: all(map(is_covered, used)), _READ_SECONDS)
        for meter in used:
            if meter.is_failing and meter.known_until < time:
                left = "ends early" if meter.known_until else "is unknown"
                cause = meter.sensor.failure or "it reports neither energy nor power"
                self._note(f"the energy of GPU {meter.device} {left}, since its sensor failed ({cause})")
            elif meter.read_at and not meter.known_until:
                self._note(f"the energy of GPU {meter.device} is unknown, since its counter did not move")

    def match_devices(self) -> None:
        """Gives each device that has had work its sensor."""
        with self._changed:
            for device in set(_native.energy_devices()) - self._matched if self._is_open else ():
                self._matched.add(device)
                try:
                    self._match(device)
                except BackendError as error:
                    self._note(f"GPU {device} has no telemetry: {error}")

    def stop(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()
        _native.energy_stop()

    def _match(self, device: int) -> None:
        sensor = sensor_of(self._device_type, json.loads(_native.describe_device(device)))
        meter = next(meter for meter in self._meters if meter.sensor is sensor)
        if meter.device is not None:
            raise BackendError(f"it shares its sensor with GPU {meter.device}, whose energy includes its own")
        meter.device = device
        _native.energy_bind(device, meter.number)

    def _ask(self) -> int:
        self._asked_at = _native.now()
        self._changed.notify_all()
        return self._asked_at

    def _wait(self, is_done: Callable[[], bool], seconds: float) -> None:
        if not self._is_stuck and not self._changed.wait_for(lambda: self._has_ended or is_done(), seconds):
            self._is_stuck = True
            self._note("the sensors do not answer, so the energy may be too low or unknown")

    def _wait_for_turn(self) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: self._has_ended or self._asked_at > self._round_at, PERIOD if self._asked_at else None
            )
            return not self._has_ended

    def _read_round(self) -> None:
        began = _native.now()
        self.match_devices()
        reads_all = self._asked_at > self._round_at or (began < self._search_until and not self._matched)
        for meter in self._meters:
            is_due = reads_all or meter.device is not None or began - meter.read_at >= _UNUSED_PERIOD_NS
            if is_due and not self._has_ended:
                meter.read()
        with self._changed:
            self._round_at, self._is_stuck = began, False
            self._changed.notify_all()
