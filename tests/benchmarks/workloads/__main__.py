"""Writes one workload: python -m tests.benchmarks.workloads PATH KIND [ARGUMENT...]"""

import sys
from pathlib import Path

from tests.benchmarks.workloads import captures, protocols
from tests.benchmarks.workloads.records import write_records

CONTENTS = {
    "ipv6": lambda base: captures.rewritten(base, captures.as_ipv6),
    "fragments": lambda base: captures.rewritten(base, captures.as_fragments),
    "pcapng": captures.as_pcapng,
    "gzip": captures.as_gzip,
    "first": captures.first_packets,
    "hours": captures.repeated_headers,
    "copies": lambda kind, count: protocols.copies(kind.name, count),
    "repeated log": protocols.repeated_log,
    "indicators": lambda form, count: protocols.indicators(form.name, count),
    "tiled": lambda folder, size: captures.tiled(sorted(folder.glob("*.pcap*")), size),
}


def main(path, kind, *arguments):
    path, arguments = Path(path), [int(text) if text.isdecimal() else Path(text) for text in arguments]
    if kind in CONTENTS:
        with path.open("wb") as file:
            file.writelines(CONTENTS[kind](*arguments))
    else:
        write_records(path, kind, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
