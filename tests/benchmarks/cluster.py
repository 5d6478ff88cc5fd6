"""How a scan's work is shared with a cluster: a scheduler and two workers in their own processes, on loopback."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.benchmarks.bench import LAN_FLOWS, PYTHON
from tests.benchmarks.timing import measure

WORKERS, MEMORY_LIMIT = 2, "2GB"
_ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def cluster(bench):
    yield "Workload", "Client's CPU", "Its share", "Its memory", "Cluster's CPU", "Largest worker"
    for name, make in (("lan", bench.lan), ("ten times lan", lambda: bench.generated("lan", 10 * LAN_FLOWS))):
        capture = make()
        with _dask(bench.scratch) as (address, servers):
            client = measure(bench.json_scan(capture, "--cluster", address))
            processes = [one for server in servers for one in (server, *server.children(recursive=True))]
            cpu, peak = sum(sum(one.cpu_times()[:4]) for one in processes), max(map(_peak_mb, processes))
        share = client.cpu / (client.cpu + cpu)
        yield (
            name,
            f"{client.cpu:.1f} s",
            f"{share:.0%}",
            f"{client.peak_mb:,.0f} MB",
            f"{cpu:.1f} s",
            f"{peak:,.0f} MB",
        )


@contextmanager
def _dask(folder):
    file, environment = folder / "scheduler.json", os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
    file.unlink(missing_ok=True)
    with ExitStack() as stack:

        def start(*arguments):
            command = [*PYTHON, "dask", *map(str, arguments), *_ON_LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return psutil.Process(process.pid)

        scheduler = start("scheduler", "--port", 0, "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            if scheduler.status() == psutil.STATUS_ZOMBIE:
                raise RuntimeError("Dask's scheduler did not start")
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        workers = start("worker", address, "--nworkers", WORKERS, "--nthreads", 1, "--memory-limit", MEMORY_LIMIT)
        listening = lambda one: any(each.status == psutil.CONN_LISTEN for each in one.net_connections())  # noqa: E731
        while sum(map(listening, workers.children())) < WORKERS and workers.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
        yield address, (scheduler, workers)


def _peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
