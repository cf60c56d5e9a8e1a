"""How a sweep or a search tells of its progress."""

from collections.abc import Callable

Report = Callable[[str, int, int], None]
"""Is told what is measured next, and how many of how many are done."""


def ignore(activity: str, done: int, total: int) -> None:
    pass
