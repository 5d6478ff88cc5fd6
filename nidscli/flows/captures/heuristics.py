"""Recognising IP and Ethernet by their content, where no header names them or a header cannot be believed."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.flows.captures.layers import (
    ARP,
    IPV4,
    IPV6,
    OLD_SERVICE_VLAN,
    OTHER_OLD_SERVICE_VLAN,
    SERVICE_VLAN,
    VLAN,
)
from nidscli.flows.table import ICMP, ICMPV6, TCP, UDP
from nidscli.octets import u8, u16

_FRAME_CHECK_BYTES = 4
_SHORTEST_ETHERNET_PAYLOAD = 46  # a shorter one is padded
_DONT_FRAGMENT = 0x4000


@subroutine
def is_vlan(layer: int) -> bool:
    return (layer == VLAN) | (layer == SERVICE_VLAN) | (layer == OLD_SERVICE_VLAN) | (layer == OTHER_OLD_SERVICE_VLAN)


@subroutine
def looks_like_ethernet(frame: np.ndarray, at: int) -> bool:
    """Two addresses, perhaps tags, and an ethertype of IP or ARP that the next byte bears out."""
    at += 12
    while is_vlan(u16(frame, at)):
        at += 4
    ethertype, first = u16(frame, at), u8(frame, at + 2)
    is_ip = (ethertype == IPV4) & (0x45 <= first <= 0x4F) | (ethertype == IPV6) & (first >> 4 == 6)
    return is_ip | (ethertype == ARP) & (u16(frame, at + 4) == IPV4)


@subroutine
def ip_length_fits(frame: np.ndarray, at: int, wire: int) -> bool:
    """Whether an IP packet at `at` would end where the frame ended on the wire, but for padding and a checksum."""
    first = u8(frame, at)
    size = 40 + u16(frame, at + 4) if first >> 4 == 6 else u16(frame, at + 2) if 0x45 <= first <= 0x4F else 0
    return (size >= 20) & (size <= wire - at <= max(size, _SHORTEST_ETHERNET_PAYLOAD) + _FRAME_CHECK_BYTES)


@subroutine
def _is_assigned_ipv6(first_byte: int) -> bool:
    """Global unicast, local, multicast, or one of the addresses that begin with zeros."""
    return (first_byte >> 5 == 1) | (first_byte >= 0xFC) | (first_byte == 0)


@subroutine
def is_ip_header(frame: np.ndarray, at: int, wire: int) -> bool:
    """Strict enough to try at every offset: random bytes pass about once in a billion."""
    first = u8(frame, at)
    if first >> 4 == 6:
        protocol = u8(frame, at + 6)
        common = (protocol == TCP) | (protocol == UDP) | (protocol == ICMPV6)
        addressed = _is_assigned_ipv6(u8(frame, at + 8)) & _is_assigned_ipv6(u8(frame, at + 24))
        return common & addressed & (u16(frame, at + 4) >= 8) & ip_length_fits(frame, at, wire)
    header = 4 * (first & 15)
    if not (0x45 <= first <= 0x4F) & (header <= u16(frame, at + 2) <= wire - at):
        return False
    checksum = int64(0)
    for place in range(at, at + header, 2):
        checksum += u16(frame, place)
    # Offload and anonymisers leave wrong checksums.
    protocol, whole = u8(frame, at + 9), u16(frame, at + 6) & ~_DONT_FRAGMENT == 0
    common = (protocol == TCP) | (protocol == UDP) | (protocol == ICMP)
    return (checksum % 0xFFFF == 0) | common & whole & ip_length_fits(frame, at, wire)


@subroutine
def find_ip_header(frame: np.ndarray, start: int, wire: int) -> int:
    """The offset of the first IP header from `start` on, or -1."""
    for at in range(start, frame.size - 19):
        if is_ip_header(frame, at, wire):
            return at
    return -1
