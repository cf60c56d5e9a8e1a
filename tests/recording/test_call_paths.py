"""`context="python"`."""

import _thread
import re
import sys
import threading

import proton_py as proton
from recorded import times


def here():
    frame = sys._getframe(1)
    return f"{__file__}:{frame.f_lineno}@{frame.f_code.co_name}"


def paths(profile):
    """The kernels' paths, with this file's frames as function names and without those of the test's runner."""
    kernels = [node for node in profile.walk() if node.kind == "kernel"]
    return ["/".join(re.sub(r".*:\d+@(test_.*)?", "", name) for name in node.path if is_ours(name)) for node in kernels]


def is_ours(name):
    return "@" not in name or (name.startswith(__file__) and "@test_" not in name) or "proton_py/" in name


def test_a_frame_is_file_line_and_function(sim):
    def model():
        return sim.launch("k", 10), here()

    with proton.profile(name="p", context="python") as run:
        (_, inner), outer = model(), here()
    [kernel] = [node for node in run.result.walk() if node.kind == "kernel"]
    assert kernel.path[-4:-2] == (outer, inner)
    assert kernel.parent.kind == "function"


def test_scopes_keep_their_place_and_our_frames_are_left_out(sim):
    @proton.scope("decorated")
    def layer():
        sim.launch("k", 10)

    def model():
        with proton.scope("block"), proton.state("state"):
            layer()

    with proton.profile(name="p", context="python") as run:
        model()
    assert paths(run.result) == ["block/model/decorated/layer/state/k"]


def test_a_thread_with_no_python_frames_continues_the_starting_threads_path(sim):
    def backward():
        done = threading.Lock()
        done.acquire()
        _thread.start_new_thread(lambda: (waiting.wait(), sim.launch("k", 10), done.release()), ())
        with proton.scope("backward"):
            sys.setswitchinterval(100)  # so that this thread is blocked on the next line before the other runs
            _ = waiting.set(), done.acquire()

    waiting = threading.Event()
    with proton.profile(name="p", context="python") as run:
        backward()
    assert paths(run.result) == ["backward/backward/<lambda>/k"]


def test_a_session_beside_it_keeps_its_plain_paths(sim):
    with proton.profile(name="p"), proton.profile(name="q", context="python") as other, proton.scope("a"):
        sim.launch("k", 10)
        sim.launch("k", 5)
    assert times() == {"a/k": 15}
    assert paths(other.result) == ["a/k", "a/k"]


def test_on_the_cpu_backend_a_scope_is_under_its_callers():
    def model():
        with proton.scope("a"):
            pass

    with proton.profile(name="p", backend="cpu", context="python") as run:
        _, caller = model(), here()
    assert [node.path[-2:] for node in run.result.walk() if node.name == "a"] == [(caller, "a")]
