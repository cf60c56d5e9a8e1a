"""What the command prints at its end: a short tree, and how to see more."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys

from ..errors import ProtonError, say
from ..merging import load_or_merge
from ..recording.output import listed

_LARGEST_TO_SHOW = 64 << 20  # reading more would keep the user waiting


def main() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        show(sys.argv[1], is_quiet=False)


def show(manifest: str, is_quiet: bool) -> None:
    """Removes the manifest too."""
    paths = [_shorter(path) for path in listed(manifest)]
    with contextlib.suppress(OSError):
        os.unlink(manifest)
    if not paths:
        return say("no process recorded anything, so no file was written; add scopes, or try `-k torch`")
    if is_quiet:
        return None
    with contextlib.suppress(OSError, ProtonError):
        _show_tree(paths)
    if len(paths) <= 4:
        words = " ".join(map(shlex.quote, paths))
    else:
        start = os.path.commonprefix(paths)  # noqa: RUF071 - by character, since it starts a glob
        words = f"{shlex.quote(start)}*{os.path.splitext(paths[0])[1]}"
    return say(f"see more with: proton-py view {words}")


def _show_tree(paths: list[str]) -> None:
    from proton_viewer.terminal import summary

    if len(paths) > 1:
        say(f"wrote {len(paths)} files")
    if sum(map(os.path.getsize, paths)) > _LARGEST_TO_SHOW:
        return
    profile = load_or_merge(paths)
    if len(profile) > 1:
        print(summary(profile), file=sys.stderr)
    elif profile.run.get("notes"):  # the job has said them
        say("nothing was recorded")
    elif profile.run.get("backend") == "cpu":
        say("nothing was recorded: the cpu backend times scopes; add some, or try `-k torch`")
    else:
        say("no GPU work was seen; if there was some, `proton-py doctor` checks the set-up")


def _shorter(path: str) -> str:
    with contextlib.suppress(OSError):  # the working directory may be gone
        if not (relative := os.path.relpath(path)).startswith(("..", "-")):
            return relative
    return path
