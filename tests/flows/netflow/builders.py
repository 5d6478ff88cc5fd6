"""Export messages, written from the RFCs, and a way to read them as a run would."""

import shutil
import struct
import subprocess
from ipaddress import ip_address

import numpy as np
import pytest

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.addresses import pack_address, unpack_address
from nidscli.flows.netflow import entry
from nidscli.flows.netflow.messages import Datagrams
from nidscli.flows.readers import Run
from nidscli.flows.streams import Source
from nidscli.progress import no_progress
from tests.flows.event_builders import assemble_flows

needs_nfdump = pytest.mark.skipif(not shutil.which("nfpcapd"), reason="the nfdump programs are not installed")

NOW_S = 1_700_000_000
NOW = NOW_S * 1000
VARIABLE = 65_535
REVERSE = 29305
# Fields are (element, length, value); an enterprise's element is (enterprise, number).
ENDS = [(8, 4, "10.0.0.1"), (12, 4, "10.0.0.2"), (7, 2, 40000), (11, 2, 80), (4, 1, 6)]
COUNTS = [(2, 4, 3), (1, 4, 180)]
TIMES = [(152, 8, NOW - 5000), (153, 8, NOW - 3000)]
PLAIN = ENDS + COUNTS + TIMES


def changed(fields, values):
    return [(element, length, values.get(element, value)) for element, length, value in fields]


def one_set(set_id, body):
    return struct.pack("!HH", set_id, len(body) + 4) + body


def _specifiers(fields):
    return b"".join(
        struct.pack("!HHI", element[1] | 0x8000, length, element[0])
        if isinstance(element, tuple)
        else struct.pack("!HH", element, length)
        for element, length, _ in fields
    )


def template(fields, template_id=256, version=10, scopes=0):
    if not scopes:
        head = struct.pack("!HH", template_id, len(fields))
    elif version == 9:
        head = struct.pack("!HHH", template_id, 4 * scopes, 4 * (len(fields) - scopes))
    else:
        head = struct.pack("!HHH", template_id, len(fields), scopes)
    return one_set((0 if version == 9 else 2) + bool(scopes), head + _specifiers(fields))


def _value(length, value):
    if length == VARIABLE:
        return (bytes([len(value)]) if len(value) < 255 else struct.pack("!BH", 255, len(value))) + value
    if isinstance(value, str):
        return ip_address(value).packed
    return value if isinstance(value, bytes) else value.to_bytes(length)


def data(*records, template_id=256, padding=b""):
    body = b"".join(_value(length, value) for fields in records for _, length, value in fields)
    return one_set(template_id, body + padding)


def described(fields, template_id=256, version=10, scopes=0):
    """A template and one record of it."""
    return template(fields, template_id, version, scopes) + data(fields, template_id=template_id)


def ipfix(*sets, seconds=NOW_S, domain=1, sequence=0):
    body = b"".join(sets)
    return struct.pack("!HHIII", 10, len(body) + 16, seconds, sequence, domain) + body


def v9(*sets, seconds=NOW_S, uptime=100_000, domain=1, sequence=0):
    return struct.pack("!HHIIII", 9, len(sets), uptime, seconds, sequence, domain) + b"".join(sets)


def v5_header(count, seconds=NOW_S, uptime=100_000, sampling=0, sequence=0):
    return struct.pack("!HHIIIIHH", 5, count, uptime, seconds, 0, sequence, 0, sampling)


def v5_record(
    src="10.0.0.1", dst="10.0.0.2", ports=(40000, 80), protocol=6, first=95_000, last=97_000, flags=2, counts=(3, 180)
):
    addresses = ip_address(src).packed + ip_address(dst).packed
    return addresses + struct.pack("!8xIIIIHHxBB9x", *counts, first, last, *ports, flags, protocol)


def v5(*records, **header):
    return v5_header(len(records), **header) + b"".join(records)


