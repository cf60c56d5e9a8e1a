"""Each finding appears with its numbers, and stays away without them."""

import pytest

import proton_viewer
from viewer.trees import MS, US, frame, kernel, line, profile, scope, training

SECOND = {"wall_time_ns": 1000 * MS}
FULL = {"run": SECOND, "busy_ns": {"CUDA": {"0": 900 * MS}}}
BIG = kernel("big", 900 * MS, grid=[4096, 1, 1])
STILL_IN_THE_TOTALS = (
    "unattributed_records",
    "overflowed_scopes",
    "overflowed_records",
    "late_records",
    "dropped_trace_events",
)


def idle(busy, **run):
    step = scope("step", scope("load", kernel("k", busy, idle_before=700 * MS)), scope("rest", kernel("j", 1)))
    return profile(step, run=SECOND | run, busy_ns={"CUDA": {"0": busy}})


def tiny(gap):
    return profile(
        scope("step", scope("optimizer", kernel("add", 30 * MS, count=10_000, idle_before=gap))), kernel("k", MS)
    )


def throttled(part):
    seen = {"throttled_share": part, "throttle_reasons": {"thermal": part / 4, "power_cap": part}}
    return profile(BIG, run={"telemetry": {"0": seen | {"mean_clock_mhz": 1500, "max_clock_mhz": 1980}}})


CASES = {  # kind: a profile that shows it, the evidence, the path, and a profile that falls short of it
    "idle": (
        idle(200 * MS),
        "The GPU is idle for 80% of 1.00 s; 700 ms of gaps end with a launch in `load`.",
        "step/load",
        idle(200 * MS, active_time_ns=250 * MS),  # the rest was a pause
    ),
    "sync": (
        profile(scope("step", BIG, scope("log", sync_time=400 * MS, calls=20)), **FULL),
        "`log` blocks the host in synchronises for 400 ms (40% of 1.00 s, 20 calls).",
        "step/log",
        profile(scope("step", BIG, sync_time=40 * MS), **FULL),
    ),
    "launch_bound": (
        tiny(gap=80 * MS),
        "`optimizer` is launch-bound: 10,000 launches of 3.00 us on average, with 8.00 us idle before each.",
        "step/optimizer",
        tiny(gap=5 * MS),
    ),
    "throttled": (
        throttled(0.4),
        "GPU 0 was throttled for 40% of the run (power cap); its clock averaged 1,500 of 1,980 MHz.",
        "",
        throttled(0.05),
    ),
    "copies": (
        profile(BIG, scope("load", kernel("[memcpy HtoD]", 300 * MS, kind="memcpy"))),
        "Copies take 300 ms, 25% of the summed GPU time; 300 ms of it is `[memcpy HtoD]` in `load`.",
        "load/[memcpy HtoD]",
        profile(BIG, kernel("[memcpy HtoD]", 30 * MS, kind="memcpy")),
    ),
    "collectives": (
        profile(BIG, kernel("ncclDevKernel_AllReduce", 900 * MS, grid=[2, 1, 1])),
        "Collectives take 900 ms, 50% of the summed GPU time; 900 ms of it is `ncclDevKernel_AllReduce`.",
        "ncclDevKernel_AllReduce",
        profile(BIG, kernel("ncclDevKernel_AllReduce", 9 * MS)),
    ),
    "roofline": (
        profile(kernel("gemm", 1000 * MS, flops16=1.5e14)),
        "`gemm` takes 1.00 s (100% of the time) and reaches 15% of the device's compute peak.",
        "gemm",
        profile(kernel("gemm", 1000 * MS, flops16=1.5e14), devices={}),
    ),
    "few_blocks": (
        profile(BIG, kernel("scan", 300 * MS, grid=[4, 2, 1])),
        "`scan` takes 300 ms (25% of the time) with 8 blocks for 132 SMs.",
        "scan",
        profile(BIG, kernel("persistent", 300 * MS, grid=[128, 1, 1])),
    ),
    "stall": (
        profile(kernel("k", MS, line("/a.cu:7@f", barrier=80, selected=20), line("/a.cu:8@f", wait=25))),
        "`a.cu:7@f` has 80% of 125 samples, and 80% of them stall on barrier.",
        "k//a.cu:7@f",
        profile(kernel("k", MS, line("/a.cu:7@f", barrier=20, selected=80), line("/a.cu:8@f", wait=25))),
    ),
    "lost_records": (
        profile(BIG, losses={"dropped_records": 1200, "untimed_records": 1, "late_records": 0}),
        "Records were lost (1,200 dropped records, 1 untimed record), so the totals are too low.",
        "",
        profile(BIG, losses={"dropped_records": 0, **dict.fromkeys(STILL_IN_THE_TOTALS, 3)}),
    ),
}


@pytest.mark.parametrize("kind", CASES)
def test_a_finding_needs_its_evidence(kind):
    showing, evidence, path, short_of_it = CASES[kind]
    (finding,) = proton_viewer.findings(showing)
    assert (finding.kind, finding.evidence, "/".join(finding.path[1:])) == (kind, evidence, path)
    assert finding.advice.endswith(".")
    assert proton_viewer.findings(short_of_it) == []


def test_a_wait_outside_any_scope_and_one_in_a_library():
    (outside,) = proton_viewer.findings(profile(BIG, scope("[sync]", sync_time=500 * MS), **FULL))
    assert outside.evidence.startswith("Code outside any scope blocks")
    item = frame("/env/site-packages/torch/cuda.py:9@synchronize", sync_time=500 * MS)
    (inside,) = proton_viewer.findings(profile(BIG, frame("/work/train.py:3@log", item), **FULL))
    assert inside.evidence.startswith("`cuda.py:9@synchronize` in `train.py:3@log` blocks")


def test_kernels_replayed_from_a_graph_are_not_launch_bound():
    kernels = scope("decode", kernel("add", 3000 * US, count=1000))
    assert [finding.kind for finding in proton_viewer.findings(profile(kernels))] == ["launch_bound"]
    assert proton_viewer.findings(profile(scope("replay", scope("<captured_at>", kernels)))) == []


def test_at_most_five_with_losses_first():
    tree = profile(
        kernel("scan", 100 * MS, line("/a.cu:7@f", barrier=80), grid=[1, 1, 1], bytes=1),
        kernel("nccl", 100 * MS),
        scope("load", kernel("[memcpy DtoH]", 100 * MS, kind="memcpy"), sync_time=200 * MS),
        run=SECOND,
        busy_ns={"CUDA": {"0": 300 * MS}},
        losses={"dropped_samples": 1},
    )
    assert [finding.kind for finding in proton_viewer.findings(tree)][:3] == ["lost_records", "stall", "idle"]
    assert len(proton_viewer.findings(tree)) == 5


def test_findings_stand_under_the_default_view_only(ask):
    assert "The GPU is idle for 55%" in ask("view", training()).out.partition("Findings")[2]
    assert "Findings" not in ask("view", training(), "-m", "time").out + ask("view", training(), "-i", "mlp").out
