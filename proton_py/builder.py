"""Grows a tree in any order and turns it into a Profile."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from .errors import UsageError
from .model import ROOT, Profile
from .rules import BUILT_IN_RULES, COUNT, TIME, Rule, Value, storable


class TreeBuilder:
    """Nodes are integers, and 0 is the root. Siblings of equal name, kind and device are one node."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, str, str, Hashable], int] = {}
        self._frames = [(ROOT, "scope")]
        self._children: list[list[int]] = [[]]
        self._own: list[dict[str, Any]] = [{}]
        self._rules = {TIME: Rule.INCLUSIVE, COUNT: Rule.INCLUSIVE}

    def child(self, parent: int, name: str, kind: str = "scope", device: Hashable = None) -> int:
        """Finds or makes a node. `device` only keeps siblings apart; it sets no metric."""
        node = self._ids.setdefault((parent, name, kind, device), len(self._frames))
        if node == len(self._frames):
            self._frames.append((name, kind))
            self._children.append([])
            self._own.append({})
            self._children[parent].append(node)
        return node

    def own(self, node: int) -> Mapping[str, Any]:
        """The values that a node has so far."""
        return self._own[node]

    def add(self, node: int, metric: str, value: Value, rule: Rule | None = None) -> None:
        """Combines a value into a node. Only a built-in metric needs no rule."""
        rule = rule or BUILT_IN_RULES[metric]
        if (known := self._rules.setdefault(metric, rule)) is not rule:
            raise UsageError(f"the metric {metric!r} is both {known.value} and {rule.value}; rename one of the two")
        own = self._own[node]
        own[metric] = rule.combine(own[metric], value) if metric in own else storable(value)

    def add_all(self, node: int, values: Mapping[str, Value]) -> None:
        """Combines built-in metrics into a node."""
        for metric, value in values.items():
            self.add(node, metric, value)

    def build(self, *, extras: Mapping[int, Any] | None = None, **facts: Any) -> Profile:
        """Ends the building. `facts` are a Profile's `devices`, `run`, `busy_ns` and `losses`."""
        order: list[int] = []
        parents: list[int] = []
        stack = [(0, -1)]
        while stack:
            node, parent = stack.pop()
            stack += [(child, len(order)) for child in reversed(self._children[node])]
            order.append(node)
            parents.append(parent)
        return Profile(
            parents=parents,
            names=[self._frames[node][0] for node in order],
            kinds=[self._frames[node][1] for node in order],
            own=[self._own[node] for node in order],
            rules=self._rules,
            extras=extras and {index: extras[node] for index, node in enumerate(order) if node in extras},
            **facts,
        )
