"""Timing whole processes."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

REHEAR = Path(sys.executable).with_name("rehear")
UNLIMITED = ("--max-cases", 10**7, "--max-requests", 10**8)


class Timing(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mebibytes:.0f} MiB"


def job(*command, fresh=(), statuses=(0,)):
    """A function that times one run of a command. Each path in `fresh` is removed first."""

    def run():
        for path in map(Path, fresh):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return _once(list(map(str, command)), statuses)

    return run


def timed(*command, runs=3, **options):
    return typical([job(*command, **options)() for _ in range(runs)])


def in_turn(ours, theirs, rounds):
    """Two jobs' typical timings. They alternate, since a shared machine's speed drifts within minutes."""
    first, second = [ours(), ours()], []
    for _ in range(rounds):
        second.append(theirs())
        first += [ours(), ours()]
    return typical(first), typical(second)


def typical(timings):
    """The median wall time and the highest peak memory."""
    return Timing(statistics.median(t.seconds for t in timings), max(t.mebibytes for t in timings))


def _once(command, statuses):
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            errors.seek(0)
            sys.exit(f"{' '.join(command)} exited with {process.returncode}:\n{errors.read().decode()[-2000:]}")
    return Timing(seconds, usage.ru_maxrss / 1024)


def evaluation(cases, out, *flags, recipe="route", model="jev-1.13.0", concurrency=32):
    flags = (*(("--model", model) if model else ()), "--concurrency", concurrency, *UNLIMITED, *flags)
    return job(REHEAR, "evaluate", recipe, "--cases", cases, "--out", out, *flags, fresh=[out])


def evaluate(*arguments, runs=3, **options):
    return typical([evaluation(*arguments, **options)() for _ in range(runs)])


def size(path):
    return sum(file.stat().st_size for file in [Path(path), *Path(path).rglob("*")] if file.is_file())
