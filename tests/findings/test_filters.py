import shutil
from dataclasses import replace

import numpy as np
import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop, fragment6
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from nidscli.findings.filters import write_filters
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.labelled import read_labelled
from nidscli.flows.read import read_inputs
from tests.findings.builders import PROBE, flow, labelled_traffic, port_scan, sessions, traffic_of, tshark

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
COMPILED = ReadOptions(meter="compiled")


def filter_of(flows):
    return write_filters(traffic_of(flows), fragments=False)[0]


def test_a_filter_is_short_when_nothing_is_in_its_way():
    assert filter_of(sessions("10.0.0.5", "192.0.2.1", 443, "botnet", count=2)) == (
        "tcp && !icmp && ip.addr == 10.0.0.5 && ip.addr == 192.0.2.1 && tcp.port == 443"
        " && frame.time_epoch >= 1700000000.000 && frame.time_epoch < 1700000030.501",
        True,
    )
    assert "tcp.port in {1..200}" in filter_of(port_scan())[0]


def test_a_floods_filter_leaves_out_the_real_visitors():
    flood = [flow(f"{n % 200}.{n // 200}.7.7", "10.0.0.80", 443, n / 1000, "ddos", **PROBE) for n in range(3000)]
    text, exact = filter_of([*flood, flow("192.0.2.1", "10.0.0.80", 443, 1, src_port=flood[5]["src_port"])])
    assert exact and "!(ip.addr == 192.0.2.1)" in text and len(text) < 200


def test_a_filter_that_cannot_be_exact_says_so_and_stays_bounded():
    rng = np.random.default_rng(0)
    flows = [
        flow("{}.{}.{}.{}".format(*rng.integers(1, 200, 4)), "10.0.0.80", 443, n / 1000, ("ddos", "benign")[n % 2])
        | {"src_port": rng.integers(1024, 65535)}
        for n in range(8000)
    ]
    text, exact = filter_of(flows)
    assert not exact and "ip.addr == 10.0.0.80" in text and len(text) < 30_000


def packets_of_every_kind():
    """Each with whether it belongs to the finding."""
    one, two = IP(src="10.0.0.1", dst="10.0.0.2"), IPv6(src="2001:db8::1", dst="2001:db8::2")
    for port in range(100, 160, 3):
        yield one / TCP(sport=50_000, dport=port), True
        yield one / UDP(sport=50_000, dport=port), True
        yield one / TCP(sport=50_000 + port % 2, dport=port + 1), False
        yield IP(src="10.0.0.2", dst="10.0.0.1") / ICMP(type=3, code=3) / one / UDP(sport=50_000, dport=port), False
        yield IP(src="10.0.0.3", dst="10.0.0.2") / TCP(sport=50_000, dport=port), False
    yield from ((piece, True) for piece in fragment(one / UDP(sport=50_000, dport=100) / bytes(3000)))
    yield from ((piece, True) for piece in fragment6(two / IPv6ExtHdrFragment() / UDP(dport=99) / bytes(3000), 1280))
    yield two / TCP(sport=50_000, dport=22), True
    yield two / TCP(sport=50_001, dport=22), False
    yield two / ICMPv6EchoRequest(), True
    yield two / IPv6ExtHdrHopByHop(nh=89) / bytes(16), True
    yield IP(src="10.0.0.1", dst="10.0.0.2", proto=99) / bytes(8), True


@needs_tshark
def test_tshark_selects_exactly_the_findings_packets(tmp_path):
    packets, wanted = zip(*packets_of_every_kind(), strict=True)
    frames = [Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / packet for packet in packets]
    for number, frame in enumerate(frames):
        frame.time = 1_700_000_000 + number
    wrpcap(str(capture := tmp_path / "mixed.pcap"), frames)
    table = read_inputs([str(capture)], COMPILED).table
    first_packet = (table["bidirectional_first_seen_ms"] - 1_700_000_000_000) // 1000
    labels = np.where(np.array(wanted)[first_packet], "scan", "benign").astype(object)
    ((text, exact),) = write_filters(labelled_traffic(replace(table, labels=labels)), fragments=True)
    assert exact
    assert tshark(capture, text, "frame.number") == [str(number + 1) for number in np.flatnonzero(wanted)]


@needs_tshark
@pytest.mark.parametrize(
    "name",
    [
        "scan/austina__nmap_udp",
        "scan/pcaphunt__icmp_sweep",
        "ddos/stopddos__dns_rrsig_amp",
        "botnet/elcabezzonn__empire_amid_browsing",
        "lateral/eternalsafety__wannacry_spread",
    ],
)
def test_tshark_agrees_on_real_captures(shared, tmp_path, name):
    header, *rows = (shared / "corpus/manifest.csv").read_text().splitlines()
    (manifest := tmp_path / "manifest.csv").write_text(
        "\n".join([header, *(f"{shared}/corpus/{row}" for row in rows if row.startswith(name))])
    )
    (capture,) = read_labelled([str(manifest)], COMPILED)
    (traffic,) = labelled_traffic(capture.table)
    ((text, exact),) = write_filters([traffic], fragments=capture.accounts[0].fragments > 0)
    assert exact and len(tshark(capture.name, text)) == traffic.total("src2dst_packets", "dst2src_packets")
