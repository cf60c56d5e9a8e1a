"""Times two training loops on a real GPU: bare, and under each profiler. Usage: gpu_overhead.py [CASE...]

Each case runs in its own process, with its profiler started before the first kernel. A loop runs for a second and a
half, in rounds that end with a synchronise; a figure is the median round, as a multiple of the faster bare run's.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

SECONDS = 1.5
# Width, batch, and steps in a round.
LOOPS = {"launch-bound": (64, 16, 5), "GPU-bound": (4096, 8192, 2)}


@contextlib.contextmanager
def triton(**options):
    import triton.profiler

    triton.profiler.start("profile", **options)
    yield triton.profiler.scope
    triton.profiler.finalize()


@contextlib.contextmanager
def ours(**options):
    import proton_py

    with proton_py.profile(name="profile", **options) as run:
        yield proton_py.scope
    assert run.result.total("count") and not any(run.result.losses.values()), dict(run.result.losses)
    assert "mode" not in options or run.result.total("num_samples"), run.result.run["notes"]


@contextlib.contextmanager
def torch_profiler():
    import torch

    with torch.profiler.profile() as profile:
        yield torch.profiler.record_function
    profile.export_chrome_trace("profile.json")


def bare():
    return contextlib.nullcontext(contextlib.nullcontext)


CASES = {
    "bare": bare,
    "proton_py": ours,
    "Triton's Proton": triton,
    "torch.profiler": torch_profiler,
    "proton_py, -k torch": lambda: ours(hook="torch"),
    "proton_py, Python paths": lambda: ours(context="python"),
    "Triton's Proton, Python paths": lambda: triton(context="python"),
    "proton_py, PC sampling": lambda: ours(mode="pcsampling"),
    "proton_py, PC sampling, serialised": lambda: ours(mode="pcsampling:serialize=1"),
    "Triton's Proton, PC sampling": lambda: triton(mode="pcsampling"),
    "bare, again": bare,
}


def time_loop(scope, width, batch, steps):
    import torch

    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(width, width), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)
    inputs = torch.randn(batch, width, device="cuda", dtype=torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)

    def one_round():
        start = time.perf_counter()
        for _ in range(steps):
            with scope("forward"):
                loss = model(inputs).square().mean()
            with scope("backward"):
                loss.backward()
            with scope("update"):
                optimizer.step()
                optimizer.zero_grad()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    one_round()
    rounds, end = [], time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        rounds.append(one_round())
    return statistics.median(rounds)


def child(case):
    if case.startswith("proton_py"):
        import proton_backends

        proton_backends.present().reserve()  # AMD's SDK must hear of us before PyTorch loads
    import torch

    with CASES[case]() as scope:
        result = {name: time_loop(scope, *sizes) for name, sizes in LOOPS.items()}
        start = time.perf_counter()
    size = sum(os.path.getsize(name) for name in os.listdir())
    print(json.dumps(result | {"end": time.perf_counter() - start, "size": size, "GPU": torch.cuda.get_device_name()}))


def measure(case):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, os.path.abspath(__file__), "--child", case]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
        except subprocess.TimeoutExpired:
            return "did not end in 60 s"
    if done.returncode:
        return f"failed with status {done.returncode}: {done.stderr.strip()[-200:]!r}"
    return json.loads(done.stdout.splitlines()[-1])


def main(cases):
    # PC sampling can freeze a machine with an AMD GPU, so there it runs only by name.
    cases = cases or [case for case in CASES if "PC sampling" not in case or not os.path.exists("/dev/kfd")]
    results = {case: measure(case) for case in dict.fromkeys(["bare", *cases, "bare, again"])}
    bares = [results[case] for case in ("bare", "bare, again") if isinstance(results[case], dict)]
    if not bares:
        sys.exit(f"the bare run {results['bare']}")
    base = {loop: min(result[loop] for result in bares) for loop in LOOPS}
    print(bares[0]["GPU"], *(f"{loop} {1000 * seconds:.2f} ms a step" for loop, seconds in base.items()), sep="; ")
    print(f"{'':36}", *(f"{title:>13}" for title in (*LOOPS, "end (s)", "file (kB)")))
    for case, result in results.items():
        if isinstance(result, str):
            print(f"{case:36}", result)
            continue
        ratios = (f"{result[loop] / base[loop]:12.2f}x" for loop in LOOPS)
        print(f"{case:36}", *ratios, f"{result['end']:13.2f}", f"{result['size'] / 1000:13.0f}")
    sys.exit(any(isinstance(result, str) for case, result in results.items() if case.startswith("proton_py")))


if __name__ == "__main__":
    child(sys.argv[2]) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
