"""What the HTML report and the evidence add to a scan: python -m tests.benchmarks.report CAPTURE [SCAN OPTIONS]"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3


def timed(command):
    """Wall and CPU seconds."""
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return time.perf_counter() - start, sum(after[2:4]) - sum(before[2:4])


def main(*arguments):
    scan = [sys.executable, "-m", "nidscli", "scan", "--quiet", "--fail-on", "never", *arguments]
    with tempfile.TemporaryDirectory() as folder:
        page, evidence = Path(folder, "report.html"), Path(folder, "evidence")
        commands = {"scan": scan, "with --html and --evidence": [*scan, "--html", page, "--evidence", evidence]}
        runs = [[timed(command) for command in commands.values()] for _ in range(RUNS)]
        files = json.loads((evidence / "manifest.json").read_text())["files"]
        packets = sum(file["packets"] for file in files)
        print(f"{len(files):,} findings with {packets:,} packets; the page has {page.stat().st_size:,} bytes")
    plain, full = ([statistics.median(times) for times in zip(*one, strict=True)] for one in zip(*runs, strict=True))
    for name, (wall, cpu) in zip(commands, (plain, full), strict=True):
        print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU")
    print(f"added: {full[0] / plain[0] - 1:.0%} of the time, {full[1] / plain[1] - 1:.0%} of the CPU")


if __name__ == "__main__":
    main(*sys.argv[1:])
