"""Joins the profiles of many ranks by path, one at a time. A merged profile can be merged again, to the same result."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ..errors import ProfileError, UsageError
from ..model import Profile
from .folders import files_in

__all__ = ["files_in", "load_or_merge", "merge"]

Source: TypeAlias = Profile | str | os.PathLike[str]

_FILES_PER_WORKER = 16  # fewer do not pay for a process and for merging its result
_MOST_WORKERS = 8  # each takes about 25 MiB


def merge(sources: Source | Iterable[Source], *, jobs: int | None = 1) -> Profile:
    """One profile of several: sums by path, with each node's spread over the ranks.

    A source is a Profile, a file or a folder. `jobs` is the number of processes to fork, or None for one on each
    core; leave it at 1 in a process that has other threads.
    """
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise UsageError(f"the number of jobs is {jobs!r}; give a whole number from 1")
    found = (each for source in _several(sources) for each in _expanded(source))
    if jobs == 1:
        return _merged(found)
    listed = list(found)
    workers = min(jobs or min(len(os.sched_getaffinity(0)), _MOST_WORKERS), len(listed) // _FILES_PER_WORKER)
    return _merged(listed) if workers < 2 else _merged_by(workers, listed)


def load_or_merge(sources: Source | Iterable[Source], *, jobs: int | None = 1) -> Profile:
    """As `merge`, but a single profile stays as it is."""
    found = [each for source in _several(sources) for each in _expanded(source)]
    if len(found) != 1:
        return merge(found, jobs=jobs)
    return found[0] if isinstance(found[0], Profile) else Profile.load(found[0])


def _several(sources: Source | Iterable[Source]) -> Iterable[Source]:
    return sources if isinstance(sources, Iterable) and not isinstance(sources, str | bytes) else [sources]


def _expanded(source: object) -> Sequence[Profile | str]:
    if isinstance(source, Profile):
        return [source]
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"expected a Profile or a path, not {type(source).__name__}; a recording's is `run.result`")
    return files_in(os.fspath(source))


def _merged(sources: Iterable[Profile | str]) -> Profile:
    from .merger import Merger

    merger = Merger()
    for source in sources:
        merger.add(source)
    return merger.result()


def _merged_by(workers: int, sources: list[Profile | str]) -> Profile:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    from . import merger  # noqa: F401  # imported once, and shared with the workers

    # Each takes a run of neighbours, because ties and properties go by the order of the files.
    parts = [sources[len(sources) * part // workers : len(sources) * (part + 1) // workers] for part in range(workers)]
    try:
        with ProcessPoolExecutor(workers - 1, multiprocessing.get_context("fork")) as pool:
            others = pool.map(_merged, parts[1:])
            return _merged(each for results in (parts[0], others) for each in results)
    except BrokenProcessPool:
        raise ProfileError("a worker was killed while merging, most likely for memory; try `merge --jobs 1`") from None
