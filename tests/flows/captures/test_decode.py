import struct

import numpy as np
import pytest
from scapy.contrib.erspan import ERSPAN_II, ERSPAN_III
from scapy.contrib.geneve import GENEVE
from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.contrib.mpls import MPLS, EoMCW
from scapy.layers.dot11 import Dot11, Dot11Beacon, Dot11QoS, RadioTap
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_RR
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrHopByHop, IPv6ExtHdrRouting
from scapy.layers.l2 import ARP, GRE, LLC, SNAP, STP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Dot3, Ether, Loopback
from scapy.layers.l2tp import L2TP
from scapy.layers.ppp import HDLC, PPP, PPPoE
from scapy.layers.sctp import SCTP
from scapy.layers.vxlan import VXLAN

from nidscli.flows.captures.decode import MAX_TUNNEL_DEPTH, decode
from nidscli.flows.captures.evidence import write_evidence
from nidscli.flows.captures.frames import FRAME
from tests.flows.captures.builders import CLIENT, ENDS, SERVER, ethernet, ipv4, pcap, read, rows, tcp, udp

MACS = {"src": "02:00:00:00:00:01", "dst": "02:00:00:00:00:02"}
ETHER = Ether(**MACS)
INNER = IP(src=CLIENT, dst=SERVER) / TCP(sport=40000, dport=80)
OUTER = ETHER / IP(src="192.0.2.1", dst="192.0.2.2")
IPV6 = IPv6(src="2001:db8::1", dst="2001:db8::2")
WIFI_DATA = Dot11(type=2, subtype=8, FCfield=1) / Dot11QoS()
WIFI_FRAME = bytes(WIFI_DATA / LLC() / SNAP() / INNER)
LABEL = bytes(MPLS(s=1))


def a_msdu(*packets):
    subframes = [
        bytes(12) + (8 + len(packet)).to_bytes(2) + bytes(LLC() / SNAP(code=0x0800)) + packet for packet in packets
    ]
    padded = [subframe + bytes(-len(subframe) % 4) for subframe in subframes[:-1]]
    return WIFI_FRAME[:24] + b"\x80\0" + b"".join(padded) + subframes[-1]


