"""Imports run one way: proton_backends <- proton_py <- proton_viewer <- proton_py.cli."""

import ast
import importlib.util
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ("proton_backends", "proton_py", "proton_viewer", "proton_py.cli")
FOLDERS = (ROOT / "backends" / "proton_backends", ROOT / "proton_py", ROOT / "viewer" / "proton_viewer")


def layer(module):
    return max((rank for rank, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")), default=-1)


def imports(path, package):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def test_no_layer_imports_one_above_it():
    found = []
    for folder in FOLDERS:
        for path in folder.rglob("*.py"):
            package = ".".join(path.parent.relative_to(folder.parent).parts)
            found += [(package, path.name, module) for module in imports(path, package)]
    assert {layer(package) for package, _, _ in found} == {0, 1, 2, 3}
    assert [entry for entry in found if layer(entry[2]) > layer(entry[0])] == []
