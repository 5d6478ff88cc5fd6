"""Which packets make one flow, and which end is its source."""

import numpy as np
import pytest

from nidscli.flows.captures.evidence import write_evidence
from tests.flows.captures.builders import (
    CLIENT,
    MILLISECOND,
    SECOND,
    SERVER,
    ethernet,
    ipv4,
    pcap,
    read,
    rows,
    tagged,
    tcp,
    udp,
)

BACK = {"src": SERVER, "dst": CLIENT}
SYN, SYN_ACK, REQUEST, DATA = tcp(), tcp(80, 40000, 0x12, **BACK), tcp(flags=0x18), tcp(80, 40000, 0x10, **BACK)
COUNTS = ("vlan_id", "src2dst_packets", "dst2src_packets")


def on_vlans(*frames):
    return pcap([(at * SECOND, tagged(p, vlan) if vlan else ethernet(p)) for at, (p, vlan) in enumerate(frames)], 1)


@pytest.mark.parametrize("meter", ["compiled", "nfstream"])
def test_a_tag_on_one_direction_splits_no_flow(tmp_path, meter):
    content = on_vlans((SYN, 10), (SYN_ACK, 0), (REQUEST, 10), (DATA, 0), (udp(), 0), (udp(53, 40000, **BACK), 7))
    reading = read(tmp_path, content, meter=meter)
    assert (rows(reading.table, *COUNTS), reading.inputs[0].complete) == ([(10, 2, 2), (0, 1, 1)], True)


@pytest.mark.parametrize("other", [0, 20])
def test_the_same_addresses_on_separate_vlans_stay_apart(tmp_path, other):
    table = read(tmp_path, on_vlans((SYN, 10), (SYN, other), (SYN_ACK, other), (SYN_ACK, 10), (DATA, other))).table
    assert rows(table, *COUNTS) == [(10, 1, 1), (other, 1, 2)]


def test_evidence_follows_the_vlans(tmp_path):
    reading = read(tmp_path, on_vlans((SYN, 10), (SYN_ACK, 0), (DATA, 0), (SYN, 20), (SYN_ACK, 20), (REQUEST, 10)))
    assert rows(reading.table, *COUNTS) == [(10, 2, 2), (20, 1, 1)]
    for groups, packets in (([0, -1], 4), ([-1, 0], 2)):
        assert write_evidence(reading.captures, reading.table, np.array(groups), [tmp_path / "a"])[0].packets == packets


@pytest.mark.parametrize("meter", ["compiled", "nfstream"])
def test_a_long_connection_keeps_its_client(tmp_path, meter):
    download = [(0, SYN), *((at * 100 * SECOND + 1, DATA) for at in range(50)), (6000 * SECOND, DATA)]
    stream = [(1, udp()), *((at * 100 * SECOND + 2, udp(53, 40000, **BACK)) for at in range(20))]
    reading = read(tmp_path, pcap(sorted(download + stream), nanoseconds=True), meter=meter)
    assert (rows(reading.table, "src_ip", "src_port"), reading.inputs[0].complete) == ([(CLIENT, 40000)] * 6, True)
    assert reading.table["dst2src_packets"].sum() == 71


def test_after_a_silence_udp_begins_anew(tmp_path):
    table = read(tmp_path, pcap([(0, udp()), (200 * SECOND, udp(53, 40000, **BACK))])).table
    assert rows(table, "src_ip") == [(CLIENT,), (SERVER,)]


@pytest.mark.parametrize(
    ("asked", "answer", "skew_ns"),
    [
        (SYN, SYN_ACK, 0),
        (SYN, SYN_ACK, -3 * MILLISECOND),
        (udp(), udp(53, 40000, **BACK), 0),
        (ipv4(b"\x08" + bytes(7), 1), ipv4(bytes(8), 1, **BACK), 0),
    ],
)
def test_a_tap_for_each_direction_in_either_order(tmp_path, asked, answer, skew_ns):
    taps = pcap([(0, asked)]), pcap([(skew_ns, answer)])
    assert [rows(read(tmp_path, *order).table, "src_ip") for order in (taps, taps[::-1])] == [[(CLIENT,)]] * 2


def test_where_nothing_shows_the_client_the_order_of_files_still_changes_nothing(tmp_path):
    taps = pcap([(0, udp(123, 123))]), pcap([(0, udp(123, 123, **BACK))])
    assert rows(read(tmp_path, *taps).table) == rows(read(tmp_path, *taps[::-1]).table)
