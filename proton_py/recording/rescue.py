"""Writes the profiles of a job that a signal is ending while one of its threads keeps the GIL.

The collector needs no GIL. It starts `main` in another process and gives it the sums, with what has been left here.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from typing import Any

from proton_backends import _native
from proton_backends.sums import Sums

from ..errors import say
from . import helper_process, writing
from .output import Output
from .recipe import Recipe

SESSION = 0  # in place of a phase's id

_native.set_rescue_command(
    [os.fsencode(word) for word in helper_process.command(__name__)] if sys.executable else [b"python3"]
)


def leave_session(session: int, run: dict[str, Any], output: Output, has_parts: bool, format: str) -> None:
    _native.leave_for_rescue(session, SESSION, json.dumps([run, vars(output), has_parts, format]))


def leave_phase(session: int, phase: int, recipe: Recipe) -> None:
    """The count of steps is left out, because it would be as old as this call."""
    _native.leave_for_rescue(session, phase, json.dumps(vars(recipe) | {"run": None, "steps": 0}))


def forget(session: int, phase: int) -> None:
    _native.leave_for_rescue(session, phase, "")


def main() -> None:
    given = json.load(sys.stdin.buffer)
    reason = f"{signal.Signals(given['signal']).name} ended the job while its interpreter was stuck in native code"
    for (run, output, has_parts, format), fields, dump in given["phases"]:
        recipe, sums = Recipe(**fields | {"run": run}), Sums(dump)
        try:
            profile = recipe.profile(sums, reason, is_last=True)
            writing.last(profile, recipe, sums.trace_length, Output(**output), has_parts, format)
        except OSError as error:
            say(f"the profile is lost: {error}")
