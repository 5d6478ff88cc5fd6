"""Mirror ports and overlapping captures."""

import struct

import numpy as np
import pytest

from nidscli.flows.captures import frames
from nidscli.flows.captures.evidence import write_evidence
from nidscli.flows.captures.packets import MIRRORED, OVERLAPPING
from tests.flows.captures.builders import (
    CLIENT,
    MILLISECOND,
    SECOND,
    SERVER,
    ethernet,
    fragments,
    ipv4,
    pcap,
    pcapng,
    read,
    rows,
    tagged,
    totals,
    udp,
)

MICROSECOND = 1000
ACK, PUSH = 0x10, 0x18


def segment(port, sequence, flags, payload=b"", reply=False, server=SERVER, identity=0):
    ports, hosts = ((443, port), (server, CLIENT)) if reply else ((port, 443), (CLIENT, server))
    return ipv4(struct.pack("!HHIIBBHI", *ports, sequence, 1, 0x50, flags, 8192, 0) + payload, 6, *hosts, identity)


def browsing(numbered=False, server=SERVER, start_ns=0):
    """Connections with all that repeats for real: a retransmission, and duplicate ACKs."""
    packets = []
    for port in range(40000, 40030):
        steps = [
            (0, 0, 2, b""),
            (1, 0, 0x12, b"", True),
            (2, 1, ACK, b""),
            (3, 1, PUSH, b"ask"),
            (204, 1, PUSH, b"ask"),
        ]
        steps += [(210 + at, 1 + 100 * at, PUSH, bytes(100), True) for at in range(6)]
        steps += [(217 + at / 10, 4, ACK, b"") for at in range(2 + port % 3)]
        for ms, *fields in steps:
            made = segment(port, *fields, server=server, identity=numbered * (len(packets) + 1))
            packets.append((start_ns + (port - 40000) * SECOND + int(ms * MILLISECOND), made))
    return packets


def flood(start_ns=10 * SECOND + 500 * MILLISECOND, gap_ns=100 * MICROSECOND, count=1001):
    return [(start_ns + at * gap_ns, udp(9, 9, b"flood", src="198.51.100.7")) for at in range(count)]


def routed(packet):
    return packet[:8] + bytes([packet[8] - 1]) + packet[9:]


def mirrored(packets, gaps_us=(20,), change=bytes):
    copies = [(time_ns + gap * MICROSECOND, change(packet)) for time_ns, packet in packets for gap in gaps_us]
    return sorted(packets + copies, key=lambda packet: packet[0])


def assert_counted_once(tmp_path, seen, true):
    expected, reading = read(tmp_path, pcap(sorted(true))), read(tmp_path, pcap(sorted(seen, key=lambda p: p[0])))
    assert expected.inputs[0].packets == len(true)
    assert rows(reading.table) == rows(expected.table)
    (account,) = reading.inputs
    assert (account.duplicates, account.skipped[MIRRORED]) == (len(seen) - len(true),) * 2
    assert (account.complete, account.unaccounted) == (True, 0)


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize(("gaps_us", "change"), [([0], bytes), ([20], bytes), ([5, 30], bytes), ([40], routed)])
def test_copies_go_and_true_repeats_stay(tmp_path, numbered, gaps_us, change):
    true = browsing(numbered) + flood()
    assert_counted_once(tmp_path, mirrored(true, gaps_us, change), true)


@pytest.mark.parametrize("batch_frames", [7, 100])
def test_whatever_the_size_of_batches(tmp_path, monkeypatch, batch_frames):
    monkeypatch.setattr(frames, "BATCH_FRAMES", batch_frames)
    monkeypatch.setattr(frames, "CHUNK_BYTES", 20_000)
    assert_counted_once(tmp_path, mirrored(browsing()), browsing())


