"""One phase's sums, as native/core/dump.cpp writes them. Paths, symbols and shapes are ids; times are in ns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

ROOT, OVERFLOW, UNATTRIBUTED = range(3)
NOT_CAPTURED = -1

_Row = TypeVar("_Row")


class Path(NamedTuple):
    parent: int
    name: str
    kind: str
    """`scope`, `function`, `op`, or `label`: the name that a hook gave to the kernel launched there."""


class Host(NamedTuple):
    """A path may have two rows: one for the calls that have ended, and one for those still open."""

    path: int
    calls: int
    time: int
    longest: int
    nested: int
    waited: int


class UserValue(NamedTuple):
    path: int
    captured_at: int
    name: str
    rule: str
    value: Any


class Work(NamedTuple):
    path: int
    captured_at: int
    symbol: int
    kind: str
    device: int
    launches: int
    time: int
    shortest: int
    longest: int
    start: int
    end: int
    idle_before: int
    bytes: int
    shape: int
    energy: float


class Meter(NamedTuple):
    """What a device's sensor read while the phase was recording."""

    device: int
    time: int
    joules: float
    busy_joules: float
    unshared: int
    """Records that got no share of the energy."""
    gauges: dict[str, list[float]]
    """The mean and the peak of each quantity that telemetry/meter.py names."""

    @property
    def idle_joules(self) -> float:
        return max(self.joules - self.busy_joules, 0.0)


class Samples(NamedTuple):
    path: int
    in_graph: int
    kernel: int
    device: int
    function: int
    file: str
    line: int
    reason: str
    samples: int


def _take(rows: list[Any], make: Callable[[Any], _Row]) -> list[_Row]:
    """In place, so that a million rows are not held twice."""
    for index, row in enumerate(rows):
        rows[index] = make(row)
    return rows


class Sums:
    def __init__(self, dump: dict[str, Any]) -> None:
        """It takes the dump over."""
        self.paths = {id: Path(parent, name, kind) for id, parent, name, kind in dump.pop("paths")}
        self.shapes = {id: (shape[:3], shape[3:6], *shape[6:]) for id, *shape in dump["shapes"]}
        """Grid, block, registers and shared memory."""
        self.symbols: dict[int, str] = dict(dump["symbols"])
        self.host = _take(dump["host"], Host._make)
        self.metrics = _take(dump["metrics"], UserValue._make)
        self.work = _take(dump["work"], Work._make)
        self.samples = _take(dump["samples"], Samples._make)
        self.meters = _take(dump["meters"], Meter._make)
        self.busy: dict[str, int] = {str(id): busy for id, busy, _ in dump["devices"]}
        self.devices: dict[str, dict[str, Any]] = {str(id): facts for id, _, facts in dump["devices"]}
        self.notes: list[str] = dump["notes"]
        self.errors: list[str] = dump["errors"]
        self.losses: dict[str, int] = dump["losses"]
        self.followed: int = dump["followed"]
        self.awaited: int = dump["awaited"]  # kernel launches whose record has not come
        self.active_time: int = dump["active_time"]
        self.trace_length: int = dump["trace_length"]
        self.now: int = dump["now"]
