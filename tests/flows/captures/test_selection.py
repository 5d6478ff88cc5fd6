import gzip
import os
from pathlib import Path

import numpy as np
import pytest

from nidscli.flows.captures import frames
from nidscli.flows.captures.selection import select_packets
from nidscli.flows.captures.stretches import Revisit
from nidscli.progress import no_progress
from tests.flows.captures.builders import (
    SECOND,
    START_NS,
    block,
    interface,
    packet_block,
    pcap,
    pcapng,
    read,
    section,
    tcp,
)


def test_captures_from_other_times_are_not_opened_again(tmp_path):
    times = [(0, 10), (500, 510), (520, 530), (1000, 1010)]
    reading = read(tmp_path, *(pcap([(seconds * SECOND, tcp()) for seconds in pair]) for pair in times))
    for source in reading.captures[::3]:
        Path(source.path).unlink()
    found = select_packets(reading.captures, reading.table, np.array([1]), "", no_progress)
    assert np.concatenate([rows for _, rows in found]).tolist() == [1] * 4


def joined(packets):
    """Two files end to end, of different byte orders: the second one's header must not be left out."""
    return pcap(packets[:1000]) + pcap(packets[1000:], order=">")


@pytest.mark.parametrize("write", [pcap, pcapng, joined, lambda packets: gzip.compress(pcap(packets))])
def test_stretches_from_other_times_are_not_read_again(tmp_path, monkeypatch, write):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 20_000)
    content = write([(at * SECOND, tcp(1024 + at // 50, payload=bytes(1000))) for at in range(3000)])
    reading, counts, preadv = read(tmp_path, content), [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *place: counts.append(preadv(*place)) or counts[-1])
    found = select_packets(reading.captures, reading.table, np.array([3, 41, 59]), "", no_progress)
    assert np.concatenate([rows for _, rows in found]).tolist() == [3] * 50 + [41] * 50 + [59] * 50
    assert 0 < sum(counts) < 400_000


def test_a_simple_packet_block_keeps_its_time_when_the_stretch_before_it_is_not_wanted(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "BATCH_FRAMES", 2)
    timed = [packet_block(tcp(at), (START_NS + at * SECOND) // 1000) for at in range(1, 9)]
    simple = [block(3, (40).to_bytes(4, "little") + tcp(99))] * 3
    reading = read(tmp_path, section() + interface() + b"".join(timed + simple))
    revisit = Revisit(reading.captures[0].stretches, np.array([START_NS + 8 * SECOND, START_NS + 9 * SECOND]))
    assert len(revisit.gaps) == 2
    found = select_packets(
        reading.captures, reading.table, np.flatnonzero(reading.table["src_port"] == 99), "", no_progress
    )
    assert sum(len(rows) for _, rows in found) == 3
