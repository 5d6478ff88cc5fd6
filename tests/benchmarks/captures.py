"""Times `nids flows` to Parquet beside its peers, as whole processes, on captures of several shapes.

    python -m tests.benchmarks.captures OFFICE.pcap FLOOD.pcap REAL.pcap [--nfstream]

The first two come from the workloads script. IPv6, pcapng, gzip and fragmented forms are made from the first, and the
third, an Ethernet capture under 2 MB, is repeated to its size. Each in turn is written to the temporary folder.
"""

import argparse
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from isal import igzip

from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.merging import read_pieces
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.streams import Source
from tests.flows.captures.builders import START_NS, fragments, pcap

NIDS = [sys.executable, "-m", "nidscli"]
NFSTREAM = """
import sys
from nfstream import NFStreamer
for _ in NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0):
    pass
"""
PREFIX = bytes.fromhex("20010db8") + bytes(8)


def pieces(path):
    return read_pieces(Source(str(path)), InputAccount(path=str(path)))


def rewritten(path, change):
    """A pcap in which each Ethernet frame of IPv4 is replaced by the frames that `change` gives."""
    yield pcap([], link=1)
    for piece in pieces(path):
        data, frames = piece.data.tobytes(), piece.frames[["start", "captured", "time_ns"]].tolist()
        changed = [(ns - START_NS, new) for at, size, ns in frames for new in change(data[at : at + size], ns)]
        yield pcap(changed)[24:]


def as_ipv6(frame, _):
    header = struct.pack("!HIHBB", 0x86DD, 6 << 28, len(frame) - 34, frame[23], 64)
    return [frame[:12] + header + PREFIX + frame[26:30] + PREFIX + frame[30:34] + frame[34:]]


def as_fragments(frame, time_ns):
    if frame[23] != 17 or len(frame) < 600:
        return [frame]
    return [frame[:14] + piece for piece in fragments(frame[14:], 552, time_ns // 1000 % 65536)]


def as_pcapng(path):
    writer = PcapngWriter()
    for piece in pieces(path):
        yield from writer.encode(piece.data, piece.frames)


def as_gzip(path):
    with path.open("rb") as file:
        while block := file.read(1 << 26):
            yield igzip.compress(block)


def tiled(path, size):
    writer, (piece,) = PcapngWriter(), pieces(path)
    span_ns = piece.frames["time_ns"].max() - piece.frames["time_ns"].min() + 130 * 10**9
    for _ in range(size // path.stat().st_size):
        yield from writer.encode(piece.data, piece.frames)
        piece.frames["time_ns"] += span_ns


def measure(command, repeats, environment=None):
    """The best wall time, with that run's CPU time and peak memory in MB."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        runs.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(runs)


def compare(name, path, folder, arguments):
    wall, cpu, memory = measure([*NIDS, "flows", path, "--output", folder / "flows.parquet"], arguments.repeats)
    line = f"{name:<10} {wall:5.2f} s ({cpu:5.2f} s of CPU) {memory:5.0f} MB"
    if shutil.which("nfpcapd") and name != "gzip":
        with tempfile.TemporaryDirectory(dir=folder) as records:
            peer, peer_cpu, _ = measure(["nfpcapd", "-r", path, "-w", records], arguments.repeats)
        line += f"   nfpcapd {peer:5.2f} s ({peer_cpu:5.2f} s of CPU): {peer / wall:4.1f}x"
    if arguments.nfstream and name in ("office", "flood"):
        peer, _, _ = measure([sys.executable, "-c", NFSTREAM, path], 1)
        line += f"   nfstream {peer:5.1f} s: {peer / wall:4.0f}x"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("office", "flood", "real"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--nfstream", action="store_true", help="time nfstream too, which takes minutes")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    office = arguments.office
    shapes = {
        "IPv6": rewritten(office, as_ipv6),
        "fragments": rewritten(office, as_fragments),
        "pcapng": as_pcapng(office),
        "gzip": as_gzip(office),
        "real": tiled(arguments.real, office.stat().st_size),
    }
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        small = [*NIDS, "flows", arguments.real]
        cold, _, _ = measure(small, 1, os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")})
        print(f"{arguments.real.name}: {cold:.2f} s with nothing compiled, then {measure(small, 3)[0]:.2f} s")
        compare("office", office, folder, arguments)
        compare("flood", arguments.flood, folder, arguments)
        for name, content in shapes.items():
            with (folder / "capture").open("wb") as file:
                file.writelines(content)
            compare(name, folder / "capture", folder, arguments)


if __name__ == "__main__":
    main()
