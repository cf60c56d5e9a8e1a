"""A hierarchical GPU profiler."""

from .errors import ProtonError
from .formats import load
from .metrics import FlexibleMetric, KernelMetric, MetricKind, PCSamplingMetric
from .model import Node, Profile
from .rules import Rule

__all__ = [
    "FlexibleMetric",
    "KernelMetric",
    "MetricKind",
    "Node",
    "PCSamplingMetric",
    "Profile",
    "ProtonError",
    "Rule",
    "load",
]
