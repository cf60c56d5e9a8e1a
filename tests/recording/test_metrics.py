"""Metric values, from the call to the file, and the classes that present them."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proton_py as proton
from proton_py import FlexibleMetric, KernelMetric, MetricKind, PCSamplingMetric


def record(*mappings):
    """Gives each mapping to the scope `outer/a`, and loads the file."""
    with proton.profile(name="p", backend="cpu"), proton.scope("outer"):
        for mapping in mappings:
            with proton.scope("a", mapping):
                pass
    with open("p.hatchet", encoding="utf-8") as file:
        json.load(file, parse_constant=pytest.fail)
    return proton.load("p.hatchet")


def value(*values, key="x"):
    return record(*({key: one} for one in values)).find("outer", "a").values["x"]


def test_the_suffix_sets_the_rule():
    profile = record(*({"a": i, "b (inc)": i, "c (exc)": i, "d(pty)": i, "e": f"v{i}"} for i in (1, 2)))
    assert [profile.find("outer", "a").values[name] for name in "abcde"] == [3, 3, 3, 2, "v2"]
    assert [profile.find("outer").total(name) for name in "abcde"] == [3, 3, None, None, None]
    with open("p.hatchet") as file:
        assert json.load(file)[0]["metrics"] == {"time (ns)": 0, "count": 0, "a": 0, "b": 0}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((1, 2.5, np.float32(0.5), np.int64(3), True, Fraction(1, 2)), 8.5),
        ((2**53, 1), 2**53 + 1),
        ((2**63, 2**63 - 1), 2**64 - 1),
        ((-(2**63), 5), 5 - 2**63),
        ((2**64 - 1, 2**64 - 1), 2.0**65),
        ((2**100,), 2.0**100),
        ((1.0, math.nan, 1.0), None),
        ((math.inf,), None),
        (([1, 2], (10, 20.5, 30), np.array([100])), [111, 22.5, 30]),
    ],
)
def test_sums_are_exact_or_say_that_they_are_unknown(values, expected):
    found = value(*values)
    assert (found, type(found)) == (expected, type(expected))


def test_a_cpu_tensor_is_read_at_once():
    import torch

    loss = torch.tensor([1.5], requires_grad=True)
    assert value(loss, loss.sum(), torch.tensor(2, dtype=torch.int8), loss.bfloat16()) == 6.5
    assert value(torch.ones(2, 2)) == [1, 1, 1, 1]


class OnADevice:
    __cuda_array_interface__ = None

    def tolist(self):
        raise AssertionError("this would have waited for the device")


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"x": None}, "'x' holds a NoneType"),
        ({"x": [1, "a"]}, "'x' holds a str"),
        ({"x": 1j}, "'x' holds a complex"),
        ({"x": OnADevice()}, "would wait for the device"),
        ({3: 1}, "name must be a str"),
        ({"(exc)": 1}, "has no name"),
        ({"good (exc)": 1}, "exclusive here but was inclusive"),
        ({"good": "text"}, "a string is always a property"),
        ({"good": [1]}, "both numbers and lists"),
        ([1], "must be a dict"),
    ],
)
def test_a_bad_metric_is_refused_at_the_call_and_leaves_no_trace(metrics, message):
    with proton.profile(name="p", backend="cpu") as run:
        with proton.scope("a", {"good": 1}):
            pass
        for call in (proton.scope, lambda name, metrics: proton.enter_scope(name, metrics=metrics)):
            with pytest.raises((TypeError, ValueError), match=message):
                call("b", metrics)
        assert proton.context.depth() == 0
    assert ([node.name for node in run.result.walk()], run.result.total("good")) == (["ROOT", "a"], 1)


def test_a_built_ins_name_does_not_clash():
    profile = record({"name": "x", "time": 5, "count": 6, "time (ns)": 7, "Calls (exc)": 8})
    values = profile.find("outer", "a").values
    assert [values[f"user.{name}"] for name in ("name", "time", "count", "time (ns)", "Calls")] == ["x", 5, 6, 7, 8]
    assert (profile.total("count"), values["calls"]) == (0, 1)


numbers = st.integers(-(2**55), 2**55) | st.integers(-1000, 1000).map(lambda n: n / 8)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(["x", "x (inc)", "x (exc)", "x (pty)"]), st.lists(numbers, min_size=1, max_size=6))
def test_the_collector_and_the_class_follow_one_rule(key, values):
    metric = FlexibleMetric(key, values[0])
    for one in values[1:]:
        metric.update(FlexibleMetric(key, one))
    expected = values[-1] if "pty" in key else sum(values)
    for found in (value(*values, key=key), metric.values[0]):
        assert type(found) is type(expected)
        assert found == (expected if isinstance(expected, int) else pytest.approx(expected, abs=64))
    assert (metric.name, metric.is_property(0), metric.is_exclusive(0)) == ("x", "pty" in key, "exc" in key)


def test_a_kernel_metric_sums_its_time_and_keeps_its_latest_launch():
    metric = KernelMetric(10, 15, 1, 5, "0", "CUDA")
    metric.update(KernelMetric(20, 27, 1, 7, "0", "CUDA"))
    metric.update_value(metric.value_names.index("count"), 3)
    assert (metric.kind, metric.values) == (MetricKind.KERNEL, (20, 27, 5, 12, "0", "CUDA"))
    assert [metric.is_property(i) for i in range(6)] == [True, True, False, False, True, True]
    assert [metric.is_exclusive(i) for i in range(6)] == [False, False, False, False, True, True]


def test_a_sampling_metric_has_protons_columns_and_takes_new_ones():
    metric = PCSamplingMetric({"num_samples": 2})
    assert (len(metric.value_names), "stalled_not_Selected" in metric.value_names) == (20, True)
    metric.update(PCSamplingMetric({"num_samples": 3, "stalled_gmma": 3}))
    assert (metric.values[0], metric.value_names[-1], metric.values[-1]) == (5, "stalled_gmma", 3)
    with pytest.raises(proton.ProtonError):
        metric.update(KernelMetric())
