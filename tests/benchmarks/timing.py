"""The time and memory of a whole process."""

import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

_SAMPLE_EVERY_S = 0.1


class Run(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float  # resident, mapped pages included, of the process and its children together
    printed: str


def measure(command, environment=None):
    """A child's peak starts at its parent's, so the calling process must stay small: it imports no NumPy."""
    finished, peaks = threading.Event(), []

    def sample(process):
        while not finished.wait(_SAMPLE_EVERY_S):
            with suppress(psutil.Error):
                peaks.append(sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))

    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        command = list(map(str, command))
        child = subprocess.Popen(command, stdout=printed, stderr=messages, env=os.environ | (environment or {}))
        threading.Thread(target=sample, args=[psutil.Process(child.pid)], daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        wall, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        finished.set()
        printed.seek(0), messages.seek(0)
        if child.returncode not in (0, 3):  # real captures hold some frames that cannot be read
            raise RuntimeError(f"{' '.join(command)} ended with status {child.returncode}: {messages.read()[-500:]}")
        peak = max([usage.ru_maxrss * 1024, *peaks])
        return Run(wall, usage.ru_utime + usage.ru_stime, peak / 1e6, printed.read(1 << 16))


def in_turn(commands, repeats):
    """The fastest run of each command. They take turns, so that a busy spell slows all alike."""
    rounds = [[measure(command) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds, strict=True)]
