"""Times `proton-py convert` on a PyTorch trace beside `json.load` of it, and measures its memory on a long one.

    python benchmarks/convert.py TRACE.json.gz [--repeat 5] [--gigabytes 1]

Both sides run as whole processes, in turn. The long trace is TRACE's events repeated, each time later, with new
correlation ids and new step numbers so that the tree grows as well, and written without white space.
"""

import argparse
import gzip
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONVERT = [sys.executable, "-m", "proton_py.cli", "convert"]
JSON_LOAD = """
import gzip, json, sys, time
start = time.perf_counter()
document = json.load((gzip.open if sys.argv[1].endswith(".gz") else open)(sys.argv[1], "rb"))
print(time.perf_counter() - start)
"""


def run(command: list[str]) -> tuple[float, int, bytes]:
    """The process's wall time in seconds, its peak resident memory in bytes, and its output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(output.decode())
    return time.perf_counter() - start, usage.ru_maxrss * 1024, output


def compare_speed(trace: Path, folder: Path, repeat: int) -> None:
    converts, loads, calls = [], [], []
    for _ in range(repeat):
        converts.append(run([*CONVERT, str(trace), "-o", str(folder / "short.hatchet")])[0])
        seconds, _, output = run([sys.executable, "-c", JSON_LOAD, str(trace)])
        loads.append(seconds)
        calls.append(float(output))
    convert, load, call = map(statistics.median, (converts, loads, calls))
    print(f"convert            {convert:6.2f} s  (median of {repeat}; {min(converts):.2f} to {max(converts):.2f})")
    print(f"json.load, process {load:6.2f} s  convert takes {convert / load:.2f}x")
    print(f"json.load, call    {call:6.2f} s  convert takes {convert / call:.2f}x")


def lengthen(trace: Path, target: Path, size: float) -> int:
    """Returns how many times the events were repeated."""
    with (gzip.open if trace.suffix == ".gz" else open)(trace, "rb") as file:
        document = json.load(file)
    events = document.pop("traceEvents")
    timed = [event for event in events if event.get("ph") == "X"]
    period = int(max(event["ts"] + event["dur"] for event in timed) - min(event["ts"] for event in timed)) + 1000
    ids = max(event.get("args", {}).get("correlation", 0) for event in timed) + 1
    copies = 0
    with target.open("w") as file:
        file.write(json.dumps(document | {"traceEvents": []})[:-2])
        while file.tell() < size:
            file.write("," * bool(copies) + json.dumps(events, separators=(",", ":"))[1:-1])
            copies += 1
            for event in events:
                if "ts" in event:
                    event["ts"] += period
                if event.get("args", {}).get("correlation"):
                    event["args"]["correlation"] += ids
                if step := re.fullmatch(r"ProfilerStep#(\d+)", event.get("name", "")):
                    event["name"] = f"ProfilerStep#{int(step[1]) + 10_000}"
        file.write("]}")
    return copies


def measure_memory(trace: Path, folder: Path, size: float) -> None:
    from concurrent.futures import ProcessPoolExecutor

    import proton_py

    long = folder / "long.json"
    with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at that of its parent, so stay small
        copies = pool.submit(lengthen, trace, long, size).result()
    seconds, peak, _ = run([*CONVERT, str(long), "-o", str(folder / "long.hatchet")])
    short, result = (proton_py.load(folder / name) for name in ("short.hatchet", "long.hatchet"))
    if result.total() != copies * short.total():
        sys.exit(f"the long trace sums to {result.total()} ns, and should to {copies * short.total()}")
    print(
        f"{long.stat().st_size / 1e9:.2f} GB trace      {seconds:6.2f} s  peak memory {peak / 2**20:.0f} MiB, "
        f"{len(result):,} nodes, {result.total('count'):,} device records"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--gigabytes", type=float, default=1, help="the size of the long trace; 0 for none")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare_speed(args.trace, Path(folder), args.repeat)
        if args.gigabytes:
            measure_memory(args.trace, Path(folder), args.gigabytes * 1e9)


if __name__ == "__main__":
    main()
