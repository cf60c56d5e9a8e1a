"""This process's place in a job of many, as launchers put it into the environment."""

from __future__ import annotations

import os
from typing import NamedTuple

# The rank, and the number of ranks.
_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMIX_RANK", "PMIX_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)


class Rank(NamedTuple):
    number: int
    world_size: int | None
    is_one_of_several: bool


def current() -> Rank | None:
    for rank_name, size_name in _VARIABLES:
        if (number := _number(rank_name)) is not None:
            size = _number(size_name)
            is_lone_slurm_job = size is None and rank_name == "SLURM_PROCID"
            return Rank(number, size, number > 0 or not (size == 1 or is_lone_slurm_job))
    return None


def attempt() -> str:
    """How often the job and then its workers were restarted, or nothing for the first attempt."""
    job, workers = _number("SLURM_RESTART_COUNT") or 0, _number("TORCHELASTIC_RESTART_COUNT") or 0
    return f"{job}-{workers}" if job else str(workers or "")


def identity() -> str:
    """Differs between a launcher and its workers, and is the same for a worker and its helpers."""
    return ",".join(os.environ.get(name, "") for name in ("LOCAL_RANK", *(rank for rank, _ in _VARIABLES)))


def _number(name: str) -> int | None:
    value = os.environ.get(name, "").strip()
    return int(value) if value.isdecimal() else None
