from pathlib import Path

import numpy as np

from nidscli.flows.captures.selection import select_packets
from nidscli.progress import no_progress
from tests.flows.captures.builders import SECOND, pcap, read, tcp


def test_captures_from_other_times_are_not_opened_again(tmp_path):
    times = [(0, 10), (500, 510), (520, 530), (1000, 1010)]
    reading = read(tmp_path, *(pcap([(seconds * SECOND, tcp()) for seconds in pair]) for pair in times))
    for source in reading.captures[::3]:
        Path(source.path).unlink()
    found = select_packets(reading.captures, reading.table, np.array([1]), "", no_progress)
    assert np.concatenate([rows for _, rows in found]).tolist() == [1] * 4
