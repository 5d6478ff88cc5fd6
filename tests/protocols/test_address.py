import struct
from ipaddress import ip_address

from tests.flows.captures.builders import SERVER, ethernet, udp
from tests.protocols.builders import ETHERNET, arp, cells, dhcp, dissect

MAC, SENDER = "02:00:00:00:00:09", "02:00:00:00:00:02"
RAW_MAC = bytes.fromhex(MAC.replace(":", ""))


def test_arp_keeps_the_claimed_mac_and_the_frames():
    messages = [arp(2, RAW_MAC, "10.0.0.254", "10.0.0.7"), arp(1, RAW_MAC, "0.0.0.0", "10.0.0.9"), b"\0\1\x08\0\6\4"]
    events = dissect([ethernet(message, 0x806) for message in messages], link=ETHERNET)
    assert cells(events, "address", "service", "action", "address", "mac", "sender_mac", "dst_ip", "protocol") == [
        ("arp", "reply", "10.0.0.254", MAC, SENDER, "10.0.0.7", None),
        ("arp", "request", None, MAC, SENDER, "10.0.0.9", None),
    ]


def test_neighbour_discovery():
    def frame(kind, source, options=b""):
        message = bytes([kind]) + bytes(7) + ip_address("fe80::7").packed + options
        ends = ip_address(source).packed + ip_address("ff02::1").packed
        return ethernet(struct.pack("!IHBB", 6 << 28, len(message), 58, 255) + ends + message, 0x86DD)

    frames = [frame(136, "fe80::1", b"\2\1" + RAW_MAC), frame(135, "fe80::2"), frame(135, "::")]
    assert cells(dissect(frames, link=ETHERNET), "address", "service", "action", "address", "mac") == [
        ("ndp", "advertisement", "fe80::7", MAC),
        ("ndp", "solicitation", "fe80::2", SENDER),
        ("ndp", "solicitation", None, SENDER),
    ]


def test_a_lease_has_its_clients_name_and_its_server():
    asked = udp(68, 67, dhcp(3, [(12, b"desk-7")]), src="0.0.0.0", dst="255.255.255.255")
    options = [(3, bytes([10, 0, 0, 254])), (6, bytes([9, 9, 9, 9, 10, 0, 0, 2]))]
    given = udp(67, 68, dhcp(5, options, "10.0.0.9"), src=SERVER, dst="10.0.0.9")
    names = "action", "dst_ip", "mac", "address", "host_name", "routers", "name_servers"
    assert cells(dissect([asked, given]), "address", *names) == [
        ("request", "255.255.255.255", MAC, None, "desk-7", None, None),
        ("ack", SERVER, MAC, "10.0.0.9", "desk-7", ["10.0.0.254"], ["9.9.9.9", SERVER]),
    ]
