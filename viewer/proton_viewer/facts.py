"""The facts and losses of a run, in words. Files of other profilers may lack any of them."""

from __future__ import annotations

from collections import Counter
from typing import Any

from proton_py.rules import TIME, Number

from .names import file_name
from .text import cut, printable
from .tree import Device, Tree, number
from .units import counted, duration, share

# The totals hold these in full. What they lack is their place in the tree, in the busy time, or in the timeline.
_NOT_LOST = ("unattributed_records", "overflowed_scopes", "late_records", "dropped_trace_events")


def device_facts(tree: Tree, device: Device | None) -> dict[str, Any]:
    facts = tree.profile.devices.get(device[0], {}).get(device[1]) if device else None
    return facts if isinstance(facts, dict) else {}


def device_name(kind: str, facts: dict[str, Any]) -> str:
    arch = facts.get("arch")
    return str(facts.get("name") or (f"sm_{arch}" if arch and kind == "CUDA" else arch) or kind)


def busy_times(tree: Tree) -> dict[Device, Number]:
    busy = tree.profile.busy_ns
    return {(kind, index): number(ns) for kind, ids in busy.items() if kind != "CPU" for index, ns in ids.items()}


def active_ns(tree: Tree) -> Number:
    """The time for which the run was recorded: its wall time less its pauses."""
    run = tree.profile.run
    return number(run.get("active_time_ns")) or number(run.get("wall_time_ns"))


def losses(tree: Tree) -> dict[str, Number]:
    return {cause: count for cause, count in tree.profile.losses.items() if number(count)}


def lost(tree: Tree) -> dict[str, Number]:
    """The losses that make totals too low."""
    return {cause: count for cause, count in losses(tree).items() if cause not in _NOT_LOST}


def in_words(counts: dict[str, Number]) -> str:
    words = {cause.replace("_", " "): count for cause, count in counts.items()}
    return ", ".join(f"{count:,} {cause.removesuffix('s') if count == 1 else cause}" for cause, count in words.items())


def identity(tree: Tree) -> list[str]:
    """What ran, and where."""
    run, found = tree.profile.run, []
    if command := run.get("command"):
        words = [str(word) for word in command] if isinstance(command, list) else [str(command)]
        found.append(cut(" ".join([file_name(words[0]), *words[1:]]), 60))
    if files := number(run.get("files")):
        found.append(f"sum of {counted(files, 'file')}")
    if run.get("rank") is not None and run.get("world_size") != 1:
        found.append(f"rank {run['rank']}" + (f" of {run['world_size']}" if run.get("world_size") else ""))
    devices = tree.profile.devices
    names = Counter(device_name(kind, device_facts(tree, (kind, index))) for kind in devices for index in devices[kind])
    found += [name if count == 1 else f"{count} x {name}" for name, count in names.items()]
    if tree.on_cpu:
        found.append("cpu backend")
    return [printable(fact) for fact in found]


def timing(tree: Tree) -> list[str]:
    """Wall, busy and summed time of the whole run. They differ when the device idles, and when streams overlap."""
    wall, active, found = number(tree.profile.run.get("wall_time_ns")), active_ns(tree), []
    if wall:
        found.append(f"wall {duration(wall)}")
    if active and abs(wall - active) > 0.01 * wall:
        found.append(f"recorded {duration(active)}")
    busy = busy_times(tree)
    for (_, index), ns in busy.items():
        part = f" ({share(ns, active)})" if active > 0 else ""
        found.append(f"GPU {printable(index) + ' ' if len(busy) > 1 else ''}busy {duration(ns)}{part}")
    if (summed := tree.origin.numbers(TIME)[0]) and not tree.on_cpu:
        found.append(f"summed GPU time {duration(summed)}")
    if tree.profile.losses and not losses(tree) and not tree.on_cpu:
        found.append("0 records lost")
    return found


def problems(tree: Tree) -> list[str]:
    """Whatever makes the numbers less than the whole truth."""
    run, found = tree.profile.run, []
    if run.get("complete") is False:
        found.append(f"Incomplete: {run.get('incomplete_reason') or 'the recording did not reach its end'}")
    if counts := losses(tree):
        found.append(f"Losses: {in_words(counts)}")
    found += [f"Error: {error}" for error in _texts(run.get("errors"))]
    return [printable(problem) for problem in found]


def remarks(tree: Tree) -> list[str]:
    return [printable(f"Note: {note}") for note in _texts(tree.profile.run.get("notes"))]


def _texts(value: object) -> list[str]:
    return [str(item) for item in value] if isinstance(value, list) else []
