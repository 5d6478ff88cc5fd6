"""Capture files from frames, and flow tables as plain rows."""

import struct
from ipaddress import ip_address

import numpy as np

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.addresses import unpack_address
from nidscli.flows.read import read_inputs

START_NS = 1_700_000_000 * 10**9
SECOND, MILLISECOND = 10**9, 10**6
CLIENT, SERVER = "10.0.0.1", "10.0.0.2"
ENDS = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol")


def ipv4(payload, protocol, src=CLIENT, dst=SERVER, identity=1, offset=0, more=False):
    fields = 0x45, 0, 20 + len(payload), identity, more << 13 | offset // 8, 64, protocol, 0
    return struct.pack("!BBHHHBBH", *fields) + ip_address(src).packed + ip_address(dst).packed + payload


def ethernet(packet, ethertype=0x0800):
    return b"\2\0\0\0\0\1\2\0\0\0\0\2" + ethertype.to_bytes(2) + packet


def tagged(packet, vlan):
    return ethernet(vlan.to_bytes(2) + b"\x08\0" + packet, 0x8100)


def tcp(src_port=40000, dst_port=80, flags=2, payload=b"", **ends):
    return ipv4(struct.pack("!HHIIBBHI", src_port, dst_port, 1, 0, 0x50, flags, 8192, 0) + payload, 6, **ends)


def udp(src_port=40000, dst_port=53, payload=b"", **ends):
    return ipv4(struct.pack("!4H", src_port, dst_port, 8 + len(payload), 0) + payload, 17, **ends)


def fragments(packet, size, identity=1):
    ends = {"src": str(ip_address(packet[12:16])), "dst": str(ip_address(packet[16:20])), "identity": identity}
    body = packet[20:]
    return [
        ipv4(body[at : at + size], packet[9], offset=at, more=at + size < len(body), **ends)
        for at in range(0, len(body), size)
    ]


def timed(frames):
    """Pairs of nanoseconds since START_NS and a frame. Frames without a time are a millisecond apart."""
    return [frame if isinstance(frame, tuple) else (at * MILLISECOND, bytes(frame)) for at, frame in enumerate(frames)]


def pcap(frames, link=101, order="<", nanoseconds=False, snap_length=None):
    parts = [struct.pack(f"{order}IHH4I", 0xA1B23C4D if nanoseconds else 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, link)]
    for time_ns, frame in timed(frames):
        seconds, rest = divmod(START_NS + time_ns, SECOND)
        kept = frame[:snap_length]
        parts += [
            struct.pack(f"{order}4I", seconds, rest if nanoseconds else rest // 1000, len(kept), len(frame)),
            kept,
        ]
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + length + body + length


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=101, order="<", resolution=6, offset_s=0):
    return block(1, struct.pack(f"{order}HHIHHB3xHHqI", link, 0, 0, 9, 1, resolution, 14, 8, offset_s, 0), order)


def packet_block(frame, ticks=START_NS // 1000, number=0, order="<"):
    header = struct.pack(f"{order}5I", number, ticks >> 32, ticks & 0xFFFFFFFF, len(frame), len(frame))
    return block(6, header + frame, order)


def pcapng(frames, link=101, order="<"):
    packets = [packet_block(frame, START_NS + time_ns, order=order) for time_ns, frame in timed(frames)]
    return section(order) + interface(link, order, resolution=9) + b"".join(packets)


def traffic(count, seed=0, seconds=4000, conversations=12):
    """Timed packets of a few conversations, with gaps on both sides of the timeouts."""
    random, frames = np.random.default_rng(seed), []
    for time_ns in np.sort(random.integers(seconds * 10**6, size=count) * 1000).tolist():
        number = int(random.zipf(1.4)) % conversations
        ports, hosts = [40000 + number, 443], [f"10.0.{number % 3}.1", "192.0.2.9"]
        if random.random() < 0.4:
            ports.reverse(), hosts.reverse()
        ends, payload = {"src": hosts[0], "dst": hosts[1]}, bytes(random.integers(200))
        if number % 4 == 3:
            frames.append((time_ns, ipv4(bytes([8 * (ports[1] == 443)]) + bytes(7) + payload, 1, **ends)))
        elif number % 4 == 2:
            frames.append((time_ns, udp(*ports, payload, **ends)))
        else:
            frames.append((time_ns, tcp(*ports, int(random.integers(256)), payload, **ends)))
    return frames


def write(folder, *contents):
    paths = [folder / f"capture-{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return [str(path) for path in paths]


def read(folder, *contents, **options):
    return read_inputs(write(folder, *contents), ReadOptions(**{"meter": "compiled"} | options))


def rows(table, *names):
    columns = [
        [str(unpack_address(table.hosts[host])) for host in table[name]]
        if name.endswith("_ip")
        else table[name].tolist()
        for name in names or table.columns
    ]
    return list(zip(*columns, strict=True))


def totals(table):
    """Flows, packets and bytes."""
    return len(table), *(
        int((table[f"src2dst_{unit}"] + table[f"dst2src_{unit}"]).sum()) for unit in ("packets", "bytes")
    )
