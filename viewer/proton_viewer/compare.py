"""The difference between two profiles, node by node, and the gate that CI hangs on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from proton_py.builder import TreeBuilder
from proton_py.errors import UsageError
from proton_py.rules import DEVICE_ID, DEVICE_TYPE, TIME

from .columns import Column, Metrics
from .query import Query, filtered, finish
from .sheet import Sheet
from .tree import DEVICE_WORK, Tree, built, is_number
from .units import cell


class _Union(NamedTuple):
    tree: Tree
    sides: list[list[int | None]]  # for base and new: where each node of the union is in that tree


def diff(base: Tree, new: Tree, query: Query, reshape: Callable[[Tree], Tree] | None = None) -> Sheet:
    """New minus base. `reshape` turns each filtered tree into the one to compare, such as its list of kernels."""
    results, warnings = filtered(query, base.knowing(new.rules), new.knowing(base.rules))
    trees = [reshape(result.tree) if reshape else result.tree for result in results]
    before, after = (Metrics(tree, query.peaks) for tree in trees)
    union = _union(*trees)
    if query.metrics:
        pairs = list(zip(before.columns(query.metrics), after.columns(query.metrics), strict=True))
    else:
        chooser = after if new.numbers(TIME)[0] else before
        chosen = [column for column in chooser.defaults() if column.additive and column.style != "percent"]
        pairs = [(before.like(column), after.like(column)) for column in chosen if column.name != "self_time/ns"]
    notes = [f"{side}: {note}" for side, result in zip(("Base", "New"), results, strict=True) for note in result.notes]
    sheet = Sheet(union.tree, [_difference(*pair, union.sides) for pair in pairs], notes, rooted=reshape is None)
    sheet.base = trees[0]
    sheet.statuses = [
        "added" if old is None else "removed" if now is None else None for old, now in zip(*union.sides, strict=True)
    ]
    return finish(sheet, query, warnings)


def _union(base: Tree, new: Tree) -> _Union:
    """Nodes pair by name. Devices keep them apart only where a run used several: two ranks can then be compared."""
    by_device = len(base.devices) > 1 or len(new.devices) > 1
    builder = TreeBuilder()
    places: dict[int, list[int | None]] = {0: [0, 0]}
    for side, tree in ((1, new), (0, base)):
        nodes = [0]
        for index in range(1, len(tree)):
            parent, name, kind = nodes[tree.parents[index]], tree.names[index], tree.kinds[index]
            device = tree.device(index) if kind in DEVICE_WORK else None
            for twin in count():  # siblings that a file left unmerged pair in their order
                node = builder.child(parent, name, kind, (device[1] if device and by_device else None, twin))
                if places.setdefault(node, [None, None])[side] is None:
                    break
            places[node][side] = index
            nodes.append(node)
            if device and not builder.own(node):
                builder.add_all(node, {DEVICE_TYPE: device[0], DEVICE_ID: device[1]})
    profile, places = built(builder, places, new)
    union = Tree(profile, new.origin)
    union.devices = sorted({*base.devices, *new.devices}) if by_device else new.devices
    return _Union(union, [[places[index][side] for index in range(len(union))] for side in (0, 1)])


def _difference(base: Column, new: Column, sides: list[list[int | None]]) -> Column:
    def spread(column: Column, places: Sequence[int | None]) -> list[Any]:
        absent = 0 if column.additive else None  # a missing node took no time, but has no rate
        return [absent if place is None else column.values[place] for place in places]

    old, now = spread(base, sides[0]), spread(new, sides[1])
    totals = (base.total, new.total)
    return new._replace(
        values=list(map(_minus, now, old)), base=old, new=now, total=_minus(*totals[::-1]), totals=totals
    )


def _minus(new: Any, base: Any) -> Any:
    if is_number(new) and is_number(base):
        return new - base
    if isinstance(new, str | list) and isinstance(base, str | list):
        return new if new == base else f"{cell(base, 'plain')} -> {cell(new, 'plain')}"
    return None


def gate(sheet: Sheet, allowed: float) -> tuple[bool, str]:
    """Whether the total of the first column got no more than `allowed` percent worse, and the evidence."""
    column = sheet.columns[0]
    base, new = column.totals
    if column.style == "percent":
        raise UsageError(f"the total of {column.name} is always 100; put the metric itself first for --fail-above")
    if not (is_number(base) and is_number(new)) or not (base or new):
        raise UsageError(f"--fail-above needs a total of {column.name} in both profiles; put another metric first")
    if base and not new and column.better < 0:
        raise UsageError(f"the new profile has no {column.name} at all, so --fail-above has nothing to judge")
    passed = (base - new) * column.better * 100 <= allowed * abs(base)
    change = f"{100 * (new - base) / abs(base):+.2f}%" if base else "from nothing"
    limit = f"{'within' if passed else 'past'} the limit of {'-' if column.better > 0 else '+'}{allowed:g}%"
    return (
        passed,
        f"{column.title} went from {cell(base, column.style)} to {cell(new, column.style)} ({change}), {limit}",
    )