def test_a_mirror_that_doubles_only_some_hosts_or_one_direction(tmp_path):
    single = browsing(server="10.0.0.3", start_ns=MILLISECOND // 2) + flood()
    assert_counted_once(tmp_path, mirrored(browsing()) + single, browsing() + single)
    sent = [packet for packet in browsing() if packet[1][15] == 1]
    assert_counted_once(tmp_path, mirrored(sent) + [p for p in browsing() if p not in sent], browsing())


@pytest.mark.parametrize(
    "packets",
    [
        flood(count=2),
        flood(gap_ns=0),
        [(int(time_ns), flood()[0][1]) for time_ns in np.random.default_rng(0).exponential(8e6, 500).cumsum()],
        [
            (at * MICROSECOND, packet[:8] + bytes([at * 37 % 251 + 1]) + packet[9:])
            for at, (_, packet) in enumerate(flood())
        ],
        [(at * MILLISECOND, udp()[:8] + bytes([1 + at // 3]) + udp()[9:]) for at in range(60)],
        [(at * MILLISECOND, udp(payload=bytes(50) + at.to_bytes(2), identity=at // 2)) for at in range(200)],
        [(at // 2 * SECOND, udp(5000 + at // 2, 1900, dst="239.255.255.250", identity=0)) for at in range(60)],
    ],
    ids=["twice", "flood", "uneven flood", "flood of any TTL", "traceroute", "other payloads", "announcements"],
)
def test_what_only_looks_like_copies(tmp_path, packets):
    (account,) = read(tmp_path, pcap(packets)).inputs
    assert (account.packets, account.duplicates) == (len(packets), 0)


def test_mirrored_fragments(tmp_path):
    pieces = [piece for number in range(1, 4) for piece in fragments(udp(payload=bytes(100)), 40, number)]
    true = [(at * MILLISECOND, piece) for at, piece in enumerate(pieces)]
    assert_counted_once(tmp_path, mirrored(true), true)


def test_a_router_between_two_vlans_shows_one_flow(tmp_path):
    seen = []
    for time_ns, packet in browsing():
        near, far = (10, 20) if packet[15] == 1 else (20, 10)
        seen += [(time_ns, tagged(packet, near)), (time_ns + MICROSECOND, tagged(routed(packet), far))]
    assert totals(read(tmp_path, pcap(seen, 1)).table) == totals(read(tmp_path, pcap(browsing())).table)


def test_the_same_packets_on_separate_vlans_are_no_copies(tmp_path):
    table = read(
        tmp_path, pcap([(at, tagged(packet, vlan)) for at, packet in browsing() for vlan in (10, 20)], 1)
    ).table
    alone = rows(read(tmp_path, pcap(browsing())).table, "src_port", "src2dst_packets", "dst2src_packets")
    found = rows(table, "vlan_id", "src_port", "src2dst_packets", "dst2src_packets")
    assert sorted(found) == [(vlan, *flow) for vlan in (10, 20) for flow in alone]


TRUE = sorted(browsing() + flood())
SECOND_SENSOR = [(time_ns + 30 * MILLISECOND, ethernet(routed(packet))) for time_ns, packet in TRUE]


@pytest.mark.parametrize("batch_frames", [50, 1 << 15])
@pytest.mark.parametrize(
    "contents",
    [
        (pcap(TRUE), pcapng(TRUE), pcap(TRUE, order=">")),
        (pcap(TRUE[:900]), pcap(TRUE[100:])),
        (pcap(TRUE[:900]), pcap(TRUE[600:])),
        (pcap(TRUE), pcap(SECOND_SENSOR[20:-20], link=1, snap_length=60)),
    ],
    ids=["copies", "overlapping cuts", "cuts in a flood", "two sensors"],
)
def test_overlapping_captures(tmp_path, monkeypatch, contents, batch_frames):
    monkeypatch.setattr(frames, "BATCH_FRAMES", batch_frames)
    expected = totals(read(tmp_path, pcap(TRUE)).table)
    forward, backward = read(tmp_path, *contents), read(tmp_path, *contents[::-1])
    assert totals(forward.table) == expected
    assert rows(forward.table) == rows(backward.table)
    assert sum(account.units - account.duplicates for account in forward.inputs) == len(TRUE)
    assert any(account.skipped[OVERLAPPING] for account in forward.inputs)


def test_a_flood_across_rotated_files_is_whole(tmp_path):
    assert totals(read(tmp_path, pcap(flood()[:500]), pcap(flood()[500:])).table)[1] == 1001


def test_evidence_has_the_packets_that_were_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 3000)
    reading = read(tmp_path, pcap(mirrored(TRUE)), pcap(mirrored(TRUE)[300:2500]))
    groups = np.select([reading.table["src_port"] == 9, reading.table["src_port"] % 10 == 5], [0, 1], -1)
    files = write_evidence(reading.captures, reading.table, groups, [tmp_path / "a", tmp_path / "b"])
    assert files[0].packets == 1001
    assert [(file.packets, file.ip_bytes) for file in files] == [
        totals(reading.table.take(groups == group))[1:] for group in (0, 1)
    ]
