from hashlib import sha256

import numpy as np

from nidscli.flows.dissection.second_pass import hashed_files
from tests.flows.captures.builders import pcap, read
from tests.protocols.builders import Connection, request, response


def test_only_the_files_of_the_given_flows_are_hashed(tmp_path):
    bodies = {80: b"MZ" * 2000, 8080: b"other"}
    packets = [
        packet for port in bodies for packet in Connection(port).talk(request(), response(body=bodies[port])).packets
    ]
    reading = read(tmp_path, pcap(packets))
    assert reading.events["file"]["sha256"].null_count == 2
    rows = np.flatnonzero(reading.table["dst_port"] == 80)
    assert hashed_files(reading.captures, reading.table, rows).select(["flow", "sha256"]).to_pylist() == [
        {"flow": rows[0], "sha256": sha256(bodies[80]).hexdigest()}
    ]
    assert hashed_files(reading.captures, reading.table, rows[:0]) is None
