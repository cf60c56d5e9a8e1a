"""Phases and periodic flushing, and that Triton's Proton does the same."""

import importlib
import os
import time

import msgpack
import pytest

import proton_py as proton
from recorded import calls, times


def mark(name):
    with proton.scope(name):
        pass


def names(document):
    return [child["frame"]["name"] for child in document[0]["children"]]


def test_each_phase_is_read_and_cleared_alone():
    session = proton.start("p", backend="cpu")
    for phase, name in enumerate("abc"):
        mark(name)
        assert proton.data.advance_phase(session) == phase + 1
    assert [names(proton.data.get(session, phase)) for phase in range(4)] == [["a"], ["b"], ["c"], []]
    assert names(msgpack.unpackb(proton.data.get_msgpack(session, 1))) == ["b"]
    assert [proton.data.is_phase_complete(session, phase) for phase in (2, 3, 4)] == [True, False, False]
    proton.data.clear(session, 1, clear_up_to_phase=True)
    with pytest.raises(proton.ProtonError, match=r"no phase 0.* it holds 2, 3"):
        proton.data.get(session, 0)
    proton.finalize()
    assert sorted(os.listdir()) == ["p.part_2.hatchet", "p.part_3.hatchet"]


def test_clearing_the_current_phase_drops_its_work_in_flight_too(sim):
    proton.start("p", data="trace")
    with proton.scope("a"):
        sim.launch("warm-up", 10)
        proton.data.clear()
        sim.launch("k", 20)
    proton.finalize()
    assert (times("p.chrome_trace"), os.listdir()) == ({"a/k": 20}, ["p.chrome_trace"])


def test_a_scope_across_two_phases_is_one_call_with_its_time_in_both():
    session = proton.start("p", backend="cpu")
    with proton.scope("a"):
        proton.data.advance_phase(session)
    proton.finalize()
    assert (calls("p.part_0.hatchet"), calls("p.part_1.hatchet")) == ({"a": 1}, {})
    assert times("p.part_0.hatchet").keys() == times("p.part_1.hatchet").keys() == {"a"}


@pytest.mark.parametrize(
    ("data", "format"), [("tree", "hatchet"), ("tree", "hatchet_msgpack"), ("trace", "chrome_trace")]
)
def test_periodic_flushing_writes_and_frees_each_complete_phase(sim, data, format):
    proton.start("p", data=data, mode=f"periodic_flushing:format={format}")
    for phase in range(3):
        sim.launch("k", phase + 1)
        proton.data.advance_phase()
    sim.synchronize()
    while not os.path.exists(f"p.part_2.{format}"):
        time.sleep(0.01)
    with pytest.raises(proton.ProtonError, match="no phase 1"):
        proton.data.get(0, 1)
    proton.finalize()
    assert sorted(os.listdir()) == [f"p.part_{phase}.{format}" for phase in range(4)]
    assert [times(f"p.part_{phase}.{format}") for phase in range(4)] == [{"k": 1}, {"k": 2}, {"k": 3}, {}]


def test_tritons_proton_leaves_the_same_files_and_numbers(sim):
    import triton.profiler

    # These two ask Triton's runtime for a real device.
    importlib.import_module("triton.profiler.profile")._check_env = lambda backend: None
    importlib.import_module("triton.profiler.scope").set_metric_kernels = lambda: None
    sim.set_device(0)
    seen = {}
    for name, profiler in (("ours", proton), ("theirs", triton.profiler)):
        os.mkdir(name)
        session = profiler.start(f"{name}/p", backend="cupti")
        for ns in (10, 20):
            with profiler.scope("a", {"bytes": ns}):
                sim.launch("k", ns, 2)
            depth, phase = profiler.context.depth(session), profiler.data.advance_phase(session)
        profiler.deactivate(session, flushing=True)
        [scope] = profiler.data.get(session, 1)[0]["children"]
        kernel = {
            key: scope["children"][0]["metrics"][key] for key in ("count", "time (ns)", "device_id", "device_type")
        }
        profiler.finalize(session)
        files = {file: times(f"{name}/{file}") for file in os.listdir(name)}
        seen[name] = session, depth, phase, scope["metrics"]["bytes"], kernel, files
    assert seen["ours"] == seen["theirs"]
