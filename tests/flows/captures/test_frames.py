import gzip
import struct

import pytest

from nidscli.errors import InputError
from nidscli.flows.captures import frames
from nidscli.flows.table import FIRST_SEEN
from tests.flows.captures.builders import (
    START_NS,
    block,
    ethernet,
    interface,
    packet_block,
    pcap,
    pcapng,
    read,
    rows,
    section,
    tcp,
    totals,
    traffic,
)

TRAFFIC = traffic(300)
START_S = START_NS // 10**9


@pytest.mark.parametrize(
    "content",
    [
        pcap(TRAFFIC, order=">"),
        pcap(TRAFFIC, nanoseconds=True),
        pcap(TRAFFIC, order=">", nanoseconds=True),
        pcap(TRAFFIC, snap_length=40),
        pcapng(TRAFFIC),
        pcapng(TRAFFIC[:100], order=">") + pcapng(TRAFFIC[100:]),
        pcap(TRAFFIC[:100]) + pcap(TRAFFIC[100:200], order=">") + pcapng(TRAFFIC[200:250]) + pcap(TRAFFIC[250:]),
    ],
    ids=["big-endian", "nanoseconds", "both", "snap length", "pcapng", "sections", "joined end to end"],
)
@pytest.mark.parametrize("chunk_bytes", [97, 1 << 20])
def test_every_container_gives_the_same_flows(tmp_path, monkeypatch, content, chunk_bytes):
    expected = rows(read(tmp_path, pcap(TRAFFIC)).table)
    monkeypatch.setattr(frames, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 7)
    reading = read(tmp_path, content)
    assert rows(reading.table) == expected
    assert reading.inputs[0].complete


def test_interfaces_have_their_own_links_and_clocks(tmp_path):
    interfaces = interface(101, resolution=3) + interface(1, resolution=0x80 | 10, offset_s=START_S)
    simple = block(3, struct.pack("<I", 40) + tcp(3))
    packets = packet_block(tcp(1), START_S * 1000 + 250) + packet_block(ethernet(tcp(2)), 1536, number=1) + simple
    table = read(tmp_path, section() + interfaces + packets).table
    assert rows(table, "src_port", FIRST_SEEN) == [
        (port, START_S * 1000 + ms) for port, ms in enumerate((250, 1500, 1500), 1)
    ]


def test_a_record_may_be_larger_than_a_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 1 << 15)
    offloaded = tcp()[:2] + b"\0\0" + tcp()[4:] + bytes(200_000)
    assert totals(read(tmp_path, pcap([offloaded, tcp()])).table) == (1, 2, 200_080)


@pytest.mark.parametrize(
    ("content", "packets", "cause"),
    [
        (pcap([tcp()] * 3)[:-1], 2, "cut short"),
        (pcap([tcp()] * 3)[:-50], 2, "cut short"),
        (pcapng([tcp()] * 3)[:-1], 2, "cut short"),
        (gzip.compress(pcap([tcp()] * 3))[:-4], 3, "gzip data is cut short"),
        (pcap([tcp()]) + bytes(4096), 1, "no length"),
        (pcap([tcp()]) + b"\x7f" * 64, 1, "the limit is"),
        (pcapng([tcp()] * 2)[:-1] + b"\1", 1, "two lengths"),
        (pcapng([tcp()]) + packet_block(tcp(), number=5) + packet_block(tcp()), 2, "pcapng block"),
        (pcapng([tcp()]) + block(0x66, bytes(60)) + packet_block(tcp()), 2, "pcapng block"),
        (pcapng([tcp()]) + interface() * frames.MAX_INTERFACES, 1, "interfaces"),
        (pcap([tcp()], link=147), 0, "unknown link type 147"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_reported_and_the_rest_is_kept(tmp_path, content, packets, cause):
    reading = read(tmp_path, content)
    assert totals(reading.table)[1] == reading.inputs[0].packets == packets
    assert cause in reading.inputs[0].problems[0]


def test_a_cut_header_is_no_capture(tmp_path):
    with pytest.raises(InputError, match="inside the header"):
        read(tmp_path, pcap([])[:20])


def test_notes_of_no_packets_and_of_dropped_ones(tmp_path):
    statistics = block(5, struct.pack("<3IHHQI", 0, 0, 0, 5, 8, 12, 0))
    empty, dropped = read(tmp_path, pcap([]), pcapng([tcp()]) + statistics).inputs
    assert (empty.complete, empty.notes) == (True, ["it holds no packets"])
    assert "dropped packets: 12" in dropped.notes[0]
