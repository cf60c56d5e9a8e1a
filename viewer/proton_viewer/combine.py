"""Makes one profile of several, for the commands that take `FILE...`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from proton_py.builder import TreeBuilder
from proton_py.model import Profile

from .tree import Tree


def summed(profiles: Iterable[Profile]) -> Profile:
    """Sums the trees by path. Wall and busy times belong to one process each, so the sum has none."""
    builder = TreeBuilder()
    devices: dict[str, dict[str, Any]] = {}
    losses: Counter[str] = Counter()
    runs = []
    for profile in profiles:
        tree, nodes = Tree(profile), [0]
        for index, (parent, name, kind) in enumerate(zip(tree.parents, tree.names, tree.kinds, strict=True)):
            if index:
                nodes.append(builder.child(nodes[parent], name, kind, tree.device(index)))
            for metric, value in tree.own[index].items():
                builder.add(nodes[index], metric, value, tree.rules[metric])
        for kind, by_id in profile.devices.items():
            for device, facts in by_id.items():
                # Where the files' devices of one id differ, what is left names no peak that would be wrong for some.
                known = devices.setdefault(kind, {}).setdefault(device, facts)
                devices[kind][device] = _common([known, facts])
        losses.update(profile.losses)
        runs.append(profile.run)
    run = {key: value for key, value in _common(runs).items() if key in ("command", "backend", "world_size")}
    for key in ("errors", "notes"):
        run[key] = list(dict.fromkeys(str(text) for each in runs for text in each.get(key) or ()))
    partial = sum(each.get("complete") is False for each in runs)
    run |= {"files": len(runs), "complete": not partial}
    if partial:
        run["incomplete_reason"] = f"{partial} of the {len(runs)} files did not reach the end of the run"
    return builder.build(devices=devices, run=run, losses=losses)


def _common(tables: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in tables[0].items() if all(table.get(key) == value for table in tables)}
