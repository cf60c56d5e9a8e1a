"""What a timer needs of a device beside its records: waiting for it, emptying its cache, and its facts.

Nothing here makes a CUDA context on a GPU that the measured code has not used.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import re
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

from ..errors import BackendError

Facts = dict[str, Any]
"""As in `Profile.devices`."""


class Device:
    """The host. A subclass stands for all GPUs of one vendor."""

    type = "CPU"

    def __init__(self) -> None:
        self._scratch = bytearray()

    def current(self) -> int | None:
        """The GPU that this thread works on, or None if the process uses none."""
        return None

    def refresh(self) -> None:
        """Looks again for the GPUs in use."""

    def synchronize(self) -> None:
        """Waits for every GPU in use. Raises BackendError if one has failed."""

    def flush(self) -> None:
        self._scratch = self._scratch or bytearray(_host_cache_bytes())
        ctypes.memset((ctypes.c_char * len(self._scratch)).from_buffer(self._scratch), 0, len(self._scratch))

    def facts(self, index: int) -> Facts:
        model = None
        with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
            model = re.search(r"^model name\s*:\s*(.+)", file.read(4096), re.MULTILINE)
        return {"name": model[1] if model else "CPU", "arch": os.uname().machine}

    def close(self) -> None:
        pass


def _host_cache_bytes() -> int:
    sizes = []
    for path in glob.glob("/sys/devices/system/cpu/cpu0/cache/index*/size"):
        with contextlib.suppress(OSError, ValueError), open(path, encoding="ascii") as file:
            sizes.append(int(file.read().strip().removesuffix("K")) << 10)
    return max(sizes, default=64 << 20)


class Cuda(Device):
    type = "CUDA"
    _ATTRIBUTES = (("clock_rate", 13), ("num_sms", 16), ("memory_clock_rate", 36), ("bus_width", 37), ("l2_bytes", 38))
    _MAJOR, _MINOR = 75, 76

    def __init__(self) -> None:
        from proton_backends.cupti.libraries import driver

        self._driver = driver()
        self._primaries: dict[int, int] = {}  # the contexts that we hold, by device
        self._buffers: dict[int, tuple[c_void_p, int]] = {}  # by context

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._driver, function)(*arguments):
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(status, byref(name))
            raise BackendError(f"{function} gave {name.value.decode() if name.value else status}")

    def _number(self, function: str, *arguments: Any) -> int:
        value = c_int()
        self._call(function, byref(value), *arguments)
        return value.value

    def _own_context(self) -> int | None:
        context = c_void_p()
        return None if self._driver.cuCtxGetCurrent(byref(context)) else context.value

    def current(self) -> int | None:
        self.refresh()
        return self._number("cuCtxGetDevice") if self._own_context() else min(self._primaries, default=None)

    def refresh(self) -> None:
        count, active, context = c_int(), c_int(), c_void_p()
        for index in () if self._driver.cuDeviceGetCount(byref(count)) else range(count.value):
            if index not in self._primaries:
                self._call("cuDevicePrimaryCtxGetState", index, byref(c_int()), byref(active))
                if active:
                    self._call("cuDevicePrimaryCtxRetain", byref(context), index)
                    self._primaries[index] = context.value or 0

    @contextlib.contextmanager
    def _inside(self, context: int) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", c_void_p(context))
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent_v2(byref(c_void_p()))

    def synchronize(self) -> None:
        if own := self._own_context():
            self._call("cuCtxSynchronize")
        elif not self._primaries:
            self.refresh()
        for context in self._primaries.values():
            if context != own:
                with self._inside(context):
                    self._call("cuCtxSynchronize")

    def flush(self) -> None:
        for context in filter(None, {self._own_context(), *self._primaries.values()}):
            with self._inside(context):
                if context not in self._buffers:
                    size, buffer = self.facts(self._number("cuCtxGetDevice"))["l2_bytes"] or 4, c_void_p()
                    self._call("cuMemAlloc_v2", byref(buffer), c_size_t(size))
                    self._buffers[context] = buffer, size
                buffer, size = self._buffers[context]
                self._call("cuMemsetD32Async", buffer, 0, c_size_t(size // 4), None)

    def facts(self, index: int) -> Facts:
        self._call("cuInit", 0)
        name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        self._call("cuDeviceGetName", name, len(name), index)
        self._call("cuDeviceGetUuid", uuid, index)
        major, minor = (self._number("cuDeviceGetAttribute", key, index) for key in (self._MAJOR, self._MINOR))
        return {
            "name": name.value.decode(errors="replace"),
            "arch": f"{major}{minor}",
            "uuid": re.sub(r"(.{8})(.{4})(.{4})(.{4})", r"GPU-\1-\2-\3-\4-", uuid.raw.hex()),
            **{fact: self._number("cuDeviceGetAttribute", key, index) for fact, key in self._ATTRIBUTES},
        }

    def close(self) -> None:
        while self._buffers:
            context, (buffer, _) = self._buffers.popitem()
            with contextlib.suppress(BackendError), self._inside(context):
                self._driver.cuMemFree_v2(buffer)
        while self._primaries:
            self._driver.cuDevicePrimaryCtxRelease_v2(self._primaries.popitem()[0])


class Hip(Device):
    """HIP cannot say which devices are in use. Once it is loaded, the current one counts as that, and no other."""

    type = "HIP"
    _CACHE_BYTES = 256 << 20  # the Infinity Cache of an MI300, which lies behind L2

    def __init__(self) -> None:
        self._runtime: ctypes.CDLL | None = None
        self._buffers: dict[int | None, c_void_p] = {}

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._runtime, function)(*arguments):
            raise BackendError(f"{function} gave HIP's error {status}")

    def refresh(self) -> None:
        from proton_backends.rocprofiler.libraries import mapped

        if not self._runtime and (path := mapped("libamdhip64")):  # a second copy would know nothing of the job's work
            self._runtime = ctypes.CDLL(path)

    def current(self) -> int | None:
        self.refresh()
        if not self._runtime:
            return None
        self._call("hipGetDevice", byref(index := c_int()))
        return index.value

    def synchronize(self) -> None:
        if self._runtime:
            self._call("hipDeviceSynchronize")

    def flush(self) -> None:
        if (index := self.current()) is None:
            return
        if index not in self._buffers:
            self._call("hipMalloc", byref(buffer := c_void_p()), c_size_t(self._CACHE_BYTES))
            self._buffers[index] = buffer
        self._call("hipMemsetAsync", self._buffers[index], 0, c_size_t(self._CACHE_BYTES), None)

    def facts(self, index: int) -> Facts:
        """The record starts with the name, and holds the architecture. The collector's records bring the rest."""
        self.refresh()
        if not self._runtime:
            raise BackendError('HIP is not loaded; import the GPU\'s framework first, or use backend="cpu"')
        record = ctypes.create_string_buffer(8192)
        self._call("hipGetDevicePropertiesR0600", record, index)
        arch = re.search(rb"gfx\w+", record.raw)
        return {"name": record.value.decode(errors="replace"), "arch": arch[0].decode() if arch else "hip"}

    def close(self) -> None:
        while self._runtime and self._buffers:
            self._runtime.hipFree(self._buffers.popitem()[1])


DEVICES: dict[str, type[Device]] = {kind.type: kind for kind in (Device, Cuda, Hip)}
