"""Runs cases under caps on memory and time, with bounds checks in compiled code."""

import multiprocessing
import os
import resource
import signal
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random

KEPT = Path(__file__).parents[2] / ".cache" / "fuzz"
MEMORY_BYTES = 4 << 30
CASE_CPU_S, COMPILING_CPU_S = 5, 300
THOROUGH_EVERY = 16  # these cases go on through a whole scan

# Numba reads these as it is imported, and its cache does not tell checked code from unchecked.
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(KEPT / "numba"), "OMP_NUM_THREADS": "1"}

from numba.core import event  # noqa: E402

from nidscli.errors import NidsError  # noqa: E402
from tests.fuzz.targets import TARGETS  # noqa: E402


def allow_cpu(seconds):
    """The signal ends the process, even deep in compiled code."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


class CompilingIsFree(event.Listener):
    def on_start(self, _):
        allow_cpu(COMPILING_CPU_S)

    def on_end(self, _):
        pass


def make_case(target, seed, number):
    return TARGETS[target][0](Random(f"{target} {seed} {number}"))


def run_case(target, seed, number, folder):
    """Whether the input was accepted."""
    (path := Path(folder, "case")).write_bytes(make_case(target, seed, number))
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            TARGETS[target][1](path, thorough=number % THOROUGH_EVERY == 0)
    except NidsError:
        return False
    return True


def keep(target, seed, number, fault):
    (path := KEPT / f"{target}-{seed}-{number}").write_bytes(make_case(target, seed, number))
    print(f"{path}: {fault}", flush=True)


def work(target, seed, end, folder, number, accepted, faults):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    event.register("numba:compile", CompilingIsFree())
    kinds = Counter()
    while time.monotonic() < end:
        allow_cpu(CASE_CPU_S)
        try:
            accepted.value += run_case(target, seed, number.value, folder)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next((frame for frame in reversed(frames) if "/nidscli/" in frame.filename), frames[-1])
            kinds[kind := f"{type(error).__name__} at {place.filename}:{place.lineno}"] += 1
            faults.value += 1
            if kinds[kind] == 1:
                keep(target, seed, number.value, f"{kind}: {str(error)[:200]!r}")
        number.value += 1


def fuzz(target, seed, seconds, folder):
    """The cases run in a child, and a new one takes over from a child that crashed or ran out of time."""
    context, end, before = multiprocessing.get_context("spawn"), time.monotonic() + seconds, os.times()
    number, accepted, faults = counters = [context.RawValue("q") for _ in range(3)]
    while time.monotonic() < end:
        child = context.Process(target=work, args=(target, seed, end, folder, *counters))
        child.start()
        child.join()
        if child.exitcode:
            slow = child.exitcode == -signal.SIGPROF
            keep(target, seed, number.value, "out of time" if slow else f"ended with {child.exitcode}")
            faults.value += 1
            number.value += 1
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{target}: {number.value:,} cases, {accepted.value:,} accepted, {faults.value:,} faults, {cpu:.0f} s of CPU")
    return faults.value
