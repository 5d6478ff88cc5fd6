"""Times the reading of each log format and the writing of each output: python -m tests.benchmarks.tables [ROWS]

Each runs in a new process. Reading is from the file to paired flows in time order, after a small file has warmed up.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.read import read_inputs
from nidscli.flows.table import COLUMNS, FIRST_SEEN, LAST_SEEN, FlowTable
from nidscli.flows.write import write_flows
from tests.flows.tables.builders import LOGS, START_MS, some_flows

TARGET = 500_000
DISTINCT_FLOWS = 25_000  # the large file repeats these


def write_log(path, name, rows):
    text = LOGS[name](some_flows(DISTINCT_FLOWS))
    copies = max(rows // (DISTINCT_FLOWS * (2 if name.startswith(("aws", "nfdump")) else 1)), 1)
    path.write_text("[\n" + ",\n".join([text[2:-2]] * copies) + "]\n" if text[0] == "[" else text * copies)


def flood(rows):
    """Flows from nearly as many addresses, with every column filled as a meter fills it."""
    rng = np.random.default_rng(0)
    hosts = np.zeros((rows * 9 // 10 + 1, 2), np.uint64)
    hosts[:, 1] = np.sort(rng.choice(1 << 32, len(hosts), replace=False)) | IPV4_MAPPED
    table = FlowTable(columns={name: rng.integers(2, 60, rows).astype(kind) for name, kind in COLUMNS.items()})
    for name in ("bidirectional_duration_ms", "sampling_rate", "counts_scaled", "estimated_split"):
        del table.columns[name]
    times = START_MS + np.arange(rows)
    columns = {"src_ip": rng.integers(len(hosts), size=rows), FIRST_SEEN: times, LAST_SEEN: times + 5}
    return FlowTable(columns=table.with_columns(**columns).columns, hosts=hosts)


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    rows = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return rows / (time.perf_counter() - wall), rows / (time.process_time() - cpu), peak


def time_reading(path, name):
    small = path.with_name("small")
    small.write_text(LOGS[name](some_flows(10)))
    read_inputs([str(small)])
    return timed(lambda: read_inputs([str(path)]).inputs[0].records)


def time_writing(path, format, rows):
    table = flood(rows)
    with path.open("wb") as file:
        return timed(lambda: write_flows(table, file, format) or rows)


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(rows):
    print(f"{rows:,} rows; the target for reading is {TARGET:,} a second")
    print(f"{'':28}{'bytes/row':>10}{'rows/s':>12}{'per CPU s':>12}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flows"

        def show(job, figures):
            print(f"{job:28}{path.stat().st_size / rows:10.0f}{figures[0]:12,.0f}{figures[1]:12,.0f}{figures[2]:9.0f}")

        for name in LOGS:
            alone(write_log, path, name, rows)
            show(f"read {name}", alone(time_reading, path, name))
        for format in ("parquet", "csv", "jsonl"):
            show(f"write {format}", alone(time_writing, path, format, rows))
            show(f"read our {format}", alone(time_reading, path, "argus"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
