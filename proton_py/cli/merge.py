"""`proton-py merge`: joins the profiles of many ranks into one file."""

from __future__ import annotations

import argparse

from .. import formats
from ..errors import say
from ..merging import files_in, merge
from .convert import _check_output, _opened


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a profile, a trace, or a folder of them")
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="the file to write; - is stdout")
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=int, help="how many processes read (default: one for each core, up to 8)"
    )


def execute(args: argparse.Namespace) -> int:
    files = [file for path in args.files for file in files_in(path)]
    for file in files:
        _check_output(file, args.output)
    merged = merge(files, jobs=args.jobs)
    format = formats.format_of(args.output)
    with _opened(args.output, pack=args.output.lower().endswith(".gz") and format != "pprof") as stream:
        formats.module(format).write(merged, stream)
    run = merged.run
    if not run["complete"]:
        say(f"incomplete: {run['incomplete_reason']}")
    if args.output != "-":
        say(f"wrote {args.output} ({run['files']:,} file{'s' * (run['files'] != 1)}, {len(merged):,} nodes)")
    return 0
