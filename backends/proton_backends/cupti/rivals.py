"""CUPTI takes one subscriber. This tells who else may be it."""

from __future__ import annotations

import ctypes
import os
import sys
import time

from .libraries import Library

_FINALIZE_IS_SAFE_FROM = 24  # CUDA 12.6; before, it could crash a job that has graphs
_DAY_NS = 86_400 * 10**9


def injected_tool() -> str | None:
    """The tool that started this process, such as Nsight Systems or Nsight Compute."""
    return os.environ.get("CUDA_INJECTION64_PATH") or os.environ.get("NV_COMPUTE_PROFILER_PERFWORKS_DIR")


def _torch_is_profiling() -> bool:
    return bool(getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False))


def _triton_is_profiling() -> bool:
    return bool(getattr(getattr(sys.modules.get("triton.profiler.flags"), "flags", None), "profiling_on", False))


def is_left_by_torch(library: Library) -> bool:
    """Whether the subscriber is a torch.profiler that has ended. It never lets go, and it leaves its own clock set."""
    if "torch" not in sys.modules or library.version < _FINALIZE_IS_SAFE_FROM:
        return False
    if injected_tool() or _torch_is_profiling() or _triton_is_profiling():
        return False
    clock = ctypes.c_uint64()
    return not library.functions.cuptiGetTimestamp(ctypes.byref(clock)) and abs(clock.value - time.time_ns()) > _DAY_NS


def remedy() -> str:
    if tool := injected_tool():
        return f"this process runs under another profiler ({tool}); run it without that one"
    if _torch_is_profiling():
        return "torch.profiler is recording; stop it first"
    if _triton_is_profiling():
        return "Triton's Proton is recording; finalize it first"
    return "another profiler or a debugger holds CUPTI; stop it first (after torch.profiler, set TEARDOWN_CUPTI=1)"
