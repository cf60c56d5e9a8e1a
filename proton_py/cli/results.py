"""What `view`, `diff` and `bench` do with benchmark results."""

from __future__ import annotations

import argparse
import io
import json
import sys
from collections.abc import Sequence

from proton_viewer import benchmark_columns, benchmark_sheet, benchmark_terminal
from proton_viewer.benchmark_sheet import Comparison, Results, Side
from proton_viewer.text import Screen, printable

from ..bench.results import read_for_viewing
from ..errors import UsageError, say
from ..formats import nvbench
from . import viewing

_FOR_TREES = {"threshold": "-t", "depth": "-d", "format": "-f", "print_sorted": "--print-sorted"}


def show(args: argparse.Namespace) -> Comparison | None:
    refused = _FOR_TREES | ({"metrics": "-m", "peak": "--peak"} if args.diff_profile else {})
    for name, flag in refused.items():
        if (value := getattr(args, name)) or (value is not False and value == 0):
            raise UsageError(
                f"{flag} does not apply to {'a diff of ' * bool(args.diff_profile)}benchmark results; drop it"
            )
    if args.diff_profile and len(args.files) > 1:
        raise UsageError("benchmark results are not summed; compare one file with one")
    query = viewing.query_of(args)
    paths = [*filter(None, [args.diff_profile]), *args.files]
    _check_kinds(paths)
    sides = [Side.of(path, read_for_viewing(path), query.include, query.exclude, query.peaks) for path in paths]
    if args.list:
        known = benchmark_columns.available([timing for side in sides for timing in side.timings])
        listed = [column.name for column in known.values()]
        print(
            json.dumps({"metrics": listed})
            if args.json
            else Screen.of(sys.stdout).encodable("\n".join(map(printable, listed)))
        )
        return None
    sheet = Comparison.of(*sides) if args.diff_profile else Results.of(sides, query.metrics)
    emit(sheet, args)
    return sheet if isinstance(sheet, Comparison) else None


def _check_kinds(paths: Sequence[str]) -> None:
    """What is wrong with a file that is neither kind is said by the reader of profiles."""
    from ..formats import load

    for path in paths:
        if not nvbench.holds_results(path):
            load(path)
            raise UsageError(f"{path} is a profile, and the other file holds benchmark results; give files of one kind")


def emit(sheet: Results | Comparison, args: argparse.Namespace) -> None:
    screen = Screen.of(sys.stdout)
    if args.json:
        benchmark_sheet.write_json(sheet, sys.stdout)
    elif args.csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        for side in sheet.sides if isinstance(sheet, Results) else (sheet.base, sheet.new):
            if not side.run["complete"]:  # a CSV file has no place for it
                say(f"{side.title} is incomplete: {side.run.get('incomplete_reason')}")
        for warning in sheet.warnings() if isinstance(sheet, Comparison) else ():
            say(warning)
        benchmark_sheet.write_csv(sheet, sys.stdout)
    elif isinstance(sheet, Comparison):
        print(benchmark_terminal.comparison(sheet, screen))
    else:
        print(benchmark_terminal.results(sheet, screen, args.all))
