import gzip
import threading

import pytest

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures import frames, merging, meter, packets
from nidscli.flows.read import read_inputs
from tests.flows.captures.builders import pcap, pcapng, read, rows, totals, traffic, write

TRAFFIC = traffic(900)


def test_rotated_files_give_the_flows_of_one_file_whatever_their_names(tmp_path, monkeypatch):
    monkeypatch.setattr(meter, "REORDER_PACKETS", 1)
    whole = read(tmp_path, pcap(TRAFFIC)).table
    reading = read(tmp_path, pcap(TRAFFIC[600:]), gzip.compress(pcap(TRAFFIC[:300])), pcapng(TRAFFIC[300:600]))
    assert rows(reading.table) == rows(whole)
    assert [account.packets for account in reading.inputs] == [300] * 3
    assert sum(account.flows for account in reading.inputs) == len(whole)


def test_captures_that_overlap_are_read_side_by_side(tmp_path, monkeypatch):
    expected = rows(read(tmp_path, pcap(TRAFFIC)).table)
    monkeypatch.setattr(meter, "REORDER_PACKETS", 60)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 10)
    assert rows(read(tmp_path, *(pcap(TRAFFIC[tap::3]) for tap in range(3))).table) == expected


def test_more_overlapping_captures_than_may_be_open(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "MAX_OPEN_CAPTURES", 2)
    monkeypatch.setattr(frames, "BATCH_FRAMES", 10)
    assert totals(read(tmp_path, *(pcap(TRAFFIC[tap::5]) for tap in range(5))).table)[1] == 900


def test_threads_change_nothing_and_end_with_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 5000)
    contents = pcap(TRAFFIC[:600]), pcap(TRAFFIC[500:])
    alone, threads = read(tmp_path, *contents), threading.active_count()
    monkeypatch.setattr(packets, "THREADED_BYTES", 0)
    threaded = read(tmp_path, *contents)
    assert (rows(threaded.table), threaded.events, threaded.inputs) == (rows(alone.table), alone.events, alone.inputs)

    def interrupt(step, done, total):
        if done > total // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read_inputs(write(tmp_path, *contents), ReadOptions(meter="compiled"), interrupt)
    assert threading.active_count() <= threads
