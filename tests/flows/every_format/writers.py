"""Made-up connections, as `tables.builders.Flow`, in every format that is read. Each writer gives a file's content."""

import tempfile
from ipaddress import ip_address
from pathlib import Path

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.flows.table import ACK, FIN, PSH, SYN
from tests.flows.captures import builders as captures
from tests.flows.netflow import builders as netflow
from tests.flows.tables import builders as tables

BANNER = b"SSH-2.0-OpenSSH_9.6\r\n"


def packets(flows):
    """Timed IP packets: a handshake, then each side's payload in equal parts, and last both FINs."""
    timed = []
    for flow, side, src, sport, dst, dport in tables.one_way(flows):
        count, payload = flow.packets[side], BANNER.ljust(flow.payload(side), b"\x80")
        cuts = [0, *(len(payload) * at // (count - 2) for at in range(count - 1)), len(payload)]
        for at, flags in enumerate([SYN | ACK * side, *[PSH | ACK] * (count - 2), FIN | ACK]):
            ends = {"src": src, "dst": dst, "identity": at}
            packet = bytearray(captures.tcp(sport, dport, flags, payload[cuts[at] : cuts[at + 1]], **ends))
            packet[24:28] = (cuts[at] + (at > 0)).to_bytes(4)
            time_ms = flow.start + flow.duration * at // (count - 1)
            timed.append((time_ms * captures.MILLISECOND - captures.START_NS + side * 1000, bytes(packet)))
    return sorted(timed)


def _fields(flow, side, src, sport, dst, dport):
    ends = [(8, 4, src), (12, 4, dst), (7, 2, sport), (11, 2, dport), (4, 1, 6), (6, 1, tables.CLOSED)]
    return [*ends, (2, 4, flow.packets[side]), (1, 4, flow.bytes[side]), (152, 8, flow.start), (153, 8, flow.end)]


def _messages(records, version):
    wrap = netflow.v9 if version == 9 else netflow.ipfix
    return [wrap(netflow.described(fields, version=version), sequence=at) for at, fields in enumerate(records)]


def _one_way(flows, version):
    return _messages([_fields(*each) for each in tables.one_way(flows)], version)


def _biflows(flows, source):
    """The `source` side first, as softflowd may put either."""
    sides = [_fields(*each) for each in tables.one_way(flows)]
    reverse = [
        [((netflow.REVERSE, element), *rest) for element, *rest in fields[5:8]] for fields in sides[1 - source :: 2]
    ]
    stated = [(239, 1, 0)] * source
    return b"".join(_messages([one + other + stated for one, other in zip(sides[source::2], reverse, strict=True)], 10))


def _v5(flows):
    boot_ms, seconds = tables.START_MS - 1000, max(flow.end for flow in flows) // 1000 + 1
    records = [
        netflow.v5_record(
            *(src, dst, (sport, dport), 6, flow.start - boot_ms, flow.end - boot_ms, tables.CLOSED),
            counts=(flow.packets[side], flow.bytes[side]),
        )
        for flow, side, src, sport, dst, dport in tables.one_way(flows)
    ]
    header = {"seconds": seconds, "uptime": seconds * 1000 - boot_ms}
    return b"".join(netflow.v5(record, sequence=at, **header) for at, record in enumerate(records))


def _sflow(flows):
    def datagram(number, packet):
        return netflow.sflow(netflow.sflow_sample(netflow.sampled_header(packet, 11), rate=1), sequence=number)

    timed = enumerate(packets(flows))
    return captures.pcap([(time_ns, captures.udp(9, 6343, datagram(at, packet))) for at, (time_ns, packet) in timed])


def _tshark(flows):
    names = "frame.time_epoch", "ip.src", "ip.dst", "ip.proto", "ip.len", "tcp.srcport", "tcp.dstport", "tcp.flags"

    def cells(time_ns, packet):
        ends = ip_address(packet[12:16]), ip_address(packet[16:20])
        ports = int.from_bytes(packet[20:22]), int.from_bytes(packet[22:24])
        seconds, rest = divmod(captures.START_NS + time_ns, captures.SECOND)
        return f"{seconds}.{rest:09}", *ends, 6, len(packet), *ports, f"{packet[33]:#06x}"

    return tables.delimited([dict(zip(names, cells(*timed), strict=True)) for timed in packets(flows)], "\t")


def _from_capture(convert):
    def write(flows):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "capture")).write_bytes(captures.pcap(_framed(flows), link=1))
            return convert(path)

    return write


def _framed(flows):
    return [(time_ns, captures.ethernet(packet)) for time_ns, packet in packets(flows)]


def _nfcapd(capture):
    (path,) = netflow.write_nfcapd(capture, capture.with_name("nfcapd")).iterdir()
    return path.read_bytes()


def _ours(format):
    return _from_capture(lambda path: tables.written(read_inputs([path], ReadOptions(meter="compiled")).table, format))


WRITERS = {  # the part before a space is the format's name
    "pcap": lambda flows: captures.pcap(packets(flows)),
    "pcapng": lambda flows: captures.pcapng(_framed(flows), link=1),
    "netflow v5": _v5,
    "netflow v9": lambda flows: b"".join(_one_way(flows, 9)),
    "ipfix": lambda flows: b"".join(_one_way(flows, 10)),
    "ipfix biflows": lambda flows: _biflows(flows, 0),
    "ipfix biflows from the server": lambda flows: _biflows(flows, 1),
    "netflow-capture": lambda flows: captures.pcap([captures.udp(9, 2055, one) for one in _one_way(flows, 9)]),
    "sflow": _sflow,
    "tshark": _tshark,
    "nfcapd": _from_capture(_nfcapd),
    **{f"nids {format}": _ours(format) for format in ("csv", "jsonl", "parquet")},
    **tables.LOGS,
}
