import statistics
from itertools import pairwise

import numpy as np
import pytest

from nidscli.flows.captures import first_pass, frames, meter
from nidscli.flows.table import ACTIVE_TIMEOUT_MS, FIRST_SEEN, IDLE_TIMEOUT_MS, PACKET_STATISTICS
from tests.flows.captures.builders import (
    CLIENT,
    MILLISECOND,
    SECOND,
    SERVER,
    START_NS,
    pcap,
    read,
    rows,
    tcp,
    totals,
    traffic,
)

TRAFFIC = traffic(1500)


def packets_by_flow(tmp_path, times_ms):
    return read(tmp_path, pcap([(ms * MILLISECOND, tcp()) for ms in times_ms])).table["src2dst_packets"].tolist()


def test_a_flow_ends_at_exactly_the_idle_timeout(tmp_path):
    assert packets_by_flow(tmp_path, [0, IDLE_TIMEOUT_MS - 1, 2 * IDLE_TIMEOUT_MS - 1]) == [2, 1]


def test_and_at_exactly_the_active_timeout(tmp_path):
    assert packets_by_flow(
        tmp_path, [*range(0, ACTIVE_TIMEOUT_MS, 100_000), ACTIVE_TIMEOUT_MS - 1, ACTIVE_TIMEOUT_MS]
    ) == [19, 1]


def test_statistics_of_each_direction(tmp_path):
    times, payloads = [0, 10, 250, 900], [0, 1400, 7, 300]
    sent = [
        (ms * MILLISECOND, tcp(flags=0x18 if size else 2, payload=bytes(size)))
        for ms, size in zip(times, payloads, strict=True)
    ]
    reply = (5 * MILLISECOND, tcp(80, 40000, 0x12, src=SERVER, dst=CLIENT))
    table = read(tmp_path, pcap(sorted([*sent, reply]))).table
    gaps = [later - earlier for earlier, later in pairwise(times)]
    (forward,), (back,) = (
        rows(table, *(f"{way}_{name}" for name in PACKET_STATISTICS)) for way in ("src2dst", "dst2src")
    )
    assert forward == pytest.approx((40, 1440, statistics.stdev(payloads), 650, statistics.stdev(gaps), 3))
    assert back == (40, 40, 0, 0, 0, 0)
    assert rows(table, "src_ip", "src2dst_tcp_flags", "dst2src_tcp_flags") == [(CLIENT, 0x1A, 0x12)]


def test_shuffled_packets_give_the_same_flows(tmp_path):
    shuffled = [TRAFFIC[at] for at in np.random.default_rng(0).permutation(len(TRAFFIC))]
    reading = read(tmp_path, pcap(shuffled))
    assert reading.inputs[0].repaired["out of time order"] > 500
    assert rows(reading.table) == rows(read(tmp_path, pcap(TRAFFIC)).table)


@pytest.mark.parametrize("batch_frames", [1, 13, 1000])
def test_local_disorder_is_undone_whatever_the_size_of_batches(tmp_path, monkeypatch, batch_frames):
    expected = rows(read(tmp_path, pcap(TRAFFIC)).table)
    monkeypatch.setattr(meter, "REORDER_PACKETS", 20)
    monkeypatch.setattr(meter, "_BLOCK_FLOWS", 9)
    monkeypatch.setattr(first_pass, "LOT_PACKETS", 45)
    monkeypatch.setattr(frames, "BATCH_FRAMES", batch_frames)
    jittered = [frame for at in range(0, len(TRAFFIC), 10) for frame in TRAFFIC[at : at + 10][::-1]]
    assert rows(read(tmp_path, pcap(jittered)).table) == expected


@pytest.mark.parametrize("wrong_s", [-(10**9), 10**9])
def test_one_wrong_clock_ends_no_flow(tmp_path, monkeypatch, wrong_s):
    monkeypatch.setattr(meter, "REORDER_PACKETS", 2)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 1)
    monkeypatch.setattr(first_pass, "LOT_PACKETS", 3)
    packets = [(at * SECOND if at != 10 else wrong_s * SECOND, tcp()) for at in range(20)]
    found = set(rows(read(tmp_path, pcap(packets)).table, FIRST_SEEN, "src2dst_packets"))
    assert found == {(START_NS // MILLISECOND, 19), (START_NS // MILLISECOND + wrong_s * 1000, 1)}


def test_packets_too_late_to_be_sorted_are_still_counted(tmp_path, monkeypatch):
    expected = totals(read(tmp_path, pcap(TRAFFIC)).table)
    monkeypatch.setattr(meter, "REORDER_PACKETS", 2)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 1)
    monkeypatch.setattr(first_pass, "LOT_PACKETS", 500)
    reading = read(tmp_path, pcap(TRAFFIC[::3] + TRAFFIC[1::3] + TRAFFIC[2::3]))
    assert totals(reading.table)[1:] == expected[1:]
    assert "too late" in reading.inputs[0].notes[0]
