"""One step through a link header or tag. Each step gives the next layer and its offset in the frame."""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.flows.captures.heuristics import ip_length_fits, is_ip_header, looks_like_ethernet
from nidscli.flows.captures.layers import (
    AVS,
    BACKBONE_BRIDGE,
    BRIDGED,
    BSD_LOOPBACK,
    CDP,
    CISCO_HDLC,
    CISCO_METADATA,
    CISCO_TIMESTAMP,
    CUT,
    DLT_RAW,
    ENCRYPTED,
    ERSPAN_II,
    ERSPAN_III,
    ETHERNET,
    FRAME_RELAY,
    LINK,
    LINUX_SLL,
    LINUX_SLL2,
    LLC,
    LONGEST_802_3_LENGTH,
    MACSEC,
    MPLS,
    MPLS_MULTICAST,
    NFLOG,
    NOT_IP,
    OPAQUE,
    OPENBSD_DLT_RAW,
    OPENBSD_LOOPBACK,
    OSI,
    PFLOG,
    PKTAP,
    PORT_EXTENDER,
    PPI,
    PPP,
    PPP_HDLC,
    PPP_OVER_ETHERNET,
    PPP_WITH_DIRECTION,
    PPPOE_SESSION,
    PPTP,
    PRISM,
    RADIOTAP,
    RAW_IP,
    RAW_IPV4,
    RAW_IPV6,
    SPANNING_TREE,
    UNKNOWN,
    VN_TAG,
    WIFI,
)
from nidscli.flows.captures.wifi import looks_like_wifi, unwrap_wifi, wifi_source
from nidscli.octets import little_u16, u8, u16, u32

NO_MAC = -1
_ARPHRD_RADIOTAP, _ARPHRD_NETLINK = 803, 824
_SLL_ETHERNET, _SLL_LLC = 3, 4
_PPP_IPV4, _PPP_IPV6, _PPP_CDP, _PPP_MPLS, _PPP_MPLS_MULTICAST = 0x21, 0x57, 0x207, 0x281, 0x283
_PPP_CONTROL_PROTOCOLS = 0x4000  # and up. Those below carry data: compressed, encrypted or in pieces
_NFPROTO_ARP, _NFULA_PAYLOAD = 3, 9
_NLPID_SNAP, _NLPID_IPV6, _NLPID_IPV4, _UNNUMBERED_INFORMATION = 0x80, 0x8E, 0xCC, 0x03
_SAP_IP, _SAP_SPANNING_TREE, _SAP_SNAP, _BRIDGE_TUNNEL_OUI = 0x06, 0x42, 0xAA, 0xF8
_ISL_ADDRESS, _AVS_MAGIC = 0x01000C00, 0x8021
_CONTROL_WORD, _ASSOCIATED_CHANNEL = 0, 1  # the first four bits behind a pseudowire's label
_ERSPAN_IP_FRAME = 2


@subroutine
def type_or_length(value: int) -> int:
    return LLC if value <= LONGEST_802_3_LENGTH else value


@subroutine
def source_mac(frame: np.ndarray, layer: int, at: int, known: int) -> int:
    """The offset of the sender's address, if this layer has one; else `known`."""
    if (layer == ETHERNET) | (layer == BRIDGED) | (layer == LINUX_SLL) & (u16(frame, at + 4) == 6):
        return at + 6
    if (layer == LINUX_SLL2) & (u8(frame, at + 11) == 6):
        return at + 12
    return wifi_source(frame, at) if layer == WIFI else known


@subroutine
def _cooked(hardware: int, protocol: int) -> int:
    """Linux cooked capture: the protocol field is an ethertype, except on some kinds of device."""
    if hardware == _ARPHRD_RADIOTAP:
        return RADIOTAP
    if hardware == _ARPHRD_NETLINK:
        return NOT_IP
    if protocol > LONGEST_802_3_LENGTH:
        return protocol
    return LLC if protocol == _SLL_LLC else ETHERNET if protocol == _SLL_ETHERNET else NOT_IP if protocol else RAW_IP


@subroutine
def _ppp(frame: np.ndarray, at: int) -> tuple[int, int]:
    if u8(frame, at) & 0x7F == 0x0F:  # Cisco's unicast or broadcast address
        return CISCO_HDLC, at
    at += 2 * (u8(frame, at) == 0xFF)  # address and control
    short = u8(frame, at) & 1  # the protocol is compressed to one byte
    protocol = u16(frame, at) >> 8 * short
    if (protocol == _PPP_IPV4) | (protocol == _PPP_IPV6):
        return RAW_IP, at + 2 - short
    if (protocol == _PPP_MPLS) | (protocol == _PPP_MPLS_MULTICAST):
        return MPLS, at + 2
    return (NOT_IP if protocol >= _PPP_CONTROL_PROTOCOLS or protocol == _PPP_CDP else OPAQUE), at


@subroutine
def _nflog(frame: np.ndarray, at: int) -> tuple[int, int]:
    family = u8(frame, at)
    big_endian = u8(frame, at + 6) == 0  # every attribute type fits in a byte
    at += 4
    while at < frame.size:
        length = u16(frame, at) if big_endian else little_u16(frame, at)
        if u8(frame, at + 2 + big_endian) == _NFULA_PAYLOAD:
            return (NOT_IP if family == _NFPROTO_ARP else RAW_IP), at + 4
        at += max(length + 3 & ~3, 4)
    return CUT, at


