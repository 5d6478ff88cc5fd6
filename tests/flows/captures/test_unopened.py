import numpy as np
import pytest

from tests.flows.captures.builders import ethernet, ipv4, pcap, read, tcp, udp

ENDS = {"src": "192.0.2.1", "dst": "192.0.2.2"}
NOISE = [np.random.default_rng(seed).bytes(200) for seed in range(60)]
OTHERS = [tcp(port) for port in range(1, 21)]


@pytest.mark.parametrize(
    ("packets", "carrier"),
    [
        ([ipv4(noise, 50, **ENDS) for noise in NOISE], "IP protocol 50"),
        ([udp(50000, 9999, noise, **ENDS) for noise in NOISE], "UDP port 9999"),
    ],
)
def test_one_flow_that_has_most_of_a_capture_may_be_a_tunnel(tmp_path, packets, carrier):
    (account,) = read(tmp_path, pcap(packets + OTHERS)).inputs
    assert account.complete
    assert account.notes == [
        f"75% of the packets go between 192.0.2.1 and 192.0.2.2 on {carrier}, which could not be opened; "
        "it may be a tunnel or a mirror"
    ]
    assert not read(tmp_path, pcap(packets + OTHERS * 4)).inputs[0].notes


def test_and_if_ip_can_be_seen_in_it_the_capture_was_not_read(tmp_path):
    mirror = [udp(50000 + port % 7, 9999, bytes(10) + ethernet(tcp(dst_port=port)), **ENDS) for port in range(60)]
    (account,) = read(tmp_path, pcap(mirror + OTHERS)).inputs
    assert "UDP port 9999, a tunnel or a mirror" in account.problems[0]


def test_a_known_protocol_is_no_tunnel(tmp_path):
    question = b"\1\0\0\1" + bytes(6) + b"\7example\3com\0\0\1\0\1"
    assert (
        not read(tmp_path, pcap([udp(payload=number.to_bytes(2) + question) for number in range(60)])).inputs[0].notes
    )
