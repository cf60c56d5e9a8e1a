"""The native collector. Arguments are positional, except where a name is public."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, final

_P = ParamSpec("_P")
_R = TypeVar("_R")

@final
class Scope:
    @property
    def name(self) -> str: ...
    @property
    def metrics(self) -> Mapping[str, Any] | None: ...
    def __enter__(self) -> Scope: ...
    def __exit__(self, *exception: object) -> None: ...
    def _add(self, metrics: Mapping[str, Any], /) -> None:
        """Adds metrics where the scope was last entered, also after its exit."""

    def __call__(self, function: Callable[_P, _R], /) -> Callable[_P, _R]: ...

def install(
    decorate: Callable[[Any, str, Any, int], Any],  # (function, name, metrics, is_state) -> the wrapper
    parse_key: Callable[[object], tuple[str, int]],  # -> the stored name, and 0 inclusive, 1 exclusive, 2 property
    convert: Callable[[str, Any], Any],  # -> a plain value, or None for a tensor on a device
    defer: Callable[[str, Any, int, list[int]], None],  # (key, tensor, path, phases); calls add_metric later
    is_foreign: Callable[[], bool],  # whether `threading` did not start this thread
    warn: Callable[[str], None],
    usage_error: type[Exception],
    /,
) -> None:
    """Gives the native code its policy. It must be called before any scope is made."""

# Scopes

def scope(name: str, metrics: Mapping[str, Any] | None = None) -> Scope: ...
def cpu_timed_scope(name: str, metrics: Mapping[str, Any] | None = None) -> Scope: ...
def op_scope(name: str, metrics: Mapping[str, Any] | None = None) -> Scope:
    """A scope whose node has the kind `op`."""

def state(name: str) -> Scope: ...
def enter_scope(name: str, *, metrics: Mapping[str, Any] | None = None) -> int | None: ...
def exit_scope(name: str | None = None, *, metrics: Mapping[str, Any] | None = None) -> int | None: ...
def enter_state(name: str) -> None: ...
def exit_state() -> None: ...
def suspend(scope: object, /) -> object:
    """Closes a generator's scope and all inside it, until `resume` is given the result."""

def resume(frames: object, /) -> None: ...
def label_launch(name: str | None, metrics: Mapping[str, Any] | None, /) -> None:
    """Names this thread's next kernel and gives it metrics. None takes the name back."""

def depth() -> int: ...

# Phases: each holds the sums of one phase of one session.

def create_phase(
    on_device: bool,
    call_paths: bool,
    follow_threads: bool,
    pc_sampling: bool,
    trace_path: bytes,
    origin: int,
    labels: bool,
    /,
) -> int: ...
def activate(phase: int, /) -> None: ...
def deactivate(phase: int, for_good: bool, /) -> None: ...
def advance(old: int, new: int, /) -> None: ...
def release(phase: int, /) -> None: ...
def dump(phase: int, final: bool, /) -> str:
    """The JSON that `sums.Sums` takes, or nothing if the phase was released. `final` ends its trace."""

def awaited(phase: int, /) -> int: ...
def add_metric(phases: Sequence[int], path: int, key: str, value: Any, /) -> None: ...
def fail(reason: str, /) -> None:
    """Stops all recording, stores the reason in every live profile and says so."""

def note(text: str, /) -> None:
    """Says what the recording goes on without, and stores that in every live profile of a device."""

def now() -> int: ...
def set_max_nodes(count: int, /) -> None: ...

# Threads

def this_thread() -> tuple[int, int]: ...
def lead(thread: tuple[int, int], /) -> None:
    """Names the thread that threads with no scope follow."""

def follow(thread: tuple[int, int] | None, /) -> None:
    """Makes the calling thread follow another, as autograd's does the caller of `backward`, until it is given None."""

def mute(muted: bool, /) -> bool:
    """While muted, this thread's device work is not recorded. Returns the setting before."""

