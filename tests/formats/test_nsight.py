"""The SQLite export of Nsight Systems."""

import gzip

import pytest

import proton_py
from formats import samples


def test_ranges_threads_processes_and_devices(tmp_path):
    profile = proton_py.load(samples.nsight(tmp_path / "a report?#1.sqlite"))
    assert samples.times(profile) == {
        ("step é", "aten::mm", "gemm<float>"): 50,
        ("step é", "<backward thread>", "gemm<float>"): 20,
        ("never closed", "gemm<float>"): 7,
        ("<unattributed>", "[memcpy DtoH]"): 3,
    }
    gemm = profile.find("step é", "aten::mm", "gemm<float>")
    assert (gemm.parent.kind, gemm.values["grid"], gemm.values["shared_memory"]) == ("op", [4, 1, 1], 48)
    assert "block" not in gemm.values
    assert profile.find("never closed", "gemm<float>").device == "1"
    assert profile.devices["CUDA"]["1"] == {"arch": "89", "num_sms": 58, "name": "L4"}
    assert profile.busy_ns == {"CUDA": {"0": 73, "1": 7}}
    assert [path.name for path in tmp_path.iterdir()] == ["a report?#1.sqlite"]


def test_gzip(tmp_path):
    plain = samples.nsight(tmp_path / "plain")
    packed = samples.write(tmp_path, gzip.compress(plain.read_bytes()))
    assert samples.content(proton_py.load(packed)) == samples.content(proton_py.load(plain))


def test_graphs_that_were_timed_whole(tmp_path):
    graphs = ("start end correlationId globalPid graphId", [(500, 600, 1, samples.global_id(200), 4)])
    profile = proton_py.load(samples.nsight(tmp_path / "report", CUPTI_ACTIVITY_KIND_GRAPH_TRACE=graphs))
    assert profile.find("never closed", "[graph 4]").total() == 100
    assert any("--cuda-graph-trace=node" in note for note in profile.run["notes"])


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"CUPTI_ACTIVITY_KIND_KERNEL": ("start end", [("soon", 5)])}, "damaged"),
        ({"CUPTI_ACTIVITY_KIND_KERNEL": ("end", [(5,)])}, "damaged"),
        ({"rocpd_info_agent": ("id", [])}, "rocpd"),
    ],
)
def test_refusals(tmp_path, tables, message):
    with pytest.raises(proton_py.ProtonError, match=message):
        proton_py.load(samples.nsight(tmp_path / "report", **tables))


def test_cut_off(tmp_path):
    data = samples.nsight(tmp_path / "report").read_bytes()
    for size in (20, 5000, len(data) - 1):
        with pytest.raises(proton_py.ProtonError, match="cut off"):
            proton_py.load(samples.write(tmp_path, data[:size]))
