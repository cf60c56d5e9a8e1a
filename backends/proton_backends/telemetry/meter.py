"""Turns one sensor's readings into the collector's intervals of energy and weighted values."""

from __future__ import annotations

from .. import _native
from .sensor import Sensor

THROTTLED = "throttled"
"""The quantity for any reason. That for one reason is `throttled.REASON`."""
FROM_POWER = "from_power"
"""Present if the device has no energy counter, so that its power was summed."""

_VALUES_EVERY_NS = 90_000_000
_LONGEST_WEIGHT_NS = 1_500_000_000


class Meter:
    def __init__(self, number: int, sensor: Sensor) -> None:
        self.number, self.sensor = number, sensor
        self.device: int | None = None
        self.read_at = 0
        self.known_until = 0
        """When the read that ended the latest interval began, or 0 before the first."""
        self.is_failing = False
        self._base: tuple[int, float] | None = None  # the time and value at which the next interval begins
        self._has_counter = False
        self._max_clock: float | None = None
        self._values_at = 0

    def read(self) -> None:
        began = _native.now()
        counter = self.sensor.joules()
        at = _native.now()  # after the read, so that an interval never has the energy of work that follows it
        if counter and not self._has_counter:  # some cards have a counter that stays at zero
            self._has_counter, self._base = True, None
        wants_values = at - self._values_at >= _VALUES_EVERY_NS
        power = self.sensor.power_w() if wants_values or not self._has_counter else None
        value = counter if self._has_counter else power
        self.is_failing = value is None
        if value is not None:
            self._advance(began, at, value)
        if wants_values:
            self._add_values(at, power)
        self.read_at = began

    def _advance(self, began: int, at: int, value: float) -> None:
        if self._base:
            since, before = self._base
            if self._has_counter and value == before:  # it moves in steps, and the next holds this time's energy too
                return
            joules = value - before if self._has_counter else (value + before) / 2 * (at - since) * 1e-9
            if joules >= 0:  # else the counter was reset
                _native.energy_add_reading(self.number, since, at, joules)
                self.known_until = began
        self._base = at, value

    def _add_values(self, at: int, power: float | None) -> None:
        sensor = self.sensor
        self._max_clock = self._max_clock or sensor.max_clock_mhz()
        reasons = sensor.throttling()
        values = {
            "power_w": power,
            "utilization_percent": sensor.utilization_percent(),
            "memory_bytes": sensor.memory_bytes(),
            "clock_mhz": sensor.clock_mhz(),
            "max_clock_mhz": self._max_clock,
            "memory_clock_mhz": sensor.memory_clock_mhz(),
            FROM_POWER: None if self._has_counter else 1,
            THROTTLED: max(reasons.values(), default=None),
        } | {f"{THROTTLED}.{reason}": share for reason, share in reasons.items()}
        weight = min(at - self._values_at, _LONGEST_WEIGHT_NS) if self._values_at else _VALUES_EVERY_NS
        self._values_at = at
        _native.energy_add_values(
            self.number, {key: value for key, value in values.items() if value is not None}, weight
        )
