"""A sheet's rows for scripts: as objects, JSON and CSV. They have the numbers of the text, unrounded."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from .sheet import Sheet
from .text import printable
from .tree import Tree


class Row(NamedTuple):
    """One node. In a diff, `metrics` is new minus base, and `status` is `added`, `removed` or None."""

    path: tuple[str, ...]
    kind: str
    device: str | None
    metrics: dict[str, Any]
    status: str | None = None
    base: dict[str, Any] | None = None
    new: dict[str, Any] | None = None


def rows(sheet: Sheet, flat: bool = False) -> Iterator[Row]:
    """Parents before their children, heaviest first. With `flat`, the root and then all others by the first metric."""
    tree, columns = sheet.tree, sheet.columns
    for index in [*[0] * sheet.rooted, *sheet.sorted_order()] if flat else sheet.order():
        device = tree.device(index)
        metrics = {column.name: _plain(column.values[index]) for column in columns}
        row = Row(tree.path(index)[not sheet.rooted :], tree.kinds[index], device[1] if device else None, metrics)
        if sheet.statuses:
            base = {column.name: _plain(column.base[index]) for column in columns if column.base}
            new = {column.name: _plain(column.new[index]) for column in columns if column.new}
            row = row._replace(status=sheet.statuses[index], base=base, new=new)
        yield row


def _plain(value: Any) -> Any:
    """A copy that strict JSON can hold."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def run_of(sheet: Sheet) -> dict[str, Any]:
    """The run's facts. A file that does not say otherwise is complete."""
    found = _run(sheet.tree) | {"view_notes": [*sheet.notes, *sheet.warnings]}
    return found | {"base": _run(sheet.base)} if sheet.base else found


def _run(tree: Tree) -> dict[str, Any]:
    known = tree.facts()
    run: dict[str, Any] = _plain(dict(known.pop("run")) | known | {"losses": dict(known["losses"])})
    return run | {"complete": run.get("complete") is not False}


def write_json(sheet: Sheet, file: TextIO, flat: bool = False) -> None:
    encode = json.JSONEncoder(allow_nan=False).encode
    fields = Row._fields if sheet.statuses else Row._fields[:4]
    file.write(f'{{"run": {encode(run_of(sheet))},\n"rows": [')
    for at, row in enumerate(rows(sheet, flat)):
        file.write(("," if at else "") + "\n" + encode(dict(zip(fields, row, strict=False))))
    file.write("\n]}\n")


def write_csv(sheet: Sheet, file: TextIO, flat: bool = False) -> None:
    import csv

    names = [column.name for column in sheet.columns]
    sides = ["status", *(f"{side} {name}" for side in ("base", "new") for name in names)] if sheet.statuses else []
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_csv_cell, ["path", "name", "depth", "kind", "device", *names, *sides]))
    for row in rows(sheet, flat):
        cells = ["/".join(row.path), row.path[-1], len(row.path) - 1, row.kind, row.device, *row.metrics.values()]
        if row.base is not None and row.new is not None:
            cells += [row.status, *row.base.values(), *row.new.values()]
        writer.writerow(map(_csv_cell, cells))


def _csv_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. Numbers stay numbers."""
    if isinstance(value, list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
