"""`proton-py convert`: writes any profile or trace that we read in another format."""

from __future__ import annotations

import argparse
import contextlib
import gzip
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO, cast

from .. import formats
from ..errors import UsageError, say
from ..formats import reading


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a profile or a trace; its format is detected by content")
    parser.add_argument(
        "-o", "--output", metavar="OUT", required=True, help="the file to write; OUT.gz is packed, and - is stdout"
    )
    parser.add_argument(
        "--to", choices=formats.WRITERS, help="the format to write (default: the one that OUT's ending implies)"
    )
    parser.add_argument("-m", "--metric", help="what a flame graph's widths show (default: time)")


def execute(args: argparse.Namespace) -> int:
    format = args.to or formats.format_of(args.output)
    if args.metric is not None and format.startswith("hatchet"):
        raise UsageError(f"a {format} file holds every metric; drop --metric, or choose another format with --to")
    _check_output(args.file, args.output)
    profile, timeline = reading.read(args.file)
    writer = formats.module(format)
    with _opened(args.output, pack=args.output.lower().endswith(".gz") and format != "pprof") as file:
        if args.metric is not None:
            writer.write(profile, file, args.metric)
        elif timeline is not None and hasattr(writer, "write_timeline"):
            writer.write_timeline(timeline, profile, file)
        else:
            writer.write(profile, file)
    if args.output != "-":
        say(f"wrote {args.output} ({format}, {len(profile):,} node{'s' * (len(profile) != 1)})")
    return 0


def _check_output(source: str, output: str) -> None:
    """Comes first, since reading a trace may take minutes."""
    if output == "-":
        return
    if not output or os.path.isdir(output):
        raise UsageError(f"-o {output} is a folder; name a file")
    if not os.path.isdir(folder := os.path.dirname(output) or "."):
        raise UsageError(f"there is no folder {folder} to write in; create it first")
    if os.path.isfile(output) and os.path.exists(source) and os.path.samefile(source, output):
        raise UsageError(f"-o {output} would replace the input; choose another name")


@contextlib.contextmanager
def _opened(output: str, pack: bool) -> Iterator[BinaryIO]:
    if output == "-":
        yield sys.stdout.buffer
        return
    with formats.replacing(output) as file:
        if pack:
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield cast(BinaryIO, packed)
        else:
            yield file