def datagrams(messages, exporter="192.0.2.1", port=2055):
    lengths, count = np.array([len(message) for message in messages], np.int64), len(messages)
    return Datagrams(
        data=np.frombuffer(b"".join(messages), np.uint8),
        start=np.cumsum(lengths) - lengths,
        length=lengths,
        exporter=np.tile(np.array(pack_address(ip_address(exporter)), np.uint64), (count, 1)),
        port=np.full(count, port),
        time_ms=np.full(count, NOW),
        lost=np.zeros(count, np.int64),
    )


def write_capture(path, packets):
    """A pcap of UDP packets over Ethernet, from (seconds, source, destination, source port, port, payload)."""
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1))
        for seconds, source, destination, source_port, port, payload in packets:
            size = len(payload) + 28
            file.write(struct.pack("<IIII", seconds, 0, size + 14, size + 14))
            file.write(struct.pack("!12xHBxH4xBB2xII", 0x800, 0x45, size, 64, 17, source, destination))
            file.write(struct.pack("!HHH2x", source_port, port, size - 20) + payload)


def write_nfcapd(capture, folder):
    """The folder of files that nfpcapd makes from a capture."""
    folder.mkdir()
    subprocess.run(["nfpcapd", "-r", capture, "-w", folder], check=True, capture_output=True, timeout=300)
    return folder


def read(*inputs):
    """The flows and accounts of one run. An input is a path, or a list of Datagrams from one capture."""
    run, accounts = Run(ReadOptions(), no_progress), []
    for source in inputs:
        accounts.append(account := InputAccount(path="capture" if isinstance(source, list) else str(source)))
        if isinstance(source, list):
            for batch in source:
                entry.collector_of(run).feed(batch, account)
        else:
            list(entry.read([(account, Source(str(source)))], run))
        if account.failed:
            raise InputError(account.path, account.problems[0])
    table = assemble_flows([(chunk.account, chunk.records) for chunk in entry.collector_of(run).chunks()])
    for account in accounts:
        account.close()
        assert account.unaccounted == 0
    return table.in_time_order(), accounts


def read_messages(*messages):
    table, (account,) = read([datagrams(messages)])
    return table, account


def rows(table, *names):
    def column(name):
        return (
            [str(unpack_address(table.hosts[host])) for host in table[name]] if "_ip" in name else table[name].tolist()
        )

    return list(zip(*map(column, names), strict=True))


def totals(table):
    return tuple(
        sum(int(np.maximum(table[f"{direction}_{name}"], 0).sum()) for direction in ("src2dst", "dst2src"))
        for name in ("packets", "bytes")
    )


def _tagged(kind, body):
    return struct.pack("!II", kind, len(body)) + body


def sampled_header(frame, protocol=1, kept=128):
    header = frame[:kept]
    return _tagged(1, struct.pack("!4I", protocol, len(frame) + 4, 4, len(header)) + header + bytes(-len(header) % 4))


def sampled_ip(src, dst, ports, size, protocol=6, flags=2):
    addresses = ip_address(src).packed + ip_address(dst).packed
    fields = struct.pack("!II", size, protocol) + addresses + struct.pack("!4I", *ports, flags, 0)
    return _tagged(4 if ":" in src else 3, fields)


def sflow_sample(*records, rate=100, kind=1):
    """Kinds 1, 3 and 5 are the compact, expanded and discarded packet's; 2 and 4 hold counters."""
    fields = {1: (1, 7, rate, 0, 0, 7, 8), 3: (1, 0, 7, rate, 0, 0, 0, 7, 0, 8), 5: (1, 0, 7, 0, 7, 8, 0)}.get(
        kind, (1, 7)
    )
    return _tagged(kind, struct.pack(f"!{len(fields) + 1}I", *fields, len(records)) + b"".join(records))


def sflow(*samples, sequence=1, uptime=5000, agent="192.0.2.1"):
    header = struct.pack("!II", 5, 1 + (":" in agent)) + ip_address(agent).packed
    return header + struct.pack("!4I", 0, sequence, uptime, len(samples)) + b"".join(samples)
