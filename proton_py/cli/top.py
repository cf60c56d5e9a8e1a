"""`proton-py top`: kernels summed across their call paths."""

from __future__ import annotations

import argparse

from proton_viewer import kernels, terminal

from . import viewing


def configure(parser: argparse.ArgumentParser) -> None:
    viewing.add_files(parser)
    parser.add_argument(
        "--callers", metavar="RE", help="show the kernels that match, each with the paths that launch it"
    )
    viewing.add_table_options(parser)


@viewing.no_collection()
def execute(args: argparse.Namespace) -> int:
    asked = viewing.query_of(args)
    sheet = kernels.top(viewing.read(args.files), asked, args.callers)
    look = terminal.Look(viewing.title_of(args.files), everything=args.all, format=args.format)
    viewing.emit(sheet, args, lambda screen: terminal.render(sheet, screen, asked, look))
    return 0
