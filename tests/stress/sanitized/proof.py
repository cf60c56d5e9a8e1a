"""sanitize.mk runs this first: in each kind of process that the suite starts, the collector is the sanitized one."""

import os
from pathlib import Path

from recorded import command, python, script

SHOW = "from proton_backends import _native; print(_native.__file__)"
HOOKS = {
    "sanitize-address": [b"__asan_report_load8", b"__ubsan_handle_add_overflow_abort"],
    "sanitize-thread": [b"__tsan_read8"],
}


def check(path):
    build = Path(os.environ["SANITIZED_BUILD"])
    assert Path(path.strip()).parent == build
    assert all(hook in Path(path.strip()).read_bytes() for hook in HOOKS[build.name])


def test_in_pytests_own_process():
    from proton_backends import _native

    check(_native.__file__)
    assert "quiet_fork.so" in Path("/proc/self/maps").read_text()


def test_in_an_isolated_test_and_its_jobs(sim):
    test_in_pytests_own_process()
    check(python(SHOW).stdout)
    check(command("--quiet", script(SHOW)).stdout)