WRAPPED = {
    "802.1ad": (1, ETHER / Dot1AD(vlan=0) / Dot1Q(vlan=0) / INNER),
    "Cisco MetaData": (1, ethernet(b"\1\1\0\1\0\7\x08\0" + tcp(), 0x8909)),
    "SNAP": (1, Dot3(**MACS) / LLC() / SNAP() / INNER),
    "padding": (1, ethernet(tcp()) + bytes(6)),
    "MPLS": (1, ETHER / MPLS(s=0) / MPLS(s=1) / INNER),
    "pseudowire": (1, ETHER / MPLS(s=1) / EoMCW() / ETHER / INNER),
    "PPPoE": (1, ETHER / PPPoE() / PPP() / INNER),
    "PPP": (9, HDLC() / PPP() / INNER),
    "Cisco HDLC": (104, b"\x0f\0\x08\0" + tcp()),
    "Frame Relay": (107, b"\x18\x41\x03\xcc" + tcp()),
    "loopback": (0, Loopback(type=2) / INNER),
    "SLL": (113, CookedLinux() / INNER),
    "SLL2": (276, CookedLinuxV2() / INNER),
    "NFLOG": (239, b"\2\0\0\0" + struct.pack("<HH4sHH", 5, 10, b"", 44, 9) + tcp()),
    "pflog": (117, bytes([61, 2]) + bytes(62) + tcp()),
    "802.11": (105, WIFI_DATA / LLC() / SNAP() / INNER),
    "radiotap": (127, RadioTap() / WIFI_DATA / LLC() / SNAP() / INNER),
    "PPI": (192, struct.pack("<HHI", 0, 8, 1) + ethernet(tcp())),
    "IP in IP": (1, OUTER / INNER),
    "IP in IPv6": (1, ETHER / IPV6 / IPv6ExtHdrDestOpt(nh=4) / INNER),
    "GRE": (1, OUTER / GRE(chksum_present=1, key_present=1, seqnum_present=1) / INNER),
    "bridged GRE": (1, OUTER / GRE(proto=0x6558) / ETHER / INNER),
    "ERSPAN I": (1, OUTER / GRE(proto=0x88BE) / bytes(ETHER / INNER)),
    "ERSPAN II": (1, OUTER / GRE(seqnum_present=1) / ERSPAN_II() / ETHER / INNER),
    "ERSPAN III": (1, OUTER / GRE(seqnum_present=1) / ERSPAN_III() / ETHER / INNER),
    "VXLAN": (1, OUTER / UDP(sport=5, dport=4789) / VXLAN(flags=8, vni=7) / ETHER / INNER),
    "Geneve": (1, OUTER / UDP(sport=5) / GENEVE() / ETHER / INNER),
    "GTP": (1, OUTER / UDP() / GTP_U_Header(gtp_type=255, E=1, next_ex=0x85) / GTPPDUSessionContainer() / INNER),
    "L2TP": (1, OUTER / UDP() / L2TP(version=2) / HDLC() / PPP() / INNER),
    "TZSP": (101, udp(5, 37008, b"\1\0\0\1" + b"\x0a\1\xff\0\1" + ethernet(tcp()))),
    "pseudowire to an address like IPv4": (1, ethernet(LABEL + b"\x45" + ethernet(tcp())[1:], 0x8847)),
    "pseudowire to an address like IPv6": (1, ethernet(LABEL + b"\x60" + ethernet(tcp())[1:], 0x8847)),
    "tagged pseudowire to an address like a control word": (
        1,
        ethernet(LABEL + bytes(ETHER / Dot1Q() / INNER), 0x8847),
    ),
    "VXLAN with reserved bits": (101, udp(5, 4789, b"\x4b\1\2\3\0\0\7\xff" + ethernet(tcp()))),
    "VXLAN-GPE with reserved bits": (101, udp(5, 4790, b"\xcc\1\2\1\0\0\7\xff" + tcp())),
    "Cisco timestamp": (1, ethernet(bytes(6) + b"\x08\0" + tcp(), 0x8988)),
    "HP ERM": (101, udp(5, 7932, bytes(12) + ethernet(tcp()))),
    "CAPWAP": (101, udp(5, 5247, b"\0\x10\x42\0" + bytes(4) + ethernet(tcp()))),
    "CAPWAP of 802.11": (101, udp(5247, 5, b"\0\x20\x43\x20" + bytes(12) + WIFI_FRAME)),
    "Cisco's CAPWAP": (101, udp(5, 5247, b"\0\x10\x43\0" + bytes(4) + WIFI_FRAME[1::-1] + WIFI_FRAME[2:])),
    "Aruba GRE": (101, ipv4(b"\0\0\x82\x10" + WIFI_FRAME, 47)),
    "EoIP": (101, ipv4(b"\x20\1\x64\0" + bytes(4) + ethernet(tcp()), 47)),
    "pktmon": (1, WIFI_FRAME),
    "A-MSDU": (105, a_msdu(tcp())),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_packet_belongs_to_its_innermost_flow(tmp_path, name):
    link, frame = WRAPPED[name]
    reading = read(tmp_path, pcap([frame], link))
    assert rows(reading.table, *ENDS, "src2dst_bytes", "src2dst_tcp_flags") == [(CLIENT, 40000, SERVER, 80, 6, 40, 2)]
    assert reading.inputs[0].complete


def test_transport_headers(tmp_path):
    packets = [
        IPV6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting(addresses=["2001:db8::3"]) / UDP(sport=1, dport=2),
        IP(src=CLIENT, dst=SERVER, options=[IPOption_RR(routers=[CLIENT])]) / SCTP(sport=3, dport=4),
        IP(src=CLIENT, dst=SERVER) / ICMP(type=3, code=1) / INNER,
    ]
    table = read(tmp_path, pcap(packets)).table
    found = rows(table, "protocol", "src_port", "dst_port", "icmp_type", "icmp_code", "src2dst_bytes")
    assert found == [(17, 1, 2, -1, -1, 80), (132, 3, 4, -1, -1, 40), (1, 0, 0, 3, 1, 68)]
    assert rows(table, "src_ip")[0] == ("2001:db8::1",)


def test_the_innermost_vlan_is_part_of_the_key(tmp_path):
    frames = [ETHER / Dot1Q(vlan=outer) / Dot1Q(vlan=inner) / INNER for outer, inner in ((1, 5), (2, 5), (1, 6))]
    assert rows(read(tmp_path, pcap(frames, 1)).table, "vlan_id", "src2dst_packets") == [(5, 2), (6, 1)]


def test_a_tunnel_port_alone_is_no_tunnel_and_a_tunnel_without_ip_is_a_flow(tmp_path):
    arp = ethernet(bytes(28), 0x0806)
    reading = read(tmp_path, pcap([udp(53, 4789, b"\x08\0\x81\x80" + tcp()), udp(5, 4789, b"\x08" + bytes(7) + arp)]))
    assert rows(reading.table, "src_port", "dst_port") == [(53, 4789), (5, 4789)]
    assert reading.inputs[0].complete


def test_frames_that_cannot_hold_ip_are_counted_and_harmless(tmp_path):
    arp = ETHER / ARP(hwsrc=MACS["src"], psrc=CLIENT, pdst=SERVER)
    wired = pcap([arp, Dot3(**MACS) / LLC() / STP(), ethernet(bytes(20), 0x88CC)], 1)
    (account,) = read(tmp_path, wired + pcap([Dot11() / Dot11Beacon()], 105)).inputs
    assert account.skipped == {"ARP": 1, "STP": 1, "LLDP": 1, "802.11 management or control": 1}
    assert (account.complete, account.notes) == (True, ["it holds no IP traffic"])


@pytest.mark.parametrize(("link", "wrap"), [(105, bytes), (1, bytes), (101, lambda f: ipv4(b"\0\0\x82\0" + f, 47))])
def test_every_packet_of_an_aggregated_frame_is_read(tmp_path, link, wrap):
    frame = wrap(a_msdu(tcp(1, payload=b"odd"), udp(2), tcp(1, payload=bytes(1460))))
    reading = read(tmp_path, pcap([frame, wrap(a_msdu(udp(3)))], link))
    assert rows(reading.table, "src_port", "src2dst_packets", "src2dst_bytes") == [(1, 2, 1543), (2, 1, 28), (3, 1, 28)]
    assert (reading.inputs[0].complete, reading.inputs[0].unaccounted) == (True, 0)
    (file,) = write_evidence(reading.captures, reading.table, np.array([0, -1, -1]), [tmp_path / "out"])
    assert (file.packets, file.path.read_bytes().count(frame)) == (2, 1)
    assert not read(tmp_path, pcap([frame], link, snap_length=130)).inputs[0].complete


def test_a_vendors_frame_is_harmless_if_it_is_seen_to_hold_no_ip(tmp_path):
    vendors = [ethernet(np.random.default_rng(seed).bytes(600), 0x7A7A) for seed in range(300)]
    (account,) = read(tmp_path, pcap([ethernet(tcp()), *vendors], 1)).inputs
    assert (account.complete, account.skipped.total()) == (True, 300)
    for hiding in (INNER, IPV6 / UDP()):
        assert (
            not read(tmp_path, pcap([ethernet(tcp()), ethernet(bytes(201) + bytes(hiding), 0x7A7A)], 1))
            .inputs[0]
            .complete
        )
    assert not read(tmp_path, pcap([ethernet(tcp()), vendors[0]], 1, snap_length=60)).inputs[0].complete
    assert not read(tmp_path, pcap(vendors, 1)).inputs[0].complete


@pytest.mark.parametrize(
    ("frame", "link"),
    [
        (CookedLinux() / INNER, 1),
        (CookedLinuxV2() / INNER, 1),
        (IP(src="8.6.0.1", dst=SERVER) / TCP(), 1),
        (b"\x45" + ethernet(tcp())[1:], 101),
        (b"\x60" + ethernet(tcp())[1:], 101),
        (ethernet(tcp()), 105),
        (ethernet(tcp()), 113),
    ],
)
def test_a_wrong_link_type_is_named_and_invents_no_host(tmp_path, frame, link):
    reading = read(tmp_path, pcap([frame], link))
    assert not len(reading.table)
    assert "link type may be wrong" in reading.inputs[0].problems[0]


def test_arp_is_handed_on_with_its_frames_source():
    arp = bytes(ETHER / Dot1Q() / ARP(hwsrc=MACS["src"], psrc=CLIENT, pdst=SERVER))
    frames = np.zeros(1, FRAME)
    frames["captured"], frames["wire"], frames["link"] = len(arp), len(arp), 1
    assert decode(np.frombuffer(bytearray(arp), np.uint8), frames)[0].arp.tolist() == [(0, 6, 18, 46)]


def nested(depth):
    return ipv4(nested(depth - 1), 4, "192.0.2.1", "192.0.2.2") if depth else tcp()


@pytest.mark.parametrize(
    ("content", "packets", "cause"),
    [
        (pcap([ethernet(tcp(), 0x1234)], 1), 0, "unknown ethertype 0x1234"),
        (pcap([ethernet(bytes(40))], 1), 0, "malformed IP header"),
        (pcap([ethernet(tcp())], 1, snap_length=30), 0, "cut before the IP addresses"),
        (pcap([tcp()], snap_length=22), 1, "cut before the ports"),
        (pcap([tcp()], snap_length=28), 1, "TCP flags"),
        (pcap([IPV6 / IPv6ExtHdrHopByHop() / TCP()], snap_length=44), 1, "cut before the ports"),
        (pcap([OUTER / GRE() / INNER], 1, snap_length=50), 1, "what they carry was not read"),
        (pcap([Dot11(type=2, FCfield=0x41) / bytes(range(60))], 105), 0, "encrypted"),
        (pcap([nested(MAX_TUNNEL_DEPTH + 1)]), 1, "tunnels deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_hide_traffic_makes_the_input_incomplete(tmp_path, content, packets, cause):
    (account,) = read(tmp_path, content).inputs
    assert account.packets == packets
    assert cause in account.problems[0]


def test_the_deepest_tunnel_allowed(tmp_path):
    reading = read(tmp_path, pcap([nested(MAX_TUNNEL_DEPTH)]))
    assert rows(reading.table, "dst_port") == [(80,)]
    assert (reading.inputs[0].complete, reading.inputs[0].tunnelled) == (True, 1)
