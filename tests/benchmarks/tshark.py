"""How much of what tshark reads in real captures is in our events: `python -m tests.benchmarks.tshark [--misses]`."""

import csv
import gzip
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from nidscli.errors import NidsError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs

SHARED = Path(os.environ.get("NIDS_DATA", "../shared"))
CACHE = Path(tempfile.gettempdir(), "nids-tshark")
PCAP_HEADER = 24
SEPARATOR = "\x1f"
# Title, event type, our column, tshark's field, and whether repeats on one pair of ports count.
COMPARED = [
    ("DNS names", "dns", "query", "dns.qry.name", False),
    ("HTTP requests", "http", "uri", "http.request.uri", True),
    ("HTTP statuses", "http", "status_code", "http.response.code", True),
    ("TLS and QUIC server names", "tls", "server_name", "tls.handshake.extensions_server_name", False),
    ("JA4 fingerprints", "tls", "ja4", "tls.handshake.ja4", False),
    ("SSH banners", "ssh", "client server", "ssh.protocol", False),
    ("DHCP host names", "address", "host_name", "dhcp.option.hostname", False),
]
PORTS = ("tcp.srcport", "tcp.dstport", "udp.srcport", "udp.dstport")


def captures():
    """By set. Those of the corpus have one file header, so tshark reads them end to end in one run."""
    with (SHARED / "formats/manifest.csv").open() as manifest:
        whole = [SHARED / "formats" / row["file"] for row in csv.DictReader(manifest) if row["ip_packets"]]
    return {"whole": whole, "cut": sorted(SHARED.glob("corpus/*/*.pcap.gz"))}


def tshark_rows(name, paths, fields, shown, joined):
    """A dictionary of lists for each packet that passes the filter `shown`. Delete CACHE to run tshark again."""
    saved = CACHE / f"{name}.tsv"
    if not saved.exists():
        CACHE.mkdir(exist_ok=True)
        command = ["nice", "tshark", "-n", "-Y", shown, "-T", "fields", "-E", f"aggregator={SEPARATOR}"]
        command += ["-o", "http.desegment_body:FALSE", "-o", "tcp.reassemble_out_of_order:FALSE"]
        command += [f"-e{field}" for field in fields]
        inputs = [(path, None) for path in paths]
        if joined:
            contents = [gzip.decompress(path.read_bytes()) for path in paths]
            inputs = [("-", contents[0][:PCAP_HEADER] + b"".join(content[PCAP_HEADER:] for content in contents))]
        runs = (subprocess.run([*command, "-r", path], input=content, capture_output=True) for path, content in inputs)
        saved.write_bytes(b"".join(run.stdout for run in runs))
    for line in saved.read_text(errors="replace").split("\n")[:-1]:
        cells = line.split("\t")
        yield {field: cell.split(SEPARATOR) if cell else [] for field, cell in zip(fields, cells, strict=True)}


def comparable(value):
    """tshark escapes control characters, and shows other bytes that are not ASCII in its own way."""
    text = str(value).replace("<Root>", ".").lower()
    return re.sub(r"\\(x[0-9a-f]{2}|[0-7]{3}|[abfnrtv])?|[^!-~]", "", text)


def known_fields():
    listed = subprocess.run(["tshark", "-G", "fields"], capture_output=True, text=True, check=True).stdout
    return [compared for compared in COMPARED if f"\t{compared[3]}\t" in listed]


def theirs(name, paths, compared):
    fields, found = [field for _, _, _, field, _ in compared], defaultdict(Counter)
    shown = f"({' or '.join(fields)}) and not icmp and not icmpv6 and not ssdp and not dtls and not sctp"
    segments = set()
    for row in tshark_rows(name, paths, [*PORTS, "tcp.seq_raw", *fields], shown, joined=name == "cut"):
        if row["tcp.seq_raw"] and str(row) in segments:  # tshark shows a retransmission again
            continue
        segments.add(str(row))
        ends = PORTS[:2] if row[PORTS[0]] else PORTS[2:]
        ports = tuple(sorted(int(row[end][-1]) for end in ends if row[end]))
        for field in fields:
            interim = ("100", "102", "103") if field == "http.response.code" else ()
            found[field].update((ports, comparable(value)) for value in row[field] if value not in interim)
    return found


def ours(paths, compared):
    found = defaultdict(Counter)
    for path in paths:
        try:
            events = read_inputs([str(path)], ReadOptions(meter="compiled", input_format="pcap")).events
        except NidsError:
            continue
        for _, event_type, columns, field, _ in compared:
            wanted = ["src_port", "dst_port", *columns.split()]
            for row in events[event_type].select(wanted).to_pylist() if event_type in events else ():
                *ports, values = row.pop("src_port"), row.pop("dst_port"), list(filter(None, row.values()))
                if values and not (event_type == "dns" and 137 in ports):  # tshark has other fields for NBNS
                    found[field].update((tuple(sorted(ports)), comparable(value)) for value in values)
    return found


def main():
    compared = known_fields()
    print("| | Captures | tshark | Of those, ours | Only ours |\n|---|---|---|---|---|")
    for name, paths in captures().items():
        expected, found = theirs(name, paths, compared), ours(paths, compared)
        for title, _, _, field, repeats in compared:
            wanted, got = (side[field] if repeats else Counter(set(side[field])) for side in (expected, found))
            if total := wanted.total():
                share = (wanted & got).total() / total
                print(f"| {title} | {name} | {total:,} | {share:.2%} | {(got - wanted).total():,} |")
            if "--misses" in sys.argv:
                for sign, differences in (("-", wanted - got), ("+", got - wanted)):
                    for (ports, value), count in differences.items():
                        print(sign, name, field, *ports, count, value[:200], file=sys.stderr)


if __name__ == "__main__":
    main()
