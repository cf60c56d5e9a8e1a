"""Pools the ranks' devices.

Every rank has its own numbering, so an id says nothing across files. Devices of one model pool their work, and keep
that model's peak rates. Two models never share a pool, and neither do two devices of one process.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from .folders import natural

Device: TypeAlias = tuple[str, str]
"""A type and an id."""

HOST = "CPU"
_MODEL = ("name", "arch", "num_sms", "clock_rate", "memory_clock_rate", "bus_width")


class Pools:
    def __init__(self) -> None:
        self._ids: dict[tuple[Any, ...], str] = {}
        self.facts: dict[str, dict[str, dict[str, Any]]] = {}

    def of(self, described: Mapping[str, Any], used: Iterable[Device]) -> dict[Device, str]:
        """The pool of each of one input's devices."""
        devices = {(kind, index) for kind, by_id in described.items() for index in by_id}.union(used)
        seen: Counter[tuple[Any, ...]] = Counter()
        found = {}
        for kind, index in sorted(devices, key=lambda device: (device[0], natural(device[1]))):
            facts = described.get(kind, {}).get(index, {})
            model = (kind, *(() if kind == HOST else map(facts.get, _MODEL)))
            seen[model] += 1
            pools = self.facts.setdefault(kind, {})
            pool = found[kind, index] = self._ids.setdefault((*model, seen[model]), str(len(pools)))
            pools[pool] = common(pools.get(pool, facts), facts)
        return found


def common(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in one.items() if key in other and other[key] == value}