def hide_frames(prefixes: Sequence[str], /) -> None: ...

# The device, once a backend has attached. Waits end early on Ctrl-C, and are short once a signal is ending the job.

def synchronize(seconds: float, /) -> str | None:
    """Returns why the device could not be waited for, nothing if it was, or None if the time ran out."""

def flush(by_force: bool, seconds: float, /) -> bool: ...
def has_stopped(seconds: float, /) -> bool:
    """Waits for a vendor's stop that was given up on. Until that has ended, no vendor may be started."""

def mark() -> int:
    """Stands for all work launched so far."""

def delivered(mark: int, /) -> bool: ...
def is_capturing() -> bool: ...
def describe_device(device: int, /) -> str:
    """Its facts, as a JSON object."""

# Energy. Readings come by sensor, and reach a device's work once the two are bound. Times are those of `now`.

def energy_start() -> None: ...
def energy_stop() -> None: ...
def energy_meter(phase: int, /) -> None:
    """Makes a phase that has not yet recorded take readings."""

def energy_add_reading(sensor: int, start: int, end: int, joules: float, /) -> None: ...
def energy_add_values(sensor: int, values: Mapping[str, float], weight: float, /) -> None: ...
def energy_devices() -> list[int]:
    """Those that have had work."""

def energy_bind(device: int, sensor: int, /) -> None: ...
def energy_due_until(phase: int, /) -> int:
    """When the phase's last work ended."""

# Signals

def guard_signal(signal: int, save: Callable[[int], None], /) -> None:
    """If the signal has its default action, `save` runs on a thread of ours before it ends the process."""

def unguard_signal(signal: int, /) -> None: ...
def set_rescue_command(command: Sequence[bytes], /) -> None:
    """If `save` is stuck, it gets `{"signal": N, "phases": [[session, phase, sums], ...]}` on its standard input."""

def leave_for_rescue(session: int, phase: int, text: str, /) -> None:
    """JSON about one phase of a session, or with phase 0 about the session. An empty text takes it back."""

def is_ending() -> bool: ...
def forward_signal(signal: int, pipe: int, /) -> None: ...
def stop_forwarding_signal(signal: int, /) -> None: ...

# CUPTI

def cupti_load(cupti: int, driver: int, /) -> None: ...
def cupti_start(roles: Sequence[tuple[int, int]], /) -> tuple[int, str]: ...
def cupti_stop(seconds: float, /) -> bool: ...
def cupti_start_sampling(kernels: str, log2_period: int, serialize: bool, remedy: str, /) -> None: ...
def cupti_stop_sampling(seconds: float, /) -> bool: ...
def cupti_read_buffer(records: bytes, /) -> None: ...
def cupti_source_line(cubin: bytes, function: str, offset: int, /) -> tuple[int, str, int]: ...
def cupti_record_layouts() -> dict[str, dict[str, tuple[int, int]]]:
    """Each record's fields, with their offsets and sizes."""

# rocprofiler-sdk

def rocprofiler_enrol(sdk: int, calls: Sequence[tuple[int, int, int]], sample_period: int, /) -> tuple[int, str]: ...
def rocprofiler_listen_to_roctx(library: int, /) -> None: ...
def rocprofiler_start() -> None: ...
def rocprofiler_stop(seconds: float, /) -> bool: ...
def rocprofiler_start_sampling(kernels: str, /) -> None: ...
def rocprofiler_stop_sampling(seconds: float, /) -> bool: ...
def rocprofiler_gpus() -> list[tuple[str, str]]:
    """The name and architecture of each visible one."""

def rocprofiler_has_seen_work() -> bool: ...
def rocprofiler_lines_wanted() -> list[tuple[int, bytes, bytes, int, list[int]]]:
    """For each code object with samples whose lines are not set: id, URI or image, address of offset 0, offsets."""

def rocprofiler_set_line(object: int, offset: int, file: str, line: int, /) -> None: ...
