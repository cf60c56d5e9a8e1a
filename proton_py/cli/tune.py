"""`proton-py tune`: runs the searches that a file declares, or replays one over a cache."""

from __future__ import annotations

import argparse
import json
import os
import sys

from proton_viewer import benchmark_terminal
from proton_viewer.text import Screen

from ..bench import Tunable, TuneResult, replay
from ..bench.search import BRUTE_FORCE, DEFAULT_BUDGET, DEFAULT_STRATEGY
from ..bench.space import storable
from ..bench.strategies import NAMES
from ..bench.task import TIMER_OPTIONS
from ..errors import UsageError, say
from . import measuring

OUTPUT_DIR = "tune_output"
_FOR_REPLAY = ("strategy", "max_fevals", "seed", "output_dir")
_FOR_MEASURING = ("size", "iterations", "include_default_config", "save_metadata", *TIMER_OPTIONS)


def configure(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("file", metavar="FILE.py | CACHE", help="a file that uses @proton_py.bench.tunable, or a Kernel Tuner cache")
    add("--name", action="append", default=[], help="search only the function of this name")
    add("--size", type=int, metavar="BYTES", help="of the generated inputs (default: 128 MiB)")
    add("--iterations", type=int, metavar="N", help="samples of each configuration (default: 32)")
    help = f"the most configurations to try (default: {DEFAULT_BUDGET}, and all for {BRUTE_FORCE})"
    add("--max-fevals", type=int, metavar="N", help=help)
    add("--strategy", metavar="NAME", help=f"{', '.join((BRUTE_FORCE, *NAMES))} (default: {DEFAULT_STRATEGY})")
    add("--output-dir", metavar="DIR", help=f"holds the caches, from which searches resume (default: {OUTPUT_DIR})")
    add("--include-default-config", action=switch, help="also measure the declared default (default: on)")
    add("--simulation-mode", action=switch, help="search the times in the cache, and measure nothing")
    add("--arch-name", metavar="NAME", help="the architecture in the cache's name (default: the device's)")
    add("--save-metadata", action=switch, help="describe the machine in a file beside the cache")
    add("--seed", type=int, metavar="N", help="for the inputs and the strategy; -1 is none")
    add("--json", action="store_true", help="print the best configuration as one line of JSON for each search")
    add("-q", "--quiet", action="store_true", help="show no progress")
    measuring.add_settings(parser, TIMER_OPTIONS, by_method=False)


def execute(args: argparse.Namespace) -> int:
    if not args.file.endswith(".py"):
        return _replay(args)
    given = measuring.given(args, [*_FOR_REPLAY, *_FOR_MEASURING, "simulation_mode", "arch_name"])
    given |= {"output_dir": os.path.abspath(args.output_dir)} if args.output_dir else {}
    fallbacks = {"output_dir": os.path.abspath(OUTPUT_DIR)}
    with measuring.users_code(args.json):
        tunables = measuring.declared(args, Tunable, args.name, measures=not args.simulation_mode)
    tasks = [task for tunable in tunables for task in tunable.tasks(given, fallbacks)]
    for task in tasks:
        try:
            with measuring.users_code(args.json), measuring.progress(args.quiet) as report:
                found = task.run(report)
        except KeyboardInterrupt:
            if not task.simulation_mode:
                say("interrupted; the cache has what was measured, and the same command goes on from there")
            raise
        _print(" ".join([task.name, *task.types]), found, args.json, with_identity=len(tasks) > 1)
        if not task.simulation_mode:
            say(f"the results are in {found.cache}")
    return 0


def _replay(args: argparse.Namespace) -> int:
    if not args.simulation_mode:
        raise UsageError(f"{args.file} is not a .py file to measure; to replay a cache, add --simulation-mode")
    for name in (*measuring.given(args, _FOR_MEASURING), *["name"] * bool(args.name)):
        say(f"--{name.replace('_', '-')} has no effect on the replay of a cache")
    _print(args.file, replay(args.file, **measuring.given(args, _FOR_REPLAY)), args.json, with_identity=False)
    return 0


def _print(title: str, found: TuneResult, as_json: bool, with_identity: bool) -> None:
    best = {name: value if isinstance(value, list | dict) else storable(value) for name, value in found.best.items()}
    record = ({"name": title} if with_identity else {}) | {
        "best": best,
        "time": found.time,
        "evaluations": found.evaluations,
    }
    print(json.dumps(record) if as_json else benchmark_terminal.search(title, found, Screen.of(sys.stdout)), flush=True)
