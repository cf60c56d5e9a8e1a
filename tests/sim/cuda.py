"""Drives the simulated CUDA driver and CUPTI 13.0. Work lasts as long as the caller says.

There are two devices with four streams each. Work ends at a synchronise of its own context, or when 1,024 later items
are queued, never with time alone. What would hang or corrupt memory on a GPU aborts with a message. Graph callbacks,
correlation ids, forks and the two sampling modes follow what an H200 was seen to do; passing here is still evidence
about our logic only.
"""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
from ctypes import c_char_p, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path

BACKEND = "cupti"
DEVICE_TYPE = "CUDA"
_SOURCE = Path(__file__).with_name("cuda_source")


@functools.cache
def environment():
    from .building import cached

    folder = cached(_SOURCE, _build)
    search = os.pathsep.join(filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH"))))
    library = str(folder / "libcupti.so.13")
    return {"LD_LIBRARY_PATH": search, "PROTON_PY_CUPTI_LIB": library, "TRITON_CUPTI_LIB_PATH": str(folder)}


def _build(folder):
    from .building import NVIDIA

    include = NVIDIA / "cu13" / "include"
    ids = re.findall(r"CBID_(cu\w+) += +(\d+)", (include / "cupti_driver_cbid.h").read_text())
    (folder / "driver_names.inc").write_text("".join(f'{{{id}, "{name}"}},\n' for name, id in ids))
    shared = ["g++", "-shared", "-fPIC", "-pthread"]
    source = ["-std=c++20", "-O2", "-Wno-deprecated-declarations", f"-I{include}", "-I.", _SOURCE / "gpusim.cpp"]
    subprocess.run([*shared, *source, "-Wl,-soname,libcupti.so.13", "-o", "libcupti.so.13"], cwd=folder, check=True)
    (folder / "libcupti.so").unlink(missing_ok=True)
    (folder / "libcupti.so").symlink_to("libcupti.so.13")
    # The driver is an empty library that depends on the one above, so both share one state.
    driver = ["-x", "c++", os.devnull, "-Wl,-soname,libcuda.so.1,--no-as-needed,-rpath,$ORIGIN", "-L.", "-lcupti"]
    subprocess.run([*shared, *driver, "-o", "libcuda.so.1"], cwd=folder, check=True)


@functools.cache
def _library(hold_gil=False):
    """PyTorch releases the GIL around calls, and many extensions keep it."""
    library = (ctypes.PyDLL if hold_gil else ctypes.CDLL)("libcuda.so.1")
    library.gpusim_launch.argtypes = [c_char_p, c_uint64, c_uint64]
    library.gpusim_capture_end.restype = c_void_p
    return library


def set_device(index):
    _library().gpusim_set_device(index)


def set_stream(index):
    _library().gpusim_set_stream(index)


def launch(name, ns, times=1, *, hold_gil=False):
    _library(hold_gil).gpusim_launch(name if isinstance(name, bytes) else name.encode(), ns, times)


def memcpy(size, ns):
    """From the host to the device."""
    _library().gpusim_memcpy(c_uint64(size), c_uint64(ns))


def memset(size, ns):
    _library().gpusim_memset(c_uint64(size), c_uint64(ns))


def read_back(size, ns):
    """A copy to the host, which blocks for at least `ns`."""
    _library().gpusim_read_back(c_uint64(size), c_uint64(ns))


def synchronize(ns=0):
    """Ends the current device's work, and blocks for at least `ns`."""
    _library().gpusim_wait(c_uint64(ns))


def sync_count():
    return _library().gpusim_sync_count()


def window_count():
    """How often PC sampling has been started."""
    return _library().gpusim_window_count()


def is_initialized():
    return bool(_library().gpusim_is_initialized())


def is_subscribed():
    return bool(_library().gpusim_is_subscribed())


def set_correlation(id):
    _library().gpusim_set_correlation(c_uint32(id))


def fault(name, count=1):
    """Hits the next records or launches: untimed, backwards, early, dropped, silent, failing, wrong_graph_ids.

    Until their count is set to 0, `hung` blocks every synchronise, and `stuck` blocks switching CUPTI's records off.
    With `lingering`, the next thread that unsubscribes is slow to end, and a child forked meanwhile cannot use CUDA.
    """
    _library().gpusim_fault(name.encode(), c_int64(count))


def fatal_error(message):
    _library().gpusim_fatal_error(message.encode())


def run_torch_profiler():
    _library().gpusim_run_torch_profiler()


class Graph:
    def __enter__(self):
        _library().gpusim_capture_begin()
        return self

    def __exit__(self, *_):
        self._handle = c_void_p(_library().gpusim_capture_end())
        if not self._handle:
            raise RuntimeError("the capture was invalidated: something synchronised its context")

    def replay(self):
        _library().gpusim_replay(self._handle)

    def destroy(self):
        _library().gpusim_graph_destroy(self._handle)
        del self._handle


@contextlib.contextmanager
def marked_range(name):
    """The vendor's own annotation: an NVTX range, as `torch.cuda.nvtx` makes it."""
    _library().gpusim_range_push(name.encode())
    yield
    _library().gpusim_range_pop()


def domain_push(domain, name):
    _library().gpusim_domain_push(c_void_p(domain), name.encode())


def domain_pop(domain):
    _library().gpusim_domain_pop(c_void_p(domain))
