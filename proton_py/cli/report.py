"""`proton-py report`: a profile as one offline HTML page."""

from __future__ import annotations

import argparse
import os

from proton_viewer import page
from proton_viewer.api import title_of
from proton_viewer.samples import SourceFiles

from ..errors import UsageError, say
from ..formats import replacing
from ..merging import files_in
from . import viewing


def configure(parser: argparse.ArgumentParser) -> None:
    viewing.add_files(parser)
    parser.add_argument("-o", "--output", metavar="OUT.html", required=True, help="the page to write")
    parser.add_argument("--base", metavar="FILE", help="a profile to compare against, in the page's diff mode")
    viewing.add_filters(parser)
    viewing.add_peaks(parser)
    viewing.add_source_folders(parser)
    parser.add_argument("--no-source", action="store_true", help="leave the text of sampled source lines out")


@viewing.no_collection()
def execute(args: argparse.Namespace) -> int:
    asked = viewing.query_of(args)
    for path in (file for given in filter(None, [*args.files, args.base]) for file in files_in(given)):
        if os.path.realpath(path) == os.path.realpath(args.output):
            raise UsageError(f"the report would replace the profile {path}; give -o another name")
    files = None if args.no_source else SourceFiles(args.source_dir)
    base = None if args.base is None else (viewing.read([args.base]), title_of(args.base))
    text = page.render(viewing.read(args.files), title_of(args.files), asked, files, base)
    with replacing(args.output) as file:
        file.write(text.encode())
    say(f"wrote {args.output}; open it in a browser")
    return 0
