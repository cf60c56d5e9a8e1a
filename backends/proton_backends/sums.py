"""One phase's sums, as native/core/dump.cpp writes them. Paths and symbols are ids, and times are nanoseconds."""

from __future__ import annotations

from typing import Any, NamedTuple

ROOT, OVERFLOW, UNATTRIBUTED = range(3)
NOT_CAPTURED = -1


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
    shape: list[int]
    """Grid, block, registers and shared memory."""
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


class Sums:
    def __init__(self, dump: dict[str, Any]) -> None:
        self.paths = {id: Path(*rest) for id, *rest in dump["paths"]}
        self.symbols: dict[int, str] = dict(dump["symbols"])
        self.host = [Host(*row) for row in dump["host"]]
        self.metrics = [UserValue(*row) for row in dump["metrics"]]
        self.work = [Work._make([*row[:13], row[13:21], row[21]]) for row in dump["work"]]
        self.samples = [Samples(*row) for row in dump["samples"]]
        self.meters = [Meter(*row) for row in dump["meters"]]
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
