from itertools import permutations

import numpy as np
import pytest
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, fragment6

from nidscli.flows.captures import fragments as reassembly
from nidscli.flows.captures import frames
from tests.flows.captures.builders import SECOND, ethernet, fragments, pcap, read, rows, tcp, totals, udp

COUNTS = ("src_port", "dst_port", "src2dst_packets", "src2dst_bytes")
DATAGRAM = fragments(udp(payload=bytes(2992)), 1000)


def vxlan(packet):
    return udp(5, 4789, b"\x08" + bytes(7) + ethernet(packet), src="192.0.2.1", dst="192.0.2.2")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_tcp_header_in_three_pieces_in_any_order(tmp_path, monkeypatch, order):
    monkeypatch.setattr(frames, "BATCH_FRAMES", 2)
    monkeypatch.setattr(reassembly, "ROUND_FRAMES", 1)
    pieces = fragments(tcp(flags=0x0A), 8)
    table = read(tmp_path, pcap([pieces[at] for at in order])).table
    assert rows(table, *COUNTS, "src2dst_tcp_flags", "src2dst_psh_packets") == [(40000, 80, 3, 80, 0x0A, 1)]


def test_ipv6_fragments_with_options_behind_the_fragment_header(tmp_path):
    whole = IPv6(src="2001:db8::1", dst="2001:db8::2") / IPv6ExtHdrFragment(id=9) / IPv6ExtHdrDestOpt()
    pieces = [bytes(piece) for piece in fragment6(whole / UDP(sport=1, dport=2) / bytes(3000), 1280)]
    assert rows(read(tmp_path, pcap(pieces[::-1])).table, *COUNTS) == [(1, 2, 3, sum(map(len, pieces)))]


def test_a_reused_identification_begins_a_new_datagram(tmp_path):
    pieces = [(0, piece) for port in (1, 2, 3) for piece in fragments(udp(port, payload=bytes(100)), 64)]
    assert rows(read(tmp_path, pcap(pieces)).table, "src_port", "src2dst_packets") == [(1, 2), (2, 2), (3, 2)]


def test_a_repeated_fragment_stays_in_its_flow(tmp_path):
    assert rows(read(tmp_path, pcap([*DATAGRAM, DATAGRAM[2]])).table, *COUNTS) == [(40000, 53, 4, 4080)]


def test_a_missing_piece_loses_nothing_else(tmp_path):
    late = [(100 * SECOND, piece) for piece in DATAGRAM[1:]]
    reading = read(tmp_path, pcap([DATAGRAM[0], DATAGRAM[2], *late]))
    assert rows(reading.table, *COUNTS) == [(40000, 53, 2, 2040), (0, 0, 2, 2040)]
    assert (reading.inputs[0].complete, reading.inputs[0].repaired.total()) == (True, 2)


def test_fragments_of_a_tunnel_add_up_to_the_inner_packet(tmp_path):
    pieces = fragments(vxlan(tcp(payload=bytes(1460))), 1480)
    assert rows(read(tmp_path, pcap(pieces[::-1])).table, *COUNTS) == [(40000, 80, 2, 1500)]


def test_fragments_inside_fragments(tmp_path):
    pieces = [piece for number, inner in enumerate(DATAGRAM) for piece in fragments(vxlan(inner), 600, number)]
    reading = read(tmp_path, pcap(pieces))
    assert rows(reading.table, *COUNTS) == [(40000, 53, 6, 3060)]
    assert (reading.inputs[0].fragments, reading.inputs[0].tunnelled) == (6, 6)


def test_a_datagram_may_cross_files(tmp_path):
    reading = read(tmp_path, pcap(DATAGRAM[:1]), pcap([(SECOND, piece) for piece in DATAGRAM[1:]]))
    assert rows(reading.table, *COUNTS) == [(40000, 53, 3, 3060)]
    assert [(account.packets, account.flows) for account in reading.inputs] == [(1, 1), (2, 0)]


def test_every_fragment_is_counted_when_too_many_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(reassembly, "WAITING_BYTES", 10_000)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 30)
    heads = [fragments(udp(port, payload=bytes(100)), 64, port)[0] for port in range(1, 201)]
    assert totals(read(tmp_path, pcap(heads)).table) == (200, 200, 200 * 84)


def test_interleaved_datagrams_do_not_depend_on_the_size_of_rounds(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    pieces = [
        (number + random.integers(400), piece)
        for number in range(600)
        for piece in fragments(udp(1 + number % 50, payload=random.bytes(100)), 48, number)
    ]
    content = pcap([piece for _, piece in sorted(pieces)])
    at_once = read(tmp_path, content).table
    assert sorted(rows(at_once, "src_port", "src2dst_packets")) == [(port, 36) for port in range(1, 51)]
    monkeypatch.setattr(frames, "BATCH_FRAMES", 30)
    monkeypatch.setattr(reassembly, "ROUND_FRAMES", 1)
    assert rows(read(tmp_path, content).table) == rows(at_once)


def test_one_identification_for_all_datagrams_of_a_flow(tmp_path):
    pieces = [piece for size in (100, 90, 100, 100, 70) for piece in fragments(udp(payload=bytes(size)), 64)]
    assert rows(read(tmp_path, pcap(pieces)).table, "src_port", "src2dst_packets") == [(40000, 10)]
