"""Writes the profiles of a job that a signal is ending while one of its threads keeps the GIL.

The collector needs no GIL. It starts `main` in another process and gives it the sums, with what has been left here.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import sys
from typing import Any

from proton_backends import _native
from proton_backends.sums import Sums

from ..errors import ProtonError, say
from ..formats import load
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


def _recognise_snapshot(output: Output, recipe: Recipe, part: int | None, format: str) -> None:
    """The job may have got stuck between writing a snapshot and noting it, and then the file seems to be another's."""
    if (wanted := dataclasses.replace(output, started=sys.maxsize).path(part, format)) == output.path(part, format):
        return
    with contextlib.suppress(OSError, ProtonError):
        run = load(wanted).run
        if (run.get("pid"), run.get("start_time_ns")) == (output.pid, recipe.started):
            output.note_written(recipe.number, wanted, is_last=False)


def main() -> None:
    given = json.load(sys.stdin.buffer)
    reason = f"{signal.Signals(given['signal']).name} ended the job while its interpreter was stuck in native code"
    for (run, where, has_parts, format), fields, dump in given["phases"]:
        recipe, sums, output = Recipe(**fields | {"run": run}), Sums(dump), Output(**where)
        _recognise_snapshot(output, recipe, recipe.number if has_parts else None, format)
        try:
            profile = recipe.profile(sums, reason, is_last=True)
            writing.last(profile, recipe, sums.trace_length, output, has_parts, format)
        except OSError as error:
            say(f"the profile is lost: {error}")
