"""Reads and writes profiles."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import BinaryIO

from ..errors import ProfileError, UsageError
from ..model import Profile
from . import deep_json, hatchet, hatchet_msgpack
from .atomic import replacing

WRITERS: dict[str, Callable[[Profile, BinaryIO], None]] = {
    "hatchet": hatchet.write,
    "hatchet_msgpack": hatchet_msgpack.write,
}


def load(path: str | os.PathLike[str]) -> Profile:
    """Reads a profile in any supported format, which is detected by content."""
    with open(path, "rb") as file:
        data = file.read()
    try:
        parse = hatchet_msgpack.loads if data[:1] in (b"\x91", b"\x92") else deep_json.loads
        return hatchet.from_literal(parse(data))
    except ValueError as error:
        raise ProfileError(f"cannot read {os.fspath(path)}: {error}") from error


def save(profile: Profile, path: str | os.PathLike[str], format: str | None = None) -> None:
    if format is None:
        extension = os.path.splitext(path)[1][1:]
        format = extension if extension in WRITERS else "hatchet"
    if format not in WRITERS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(WRITERS)}")
    with replacing(path) as file:
        WRITERS[format](profile, file)
