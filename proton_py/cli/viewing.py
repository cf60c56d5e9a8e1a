"""What the commands that show a profile share: their options, reading their files, and printing."""

from __future__ import annotations

import argparse
import contextlib
import gc
import io
import sys
from collections.abc import Callable, Iterator, Sequence

from proton_viewer import facts, records
from proton_viewer.api import title_of
from proton_viewer.names import FRAME_FORMATS
from proton_viewer.query import Query
from proton_viewer.roofline import parse_peaks
from proton_viewer.sheet import Sheet
from proton_viewer.terminal import Look
from proton_viewer.text import Screen
from proton_viewer.tree import Tree

from ..errors import say
from ..merging import load_or_merge


def add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a profile, a trace or a folder; several are merged")


def add_filters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--include", metavar="RE", action="append", help="keep only the paths through names that match")
    add("-e", "--exclude", metavar="RE", action="append", help="take matching names and all below out of every total")


def add_peaks(parser: argparse.ArgumentParser) -> None:
    help = "a device's peak per second, as in flops16=989T,bytes=3.35T; 1:bytes=2T is for device 1 alone"
    parser.add_argument("--peak", metavar="WORK=RATE", action="append", default=[], help=help)


def add_source_folders(parser: argparse.ArgumentParser) -> None:
    help = "where to look for source files that have moved since the run"
    parser.add_argument("--source-dir", metavar="DIR", action="append", default=[], help=help)


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="fold no row, and keep the profiler's own work")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--json", action="store_true", help="print every row as JSON")
    group.add_argument("--csv", action="store_true", help="print every row as CSV")


def add_table_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-m", "--metrics", metavar="M1,M2", action="append", help="the columns, such as time/ms,time/%%,tflop/s,util")
    add_filters(parser)
    add("-t", "--threshold", metavar="X", type=float, help="hide rows whose first metric is below X")
    add("-d", "--depth", metavar="N", type=int, help="show N levels")
    add("-f", "--format", choices=FRAME_FORMATS, help="how frames are named; `full` shortens no name")
    add_peaks(parser)
    add_output(parser)


def query_of(args: argparse.Namespace) -> Query:
    """The checked options. Those that a command lacks keep their defaults."""
    given = vars(args)
    query = Query(
        metrics=given.get("metrics") or (),
        include=args.include or (),
        exclude=args.exclude or (),
        threshold=given.get("threshold"),
        depth=given.get("depth"),
        peaks=parse_peaks(given.get("peak", ())),
        overhead=given.get("all", False),
    )
    query.check()
    return query


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """A large tree has millions of objects and no cycle; Python would search them for one again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def read(files: Sequence[str]) -> Tree:
    return Tree(load_or_merge(files, jobs=None))


def look_of(args: argparse.Namespace) -> Look:
    return Look(title_of(args.files), title_of(args.diff_profile), args.all, args.format)


def emit(sheet: Sheet, args: argparse.Namespace, as_text: Callable[[Screen], str]) -> None:
    for warning in sheet.warnings:
        say(warning)
    flat = getattr(args, "print_sorted", False)
    if args.json:
        records.write_json(sheet, sys.stdout, flat)
    elif args.csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        for problem in facts.problems(sheet.tree):  # a CSV file has no place for them
            say(problem)
        records.write_csv(sheet, sys.stdout, flat)
    else:
        print(as_text(Screen.of(sys.stdout)))
