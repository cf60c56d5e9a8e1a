"""`proton-py convert`: writes any profile or trace that we read in another format."""

from __future__ import annotations

import argparse

from proton_viewer.tree import Tree
from proton_viewer.units import counted

from .. import formats
from ..errors import UsageError
from ..formats import reading
from . import writing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a profile or a trace; its format is detected by content")
    writing.add_output_file(parser)
    parser.add_argument(
        "--to", choices=formats.WRITERS, help="the format to write (default: the one that OUT's ending implies)"
    )
    parser.add_argument("-m", "--metric", help="what a flame graph's widths show (default: time)")


def execute(args: argparse.Namespace) -> int:
    format = args.to or formats.format_of(args.output)
    if args.metric is not None and format.startswith("hatchet"):
        raise UsageError(f"a {format} file holds every metric; drop --metric, or choose another format with --to")
    writing.check(args.output, [args.file])
    profile, timeline = reading.read(args.file)
    writer = formats.module(format)
    with writing.opened(args.output, format) as file:
        if args.metric is not None:
            writer.write(profile, file, args.metric)
        elif timeline is not None and hasattr(writer, "write_timeline"):
            writer.write_timeline(timeline, profile, file)
        else:
            writer.write(profile, file)
    writing.say_problems(Tree(profile))
    writing.say_written(args.output, f" ({format}, {counted(len(profile), 'node')})")
    return 0
