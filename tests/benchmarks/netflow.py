"""Times `nids flows`' reading of NetFlow, from the file to paired flows: python -m tests.benchmarks.netflow [RECORDS]

Each format is read in a new process, after a small file has warmed the compiled code.
"""

import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.progress import no_progress
from tests.flows.netflow.builders import (
    NOW_S,
    VARIABLE,
    ipfix,
    one_set,
    template,
    v5_header,
    v9,
    write_capture,
    write_nfcapd,
)

TARGET = 300_000
PER_MESSAGE = 24
# The layout of v5, which the templates describe too.
FIELDS = {8: 4, 12: 4, 15: 4, 10: 2, 14: 2, 2: 4, 1: 4, 22: 4, 21: 4, 7: 2, 11: 2, 210: 1, 6: 1, 4: 1, 5: 1, 313: 8}
RECORD = np.dtype([(str(element), f">u{length}") for element, length in FIELDS.items()])


def make_records(count):
    """Questions and answers between 5,000 clients and 50,000 servers, a millisecond apart."""
    random, records = np.random.default_rng(0), np.zeros(count // 2 * 2, RECORD)
    half = count // 2
    client, server = 0x0A000000 + random.integers(5000, size=half), 0x17000000 + random.integers(50_000, size=half) * 97
    port = random.integers(32768, 61000, size=half)
    for side, values in ((records[::2], (client, server, port, 443)), (records[1::2], (server, client, 443, port))):
        side["8"], side["12"], side["7"], side["11"] = values
    records["2"] = random.integers(1, 50, size=len(records))
    records["1"], records["4"], records["6"] = records["2"] * 300 + 1, 6, 0x1B
    records["22"] = records["21"] = np.arange(len(records))
    records["313"] = 7 << 56  # read as a variable-length field of 7 bytes
    return records


def messages(records, version):
    fields = [(element, VARIABLE if (element, version) == (313, 10) else size, 0) for element, size in FIELDS.items()]
    for number, start in enumerate(range(0, len(records), PER_MESSAGE)):
        body, seconds = records[start : start + PER_MESSAGE], start // 1000 + 2
        if version == 5:
            yield v5_header(len(body), NOW_S + seconds, seconds * 1000) + body.tobytes()
        else:
            sets = [template(fields, version=version)] * (number % 100 == 0) + [one_set(256, body.tobytes())]
            yield (partial(v9, uptime=seconds * 1000) if version == 9 else ipfix)(*sets, seconds=NOW_S + seconds)


def write_files(folder, count):
    folder.mkdir()
    records = make_records(count)
    files = {"NetFlow v5": folder / "v5", "NetFlow v9": folder / "v9", "IPFIX": folder / "ipfix"}
    for path, version in zip(files.values(), (5, 9, 10), strict=True):
        path.write_bytes(b"".join(messages(records, version)))
    files["v9 in a capture"] = folder / "export.pcap"
    write_capture(files["v9 in a capture"], ((NOW_S, 1, 2, 9995, 2055, message) for message in messages(records, 9)))
    if shutil.which("nfpcapd"):
        ends = zip(*(records[element].tolist() for element in ("8", "12", "7", "11")), strict=True)
        write_capture(folder / "packets.pcap", ((NOW_S, *four, b"data") for four in ends))
        files["nfcapd"] = write_nfcapd(folder / "packets.pcap", folder / "nfcapd")
    return files


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(small, large):
    read_inputs([str(small)], ReadOptions(), no_progress)
    wall, cpu = time.perf_counter(), cpu_seconds()
    reading = read_inputs([str(large)], ReadOptions(), no_progress)
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    records = sum(account.records for account in reading.inputs)
    return records, len(reading.table), wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(count=1_000_000):
    new_processes = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, new_processes as pool:
        small = pool.submit(write_files, Path(folder, "small"), 240).result()
        large = pool.submit(write_files, Path(folder, "large"), count).result()
        print(
            f"{'':16}{'records':>11}{'flows':>11}{'records/s':>11}{'per CPU s':>11}{'peak MB':>9}   target {TARGET:,}"
        )
        for name in large:
            records, flows, wall, cpu, peak = pool.submit(measure, small[name], large[name]).result()
            print(f"{name:16}{records:11,}{flows:11,}{records / wall:11,.0f}{records / cpu:11,.0f}{peak:9,.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
