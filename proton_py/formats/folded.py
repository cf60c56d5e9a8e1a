"""Writes folded stacks, the input of flamegraph.pl and inferno: `outer;inner;kernel 1234` on each line."""

from __future__ import annotations

import functools
from typing import BinaryIO

from ..model import Profile
from . import weights


def write(profile: Profile, file: BinaryIO, metric: str | None = None) -> None:
    _, column = next(weights.columns(profile, metric))
    whole = [round(weight) for weight in column]
    frames = list(map(functools.cache(_frame), profile._names))
    for path in weights.stacks(profile, whole):
        file.write(b"%s %d\n" % (b";".join([frames[index] for index in path]), whole[path[-1]]))


def _frame(name: str) -> bytes:
    """The format has no quoting, so what would end a frame or a line is written as an escape."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in name).replace(";", r"\x3b")
    if text.startswith("#"):  # readers take such a line for a comment
        text = r"\x23" + text[1:]
    return (text.strip() or "[unnamed]").encode()
