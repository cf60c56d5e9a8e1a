"""The `.hatchet` file: `[tree, devices]`, as docs/file-format.md describes it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

from ..errors import ProfileError
from ..model import Profile
from ..rules import BUILT_IN_RULES, Rule, unit_of

VERSION = 1
KEY = "proton_py"


def heads(profile: Profile) -> Iterator[dict[str, Any]]:
    """Yields each node as the file has it, less its children, in preorder."""
    for index, (name, kind, own) in enumerate(zip(profile._names, profile._kinds, profile._own, strict=True)):
        head: dict[str, Any] = {"frame": {"name": name, "type": kind}, "metrics": own}
        if index == 0:
            # Hatchet sums a metric up the tree only if the root has it.
            head["metrics"] = {name: 0 for name, rule in profile.rules.items() if rule is Rule.INCLUSIVE} | own
            head[KEY] = profile._extras.get(0, {}) | _header(profile)
        elif index in profile._extras:
            head[KEY] = profile._extras[index]
        yield head


def _header(profile: Profile) -> dict[str, Any]:
    return {
        "version": VERSION,
        "metrics": {name: {"rule": rule.value, "unit": unit_of(name)} for name, rule in profile.rules.items()},
        "run": profile.run,
        "busy_ns": profile.busy_ns,
        "losses": dict(profile.losses),
    }


def to_literal(profile: Profile) -> list[Any]:
    """The file's content as Python objects."""
    nodes: list[dict[str, Any]] = []
    for head, parent in zip(heads(profile), profile._parents, strict=True):
        metrics = {name: value.copy() if isinstance(value, list) else value for name, value in head["metrics"].items()}
        nodes.append(head | {"metrics": metrics, "children": []})
        if parent >= 0:
            nodes[parent]["children"].append(nodes[-1])
    return [nodes[0], profile.devices]


def write(profile: Profile, file: BinaryIO) -> None:
    """One node to a line. The nesting is written by hand, because JSON encoders recurse."""
    encode = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
    open_nodes = [-1]
    file.write(b"[")
    for index, (head, parent) in enumerate(zip(heads(profile), profile._parents, strict=True)):
        closed = 0
        while open_nodes[-1] != parent:
            open_nodes.pop()
            closed += 1
        open_nodes.append(index)
        file.write(f'{"]}" * closed}{"," * bool(closed)}\n{encode(head)[:-1]},"children":['.encode())
    file.write(f"{']}' * (len(open_nodes) - 1)},\n{encode(profile.devices)}]\n".encode())


def from_literal(document: Any) -> Profile:
    """Takes over a parsed file, ours or one of Triton's Proton."""
    try:
        return _from_literal(document)
    except ProfileError:
        raise
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ProfileError(f"it is not a hatchet tree ({type(error).__name__}: {error})") from error


def _from_literal(document: Any) -> Profile:
    root = document[0]
    header = dict(root.get(KEY, {}))
    if (version := header.pop("version", VERSION)) > VERSION:
        raise ProfileError(f"it has format version {version} and this release reads {VERSION}; upgrade proton-py")
    parents: list[int] = []
    names, kinds, own, extras = [], [], [], {}
    stack = [(root, -1)]
    while stack:
        node, parent = stack.pop()
        index = len(parents)
        parents.append(parent)
        names.append(str(node["frame"]["name"]))
        kinds.append(str(node["frame"].get("type", "function")))
        own.append(node.get("metrics", {}))
        if KEY in node:
            extras[index] = node[KEY]
        stack += [(child, index) for child in reversed(node.get("children", ()))]
    rules = {name: Rule(entry["rule"]) for name, entry in header.pop("metrics", {}).items()}
    for values in own:
        for name, value in values.items():
            if name not in rules:
                rules[name] = BUILT_IN_RULES.get(name, Rule.PROPERTY if isinstance(value, str) else Rule.INCLUSIVE)
    own[0] = {name: value for name, value in own[0].items() if value != 0 or rules[name] is not Rule.INCLUSIVE}
    facts = {key: header.pop(key, {}) for key in ("run", "busy_ns", "losses")}
    extras[0] = header
    devices = document[1] if len(document) > 1 else {}
    return Profile(
        parents=parents, names=names, kinds=kinds, own=own, rules=rules, devices=devices, extras=extras, **facts
    )