@subroutine
def _frame_relay(frame: np.ndarray, at: int) -> tuple[int, int]:
    if u8(frame, at + 2) != _UNNUMBERED_INFORMATION:  # Cisco's framing, not that of RFC 2427
        return u16(frame, at + 2), at + 4
    protocol = u8(frame, at + 3)
    if not protocol and u8(frame, at + 4) == _NLPID_SNAP:
        return (OPAQUE, at) if u32(frame, at + 4) & 0xFFFFFF else (u16(frame, at + 8), at + 10)
    return (RAW_IP if (protocol == _NLPID_IPV4) | (protocol == _NLPID_IPV6) else NOT_IP), at + 4


@subroutine
def _llc(frame: np.ndarray, at: int) -> tuple[int, int]:
    service, organisation = u8(frame, at), u32(frame, at + 2) & 0xFFFFFF
    if service == _SAP_SNAP:
        has_ethertype = (organisation == 0) | (organisation == _BRIDGE_TUNNEL_OUI)
        return (u16(frame, at + 6) if has_ethertype else NOT_IP), at + 8
    if (service == _SAP_IP) & (u8(frame, at + 1) == _SAP_IP):
        return RAW_IP, at + 3
    return (SPANNING_TREE if service == _SAP_SPANNING_TREE else NOT_IP), at + 3


@subroutine
def _mpls_payload(frame: np.ndarray, at: int, wire: int) -> tuple[int, int]:
    """Nothing names what follows the last label, and an Ethernet address may begin as IP or a control word does."""
    first = u8(frame, at) >> 4
    if is_ip_header(frame, at, wire):
        return RAW_IP, at
    if (first == _CONTROL_WORD) & looks_like_ethernet(frame, at + 4):
        return ETHERNET, at + 4
    if looks_like_ethernet(frame, at):
        return ETHERNET, at
    if ip_length_fits(frame, at, wire):
        return RAW_IP, at
    return (NOT_IP if first == _ASSOCIATED_CHANNEL else ETHERNET), at + 4 * (first == _CONTROL_WORD)


@subroutine
def _unwrap_link(frame: np.ndarray, link: int, at: int) -> tuple[int, int]:
    if link == LINUX_SLL:
        return _cooked(u16(frame, at + 2), u16(frame, at + 14)), at + 16
    if link == LINUX_SLL2:
        return _cooked(u16(frame, at + 8), u16(frame, at)), at + 20
    if (link == DLT_RAW) | (link == OPENBSD_DLT_RAW) | (link == RAW_IPV4) | (link == RAW_IPV6):
        return RAW_IP, at
    if (link == BSD_LOOPBACK) | (link == OPENBSD_LOOPBACK):
        return RAW_IP, at + 4
    if (link == PPP) | (link == PPP_HDLC) | (link == PPP_WITH_DIRECTION):
        return _ppp(frame, at + (link == PPP_WITH_DIRECTION))
    if link == PPP_OVER_ETHERNET:
        return PPPOE_SESSION, at
    if link == CISCO_HDLC:
        protocol = u16(frame, at + 2)
        return (NOT_IP if (protocol == CDP) | (protocol == OSI) else protocol), at + 4
    if link == FRAME_RELAY:
        return _frame_relay(frame, at)
    if link == WIFI:
        return unwrap_wifi(frame, at)
    if link == RADIOTAP:
        return WIFI, at + little_u16(frame, at + 2)
    if (link == PRISM) | (link == AVS):
        return WIFI, at + (u16(frame, at + 6) if u16(frame, at) == _AVS_MAGIC else 144)
    if link == PPI:
        return LINK + little_u16(frame, at + 4), at + little_u16(frame, at + 2)
    if link == PKTAP:
        return LINK + little_u16(frame, at + 8), at + little_u16(frame, at)
    if link == PFLOG:
        return RAW_IP, at + (u8(frame, at) + 3 & ~3)
    if link == NFLOG:
        return _nflog(frame, at)
    return UNKNOWN, at


@subroutine
def unwrap(frame: np.ndarray, layer: int, at: int, wire: int) -> tuple[int, int]:
    """Any layer but IP, VLAN tags and A-MSDUs."""
    if (layer == ETHERNET) | (layer == BRIDGED):
        if u32(frame, at) == _ISL_ADDRESS and u8(frame, at + 4) == 0:
            return ETHERNET, at + 26
        if looks_like_wifi(frame, at) and not looks_like_ethernet(frame, at):  # as Windows' pktmon mislabels it
            return WIFI, at
        return type_or_length(u16(frame, at + 12)), at + 14
    if layer == LLC:
        return _llc(frame, at)
    if layer >= LINK:
        return _unwrap_link(frame, layer, at)
    if (layer == MPLS) | (layer == MPLS_MULTICAST):
        return _mpls_payload(frame, at + 4, wire) if u8(frame, at + 2) & 1 else (MPLS, at + 4)
    if layer == PPPOE_SESSION:
        return PPP, at + 6
    if layer == PPTP:
        return PPP, at
    if (layer == CISCO_METADATA) | (layer == CISCO_TIMESTAMP) | (layer == PORT_EXTENDER) | (layer == VN_TAG):
        length = 4 if layer == VN_TAG else 6
        return type_or_length(u16(frame, at + length)), at + length + 2
    if layer == BACKBONE_BRIDGE:
        return ETHERNET, at + 4
    if layer == ERSPAN_II:
        return ETHERNET, at + 8
    if layer == ERSPAN_III:
        carried, has_subheader = u8(frame, at + 10) >> 2 & 31, u8(frame, at + 11) & 1
        return (RAW_IP if carried == _ERSPAN_IP_FRAME else ETHERNET), at + 12 + 8 * has_subheader
    if layer == MACSEC:
        if u8(frame, at) & 0x0C:  # otherwise it only signs
            return ENCRYPTED, at
        at += 14 if u8(frame, at) & 0x20 else 6  # with or without a channel identifier
        return type_or_length(u16(frame, at)), at + 2
    return UNKNOWN, at
