"""Starts, pauses and ends recordings."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from .errors import say
from .recording import registry
from .recording.options import Options, check_format, is_disabled


def start(
    name: str | os.PathLike[str] | None = None,
    *,
    context: str | None = "shadow",
    data: str | None = "tree",
    backend: str | None = None,
    mode: Any = None,
    hook: Any = None,
    snapshot_every: float | None = None,
    steps: Sequence[int] | None = None,
    telemetry: bool = False,
    max_nodes: int | None = None,
    sample_kernels: str | None = None,
    sample_period: int | None = None,
    follow_threads: bool = True,
    toggle_signal: int | str | None = None,
) -> int | None:
    """Starts a session, or resumes the live one of this name, and returns its id.

    Returns None if profiling is switched off, and under the `proton-py` command, whose session it resumes.

    Args:
        name: the file's path without its extension; by default `proton`.
        context: `shadow` for scopes alone, or `python` for Python call paths too.
        data: `tree`, or `trace` to keep single events as well.
        backend: `cupti`, `rocprofiler` (or `roctracer`) or `cpu`; by default the one whose driver is there.
        mode: `pcsampling` or `periodic_flushing`, with options as in `pcsampling:interval=2048`.
        hook: `triton`, `torch`, `torch.ops`, an object like `hooks.Hook`, or a list of these.
        snapshot_every: seconds between rewrites of the file while the job runs.
        steps: records only the optimizer steps from the first up to, but not including, the second.
        telemetry: whether to record energy by scope, and each GPU's power, clocks and throttling.
        max_nodes: past this many call paths and kernels, new paths fold into `<overflow>`; by default a million.
        sample_kernels: a regular expression for the kernels to sample.
        sample_period: cycles between PC samples, rounded to a power of two.
        follow_threads: whether a thread with no scope of its own follows the thread that started the session.
        toggle_signal: a signal, such as `USR1`, that pauses or resumes the session and writes a snapshot.

    Raises:
        OSError: the file could not be written later.
        ProtonError: an argument is wrong, or the backend cannot be used.
    """
    keywords = dict(locals())
    if is_disabled():
        return None
    options = Options.checked(**{key: value for key, value in keywords.items() if key != "name"})
    if command := registry.of_the_command():
        command.activate()
        return None
    return registry.resume_or_open(name, options).id


def activate(session: int | None = None) -> None:
    """Resumes a session, or all of them."""
    for found in registry.chosen(session):
        found.activate()


def deactivate(session: int | None = None, flushing: bool = False) -> None:
    """Pauses a session, or all of them. With `flushing` it waits for the device, so that `data.get` is up to date."""
    chosen = registry.chosen(session)
    for found in chosen:
        found.deactivate()
    for found in chosen if flushing else ():
        found.catch_up()


def finalize(session: int | None = None, output_format: str | None = "") -> None:
    """Waits for the device, and writes and ends a session, or all of them.

    `output_format` is `hatchet`, `hatchet_msgpack` or `chrome_trace`; by default it follows from `data`.
    """
    check_format(output_format)
    ending = []
    for found in registry.chosen(session, may_have_ended=True):
        found.format = output_format or found.format
        if found is registry.of_the_command():  # it lasts until exit, since the script may start again
            found.deactivate()
            try:
                found.write_so_far(found.catch_up())
            except OSError as error:
                say(f"the profile could not be written ({error}); it is tried again at exit")
        else:
            ending.append(found)
    registry.close(ending)
