"""The least time that a node's declared flops and bytes could take on its device."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from proton_py import specs
from proton_py.errors import UsageError
from proton_py.rules import TIME, Number, without_unit

from .tree import Device, Tree, is_number, number

FLOPS, BYTES = "flops", "bytes"
_WORK = re.compile(r"flops(?:[1-9]\d{0,2})?|bytes")
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}


def work_metrics(tree: Tree) -> dict[str, str]:
    """The stored name of each of `flops`, `flops<width>` and `bytes` that the tree has."""
    bare = {without_unit(name).lower(): name for name in reversed(list(tree.rules))}
    return {work: name for work, name in sorted(bare.items()) if _WORK.fullmatch(work)}


def parse_peaks(words: Iterable[str]) -> dict[str, float]:
    """Reads `flops16=989T,bytes=3.35T`."""
    peaks = {}
    for word in (part.strip() for parts in words for part in parts.split(",")):
        match = re.fullmatch(r"(.+?)=(\d*\.?\d+(?:e[+-]?\d+)?)([kmgtp]?)", word.lower())
        if not match:
            raise UsageError(
                f"cannot read the peak {word!r}; write a rate per second, as in flops16=989T or bytes=3.35T"
            )
        peaks[match[1]] = float(match[2]) * _PREFIXES[match[3]]
    return peaks


def check_peaks(peaks: Mapping[str, float]) -> None:
    for key, rate in peaks.items():
        if not _WORK.fullmatch(str(key).rpartition(":")[2]):
            raise UsageError(f"no peak is called {key!r}; give flops, flops<width> or bytes, or DEVICE:flops16 for one")
        if not is_number(rate) or not 0 < rate < math.inf:
            raise UsageError(f"the peak {key} is {rate!r}; give a positive rate per second")


class Roofline:
    """Work and its least times, as totals by node. NaN stands for a time whose peak is unknown."""

    def __init__(self, tree: Tree, peaks: Mapping[str, float]) -> None:
        self.tree, self.supplied = tree, peaks
        self.metrics = work_metrics(tree)
        self._facts = tree.profile.devices

    @cached_property
    def devices(self) -> list[Device]:
        return self.tree.devices or [(kind, index) for kind, ids in self._facts.items() for index in ids] or [("", "")]

    def peak(self, device: Device, work: str) -> float | None:
        """What the user gave for this work, else the table's rate, else what the user gave for any width."""
        kind, index = device
        if rate := self.supplied.get(f"{index}:{work}") or self.supplied.get(work):
            return rate
        get = self._facts.get(kind, {}).get(index, {}).get
        with contextlib.suppress(TypeError, ValueError):  # facts from a file may be anything
            if work == BYTES:
                return specs.max_bps(kind, get("arch"), get("bus_width"), get("memory_clock_rate"), name=get("name"))
            if work != FLOPS:
                width = int(work.removeprefix(FLOPS))
                return specs.max_flops(kind, get("arch"), width, get("num_sms"), get("clock_rate"), name=get("name"))
        return None if work == BYTES else self.supplied.get(f"{index}:{FLOPS}") or self.supplied.get(FLOPS)

    def missing_peaks(self) -> list[str]:
        return [
            work
            for work in self.metrics
            if any(self.own_work(work)) and not all(self.peak(device, work) for device in self.devices)
        ]

    def own_work(self, work: str) -> list[Number]:
        """What each node declares. Flops with no width count only where they do not repeat those with one."""
        name = self.metrics[work]
        widths = [other for key, other in self.metrics.items() if key not in (FLOPS, BYTES)] if work == FLOPS else []
        amounts = [_amount(own[name]) if name in own else 0 for own in self.tree.own]
        for other in widths:
            amounts = [0 if own.get(other) else amount for amount, own in zip(amounts, self.tree.own, strict=True)]
        return amounts

    def total(self, work: str) -> list[Number]:
        """Totals of `bytes`, of one width, or of `flops`, which is every width where a node gives no sum itself."""
        own_values = self.tree.own
        names = [name for key, name in self.metrics.items() if key == work or (work == FLOPS and key != BYTES)]
        amounts: list[Number] = [0] * len(own_values)
        for name in names:
            amounts = [a + _amount(own[name]) if name in own else a for a, own in zip(amounts, own_values, strict=True)]
        if len(names) > 1 and (name := self.metrics.get(FLOPS, "")):
            amounts = [number(own.get(name)) or a for a, own in zip(amounts, own_values, strict=True)]
        return self.tree.summed_up(amounts)

    @cached_property
    def seconds(self) -> list[float]:
        """The kernel time in which each node did its work."""
        tree = self.tree
        times = tree.numbers(TIME)
        if tree.rate_ns:
            extra = tree.summed_up([tree.rate_ns.get(index, 0) for index in range(len(tree))])
            times = [time + more for time, more in zip(times, extra, strict=True)]
        return [time / 1e9 for time in times]

    def _peaks(self, work: str) -> Sequence[float]:
        """Each node's peak: that of the devices below it, weighted by their time."""
        tree = self.tree
        rates: dict[Device | None, float] = {device: self.peak(device, work) or math.nan for device in self.devices}
        if len(set(rates.values())) == 1:
            return [*rates.values()][:1] * len(tree)
        times = [number(own.get(TIME)) for own in tree.own]
        capacity = tree.summed_up([t and t * rates.get(tree.device(i), math.nan) for i, t in enumerate(times)])
        return [c / t if t > 0 else math.nan for c, t in zip(capacity, tree.summed_up(times), strict=True)]

    def _least_seconds(self, works: Iterable[str]) -> list[float]:
        least = [0.0] * len(self.tree)
        for work in works:
            if work in self.metrics:
                steps = zip(least, self.own_work(work), self._peaks(work), strict=True)
                least = [s + amount / peak if amount and peak else s for s, amount, peak in steps]
        return self.tree.summed_up(least)

    @cached_property
    def _least(self) -> list[tuple[float, float, float]]:
        """By node, the least seconds for flops with a width, for flops with none, and for bytes."""
        groups = ([work for work in self.metrics if work not in (FLOPS, BYTES)], [FLOPS], [BYTES])
        return list(zip(*map(self._least_seconds, groups), strict=True))

    @cached_property
    def utilisation(self) -> list[float | None]:
        """The least time over the real time. Flops with no width and no peak are left out, as Proton does."""
        found: list[float | None] = []
        for (sized, unsized, memory), seconds in zip(self._least, self.seconds, strict=True):
            compute = sized if math.isnan(unsized) else sized + unsized
            known = seconds > 0 and compute + memory > 0  # false for NaN too
            found.append(max(compute, memory) / seconds if known else None)
        return found

    @cached_property
    def bounds(self) -> list[str | None]:
        return [
            ("compute" if sized + unsized >= memory else "memory") if sized + unsized + memory > 0 else None
            for sized, unsized, memory in self._least
        ]

    def declares(self, index: int) -> bool:
        own = self.tree.own[index]
        return any(own.get(name) for name in self.metrics.values())


def _amount(value: Any) -> Number:
    """A sum that is unknown, or that overflowed and went negative, makes every rate above it unknown."""
    return value if is_number(value) and value >= 0 else math.nan
