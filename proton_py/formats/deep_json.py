"""Parses JSON of any nesting depth. orjson is tried first; it gives up on deep trees, and this takes over."""

from __future__ import annotations

import json
import re
from typing import Any

MAX_NESTING = 200_000
_SPACE = re.compile(r"[ \t\r\n]*")


def loads(data: bytes) -> Any:
    """Raises ValueError if the data is not JSON."""
    try:
        import orjson
    except ImportError:  # `make gpu-check` installs nothing
        return _loads_without_recursion(data.decode())
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if not re.search("depth|recursion|surrogate", error.msg):
            raise
    return _loads_without_recursion(data.decode())


def _loads_without_recursion(text: str) -> Any:
    decoder = json.JSONDecoder()
    top: list[Any] = []
    stack: list[Any] = [top]
    at = 0

    def peek() -> str:
        nonlocal at
        at = _SPACE.match(text, at).end()  # type: ignore[union-attr]
        return text[at : at + 1]

    def expect(mark: str) -> None:
        if peek() != mark:
            raise json.JSONDecodeError(f"Expecting {mark!r}", text, at)

    while True:
        container = stack[-1]
        if isinstance(container, dict):
            expect('"')
            key, at = decoder.raw_decode(text, at)
            expect(":")
            at += 1
        value: Any
        opens = peek() in ("{", "[")
        value, at = ({} if text[at] == "{" else [], at + 1) if opens else decoder.raw_decode(text, at)
        if isinstance(container, dict):
            container[key] = value
        else:
            container.append(value)
        if opens:
            stack.append(value)
            if len(stack) > MAX_NESTING:
                raise ValueError(f"nested deeper than the limit of {MAX_NESTING} levels")
            if peek() not in ("}", "]"):
                continue
        while len(stack) > 1 and peek() == ("}" if isinstance(stack[-1], dict) else "]"):
            stack.pop()
            at += 1
        if len(stack) == 1:
            if peek():
                raise json.JSONDecodeError("Extra data", text, at)
            return top[0]
        expect(",")
        at += 1
