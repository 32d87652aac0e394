"""Timing, reporting, and running a peer in its own interpreter."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import mrfdsl

HERE = Path(__file__).resolve().parent
SHARED = Path(os.environ.get("MRFDSL_SHARED", HERE.parents[2] / "shared"))
BENCHMARKS = {}


class Unavailable(Exception):
    pass


def benchmark(function):
    BENCHMARKS[function.__name__] = function
    return function


def shared(path):
    if not (SHARED / path).exists():
        raise Unavailable(f"{SHARED / path} is absent")
    return SHARED / path


def model(name, **values):
    return mrfdsl.load(shared(f"models/{name}.mrf"), **values)


def timed(function, repeats=1):
    """The least seconds that a call takes, and its last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def by_turns(*functions, repeats):
    """The least seconds of each of some functions, which take turns, so that all meet the machine's same moods."""
    rounds = [[timed(function)[0] for function in functions] for _ in range(repeats)]
    return tuple(map(min, zip(*rounds, strict=True)))


def python_for(peer):
    """Peers pin their own dependencies, so the variable `<PEER>_PYTHON` may name an interpreter for each."""
    return os.environ.get(f"{peer.upper()}_PYTHON", sys.executable)


def peer(name, *arguments, timeout=None):
    """What `peers/run_<name>.py` prints last, as JSON."""
    command = [python_for(name), HERE / "peers" / f"run_{name}.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        raise Unavailable(f"{name} failed: {(done.stderr.strip() or 'killed').splitlines()[-1]}")
    return json.loads(done.stdout.splitlines()[-1])


def process(*command):
    """The seconds and the peak megabytes of a whole process, which may stop short of converging."""
    probe = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "assert subprocess.run(sys.argv[1:], capture_output=True).returncode in (0, 3);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)"
    )
    done = subprocess.run([sys.executable, "-c", probe, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"`{' '.join(map(str, command))}` failed")
    return tuple(map(float, done.stdout.split()))


def command(*arguments):
    return process(sys.executable, "-m", "mrfdsl", *arguments)


def report(work, ours, name, theirs, remark=""):
    print(f"{work}: {ours:.4g} s; {name} {theirs:.4g} s; {theirs / ours:.2f}x. {remark}", flush=True)
