"""Short ways to look at a recording, and to run a job that makes one."""

import contextlib
import io
import os
import subprocess
import sys
import textwrap
import threading
from collections import Counter

import proton_py


def own(metric, source="p.hatchet"):
    """The non-zero values that nodes have of their own, by path. Siblings of one name are added."""
    profile = source if isinstance(source, proton_py.Profile) else proton_py.load(source)
    found = Counter()
    for node in profile.walk():
        found["/".join(node.path)] += node.values.get(metric, 0)
    return {path: value for path, value in found.items() if value}


def times(source="p.hatchet"):
    return own("time (ns)", source)


def counts(source="p.hatchet"):
    return own("count", source)


def calls(source="p.hatchet"):
    return own("calls", source)


def losses(path="p.hatchet"):
    return {cause: count for cause, count in proton_py.load(path).losses.items() if count}


def in_threads(*targets):
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_fork(body):
    """The exit status of a forked child that runs `body` and exits as a script does."""
    if not (pid := os.fork()):
        body()
        sys.exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@contextlib.contextmanager
def said():
    """Yields what reaches stderr in the block, from Python or from native code, once the block has ended."""
    text, before = io.StringIO(), os.dup(2)
    with open(os.memfd_create("stderr"), "w+") as file:
        sys.stderr.flush()
        os.dup2(file.fileno(), 2)
        try:
            with open(2, "w", closefd=False) as stream, contextlib.redirect_stderr(stream):
                yield text
        finally:
            os.dup2(before, 2)
            os.close(before)
            file.seek(0)
            text.write(file.read())


def script(source, name="job.py"):
    with open(name, "w") as file:
        file.write(textwrap.dedent(source))
    return name


def python(source, *arguments, **variables):
    """Runs a script to its end."""
    command = [sys.executable, script(source), *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=100)


def command(*words, **variables):
    """Runs `proton-py` to its end."""
    return subprocess.run([*COMMAND, *words], capture_output=True, text=True, env=os.environ | variables, timeout=100)


COMMAND = [sys.executable, "-c", "import sys; del sys.path[0]; from proton_py.cli import main; sys.exit(main())"]
