"""Writes the profiles of a job that a signal is ending while one of its threads keeps the GIL.

The collector needs no GIL. It starts `main` in another process and gives it the sums, with what `arm` has left.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from dataclasses import asdict

from proton_backends import _native
from proton_backends.sums import Sums

from ..errors import say
from . import helper_process, writing
from .output import Output
from .recipe import Recipe

_COMMAND = [os.fsencode(word) for word in helper_process.command(__name__)] if sys.executable else [b"python3"]
_armed: dict[int, list[tuple[int, str]]] = {}  # by session
os.register_at_fork(after_in_child=_armed.clear)


def arm(session: int, recipes: dict[int, Recipe], output: Output | None, has_parts: bool, format: str) -> None:
    """`recipes` are the session's, by the collector's ids of their phases."""
    _armed.pop(session, None)
    if output and recipes:
        shared = [asdict(output), has_parts, format]
        _armed[session] = [(phase, json.dumps([vars(recipe), *shared])) for phase, recipe in recipes.items()]
    _native.set_rescue(_COMMAND, [entry for entries in list(_armed.values()) for entry in entries])


def main() -> None:
    given = json.load(sys.stdin.buffer)
    reason = f"{signal.Signals(given['signal']).name} ended the job while its interpreter was stuck in native code"
    for (fields, output, has_parts, format), dump in given["phases"]:
        recipe, sums = Recipe(**fields | {"steps": 0}), Sums(dump)  # the count is as old as the last `arm`
        try:
            profile = recipe.profile(sums, reason, is_last=True)
            writing.last(profile, recipe, sums.trace_length, Output(**output), has_parts, format)
        except OSError as error:
            say(f"the profile is lost: {error}")
