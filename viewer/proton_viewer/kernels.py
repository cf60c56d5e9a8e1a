"""Kernels summed across their call paths, and the callers of each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from proton_py.builder import TreeBuilder
from proton_py.errors import UsageError
from proton_py.rules import (
    CALLS,
    COUNT,
    CPU_TIME,
    DEVICE_ID,
    DEVICE_TYPE,
    LAUNCH_SHAPE,
    MAX_TIME,
    MIN_TIME,
    NUM_SAMPLES,
    TIME,
    Number,
    Rule,
)

from . import filters
from .columns import Column, Metrics
from .query import Query, filtered, finish, peak_notes
from .roofline import work_metrics
from .sheet import Sheet
from .tree import DEVICE_WORK, Tree, built, number
from .units import duration

NO_CALLER = "(no scope)"


def listed_nodes(tree: Tree) -> list[int]:
    """The kernels. Where the host was the device, the nodes that have time of their own."""
    if tree.on_cpu:
        return [index for index, own in enumerate(tree.own) if index and TIME in own]
    return [index for index, kind in enumerate(tree.kinds) if kind == "kernel"]


def by_kernel(tree: Tree, callers: Callable[[str], bool] | None = None) -> Tree:
    """A root with one child for each kernel and device. With `callers`, the matching ones with their paths inverted."""
    builder, rules = TreeBuilder(), {**tree.rules, MIN_TIME: Rule.MIN, MAX_TIME: Rule.MAX}
    work = list(work_metrics(tree).values())
    rate_ns: dict[int, Number] = {}  # a kernel's rates leave out the call paths that declare no work
    for index in listed_nodes(tree):
        if callers and not callers(tree.names[index]):
            continue
        device = tree.device(index)
        node = builder.child(0, tree.names[index], tree.kinds[index], device)
        if device:
            builder.add_all(node, {DEVICE_TYPE: device[0], DEVICE_ID: device[1]})
        if callers:
            path = [(tree.names[above], tree.kinds[above]) for above in tree.ancestors(index)]
            for name, kind in path or [(NO_CALLER, "scope")]:
                node = builder.child(node, name, kind)
        longest = number(tree.own[index].get(MAX_TIME)) >= number(builder.own(node).get(MAX_TIME))
        values = list(_values(tree, index, work))
        for metric, value in values:
            if longest or metric not in LAUNCH_SHAPE:
                builder.add(node, metric, value, rules[metric])
        if work and not any(value for metric, value in values if metric in work):
            rate_ns[node] = rate_ns.get(node, 0) - number(tree.own[index].get(TIME))
    return built(builder, tree, rate_ns).knowing(rules)


def _values(tree: Tree, index: int, work: list[str]) -> Iterator[tuple[str, Any]]:
    """What one call path adds to its kernel: its own values, its samples, and the work of a scope that is all it."""
    own = tree.own[index]
    yield from own.items()
    if tree.on_cpu:
        return
    for below in range(index + 1, tree.ends[index]):
        if tree.kinds[below] == "line":
            yield from ((name, value) for name, value in tree.own[below].items() if tree.rules[name].propagates)
    if MAX_TIME not in own and TIME in own:  # Triton's Proton keeps no extremes, and a single launch is its own
        yield from dict.fromkeys((MIN_TIME, MAX_TIME), own[TIME] if own.get(COUNT) == 1 else None).items()
    for above in tree.ancestors(index) if work and own.get(TIME) else ():
        if tree.totals(TIME)[above] != own[TIME] or tree.rate_ns.get(above):
            break
        yield from ((metric, tree.own[above][metric]) for metric in work if metric in tree.own[above])


def top(tree: Tree, query: Query, callers: str | None = None) -> Sheet:
    matches = None if callers is None else filters.matcher(callers, "callers")
    (result,), warnings = filtered(query, tree)
    summed = by_kernel(result.tree, matches)
    if len(summed) == 1 and callers is not None:
        raise UsageError(f"no kernel matches the callers pattern '{callers}'; `top --all` lists their names")
    metrics = Metrics(summed, query.peaks)
    columns = metrics.columns(query.metrics) or default_columns(metrics)
    notes = result.notes + _notes(result.tree, summed.numbers(TIME)[0], callers)
    notes += peak_notes(metrics, columns, bool(query.metrics))
    return finish(Sheet(summed, columns, notes, rooted=False), query, warnings)


def default_columns(metrics: Metrics) -> list[Column]:
    tree = metrics.tree
    if tree.on_cpu:
        titles = {"time/ns": "self time", "time/%": "share", CALLS: CALLS, "avg_time/ns": "mean"}
        return [metrics.titled(name, title) for name, title in titles.items() if name != CALLS or CALLS in tree.rules]
    if not tree.numbers(TIME)[0] and (NUM_SAMPLES in tree.rules or "cycles" in tree.rules):
        counter = NUM_SAMPLES if NUM_SAMPLES in tree.rules else "cycles"
        return [metrics.column(counter), metrics.titled(f"{counter}/%", "share")]
    titles = {"time/ns": "GPU time", "time/%": "share", COUNT: COUNT, "avg_time/ns": "mean"}
    if MAX_TIME in tree.origin.rules:
        titles |= {"min_time/ns": "min", "max_time/ns": "max"}
    return [metrics.titled(name, title) for name, title in titles.items()] + metrics.rates()


def _notes(tree: Tree, listed: Number, callers: str | None) -> list[str]:
    if callers is not None:
        return ["Each row below a kernel calls the row above it. Shares are of the matching kernels."]
    if not listed_nodes(tree):
        return ["This profile has no kernels" + ("; `view` shows its host time." if CPU_TIME in tree.rules else ".")]
    kinds = DEVICE_WORK - {"kernel"}
    if copies := sum(number(own.get(TIME)) for kind, own in zip(tree.kinds, tree.own, strict=True) if kind in kinds):
        return [f"Shares are of the kernels' {duration(listed)}. Copies and memsets took another {duration(copies)}."]
    return []
