"""Where the calling code is in the tree."""

from __future__ import annotations

from proton_backends import _native

from .recording import registry

__all__ = ["depth"]


def depth(session: int | None = 0) -> int | None:
    """How many scopes are open in this thread or task, or 0 when nothing is being profiled.

    All sessions share their scopes, so `session` only matters if it is None, as `start` returns it when profiling is
    switched off. Then the result is None too.
    """
    if session is None:
        return None
    return _native.depth() if registry.live() else 0
