"""Finds the recordings that other profilers made on real GPUs. They are not part of the project.

`PROTON_PY_TEST_DATA` names their folder. Without it, a test that asks for one is skipped.
"""

import json
import os
from pathlib import Path

import pytest

VARIABLE = "PROTON_PY_TEST_DATA"


def folder() -> Path | None:
    return Path(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


def path(name: str) -> Path:
    """A recording, such as `"kineto/h100_bert.json.gz"`. One that is missing from the folder fails the test."""
    if (root := folder()) is None:
        pytest.skip(f"set {VARIABLE} to the folder of reference recordings")
    assert (root / name).exists(), f"{VARIABLE} is {root}, which has no {name}"
    return root / name


def names(prefix: str) -> list[str]:
    """The recordings with expected totals whose names start so, for `parametrize`. Empty without the folder."""
    return [name for name in expected() if name.startswith(prefix)] if folder() else []


def expected() -> dict:
    """The totals of each recording, computed without any profiler library."""
    return json.loads(path("expected.json").read_text())
