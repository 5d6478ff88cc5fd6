"""One step through a link or tunnel header. Each step gives the next layer and its offset in the frame.

A layer is an ethertype, LINK plus a tcpdump.org link type, or one of the names below.
"""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.octets import little_u16, u8, u16, u32

IPV4, IPV6, MPLS, BRIDGED = 0x0800, 0x86DD, 0x8847, 0x6558
LINK = 0x10000
ETHERNET, PPP, RAW_IP, CISCO_HDLC, WIFI = LINK + 1, LINK + 9, LINK + 101, LINK + 104, LINK + 105
LLC = 0x20000
# Where decoding ends. DONE follows a transport header; the others are reasons that a frame or tunnel was left shut.
DONE, NOT_IP, SPANNING_TREE, WIFI_CONTROL = range(0x30000, 0x30004)
ENCRYPTED, AGGREGATED, OPAQUE, MALFORMED, TOO_DEEP, CUT, CUT_TRANSPORT = range(0x30004, 0x3000B)
UNKNOWN = -1  # from `unwrap`: the layer has no step


@subroutine
def is_vlan(layer: int) -> bool:
    return (layer == 0x8100) | (layer == 0x88A8) | (layer == 0x9100) | (layer == 0x9200)


@subroutine
def type_or_length(value: int) -> int:
    return LLC if value <= 1500 else value


@subroutine
def _cooked(hardware: int, protocol: int) -> int:
    """Linux cooked capture: the protocol field is an ethertype, except on some kinds of device."""
    if hardware == 803:
        return LINK + 127
    if hardware == 824:  # netlink
        return NOT_IP
    if protocol > 1500:
        return protocol
    return LLC if protocol == 4 else ETHERNET if protocol == 3 else RAW_IP if protocol == 0 else NOT_IP


@subroutine
def _ppp(frame: np.ndarray, at: int) -> tuple[int, int]:
    if u8(frame, at) & 0x7F == 0x0F:
        return CISCO_HDLC, at
    at += 2 * (u8(frame, at) == 0xFF)  # address and control
    short = u8(frame, at) & 1
    protocol = u16(frame, at) >> 8 * short
    if (protocol == 0x21) | (protocol == 0x57):
        return RAW_IP, at + 2 - short
    if (protocol == 0x281) | (protocol == 0x283):
        return MPLS, at + 2
    # From 0x4000 up are control protocols. Those below carry data: compressed, encrypted or in pieces.
    return (NOT_IP if protocol >= 0x4000 or protocol == 0x207 else OPAQUE), at


@subroutine
def _wifi(frame: np.ndarray, at: int) -> tuple[int, int]:
    kind, flags = u8(frame, at), u8(frame, at + 1)
    if kind & 0x4C != 0x08:  # not a data frame with a body
        return WIFI_CONTROL, at
    body = at + 24 + 6 * (flags & 3 == 3)
    if kind & 0x80:
        aggregate = u8(frame, body) & 0x80
        body += 2 + 4 * (flags >> 7)
        if aggregate and not flags & 0x40:
            body += 2 * (u16(frame, body + 16) == 0xAAAA)
            alone = body + 14 + u16(frame, body + 12) + 14 > frame.size
            return (LLC if alone else AGGREGATED), body + 14
    # Padding, a mesh header or the cipher header of a decrypted frame may come first.
    for start in range(body, body + 12, 2):
        if u32(frame, start) == 0xAAAA0300:
            return LLC, start
    return (ENCRYPTED if flags & 0x40 else LLC), body


@subroutine
def _nflog(frame: np.ndarray, at: int) -> tuple[int, int]:
    family = u8(frame, at)
    big_endian = u8(frame, at + 6) == 0  # every attribute type fits in a byte
    at += 4
    while at < frame.size:
        length = u16(frame, at) if big_endian else little_u16(frame, at)
        if u8(frame, at + 2 + big_endian) == 9:
            return (NOT_IP if family == 3 else RAW_IP), at + 4
        at += max(length + 3 & ~3, 4)
    return CUT, at


@subroutine
def _unwrap_link(frame: np.ndarray, link: int, at: int) -> tuple[int, int]:
    if link == 113:
        return _cooked(u16(frame, at + 2), u16(frame, at + 14)), at + 16
    if link == 276:
        return _cooked(u16(frame, at + 8), u16(frame, at)), at + 20
    if (link == 12) | (link == 14) | (link == 228) | (link == 229):
        return RAW_IP, at
    if (link == 0) | (link == 108):  # loopback
        return RAW_IP, at + 4
    if (link == 9) | (link == 50) | (link == 204):
        return _ppp(frame, at + (link == 204))
    if link == 51:
        return 0x8864, at
    if link == 104:
        protocol = u16(frame, at + 2)
        return (NOT_IP if (protocol == 0x2000) | (protocol == 0xFEFE) else protocol), at + 4  # CDP, OSI
    if link == 107:  # Frame Relay: Cisco's framing, or that of RFC 2427
        protocol = u16(frame, at + 2)
        if protocol == 0x0300 and u8(frame, at + 4) == 0x80:
            return (u16(frame, at + 8), at + 10) if u32(frame, at + 4) == 0x80000000 else (OPAQUE, at)
        carries_ip = (protocol == 0x03CC) | (protocol == 0x038E)
        return (RAW_IP if carries_ip else NOT_IP if protocol >> 8 == 3 else protocol), at + 4
    if link == 105:
        return _wifi(frame, at)
    if link == 127:  # radiotap
        return WIFI, at + little_u16(frame, at + 2)
    if (link == 119) | (link == 163):  # Prism, AVS
        return WIFI, at + (u16(frame, at + 6) if u16(frame, at) == 0x8021 else 144)
    if link == 192:  # PPI
        return LINK + little_u16(frame, at + 4), at + little_u16(frame, at + 2)
    if link == 258:  # Apple's PKTAP
        return LINK + little_u16(frame, at + 8), at + little_u16(frame, at)
    if link == 117:  # pflog
        return RAW_IP, at + (u8(frame, at) + 3 & ~3)
    if link == 239:
        return _nflog(frame, at)
    return UNKNOWN, at


@subroutine
def unwrap(frame: np.ndarray, layer: int, at: int) -> tuple[int, int]:
    """Any layer but IP and VLAN tags."""
    if (layer == ETHERNET) | (layer == BRIDGED):
        if u32(frame, at) == 0x01000C00 and u8(frame, at + 4) == 0:  # Cisco ISL
            return ETHERNET, at + 26
        return type_or_length(u16(frame, at + 12)), at + 14
    if layer == LLC:
        service, organisation = u8(frame, at), u32(frame, at + 2) & 0xFFFFFF
        if service == 0xAA:
            return (u16(frame, at + 6) if (organisation == 0) | (organisation == 0xF8) else NOT_IP), at + 8
        return (RAW_IP if u16(frame, at) == 0x0606 else SPANNING_TREE if service == 0x42 else NOT_IP), at + 3
    if layer >= LINK:
        return _unwrap_link(frame, layer - LINK, at)
    if (layer == MPLS) | (layer == 0x8848):
        if not u8(frame, at + 2) & 1:
            return MPLS, at + 4
        # Nothing names what follows the last label: IP, or Ethernet with or without a control word.
        first = u8(frame, at + 4) >> 4
        if (first == 4) | (first == 6) | (first == 1):
            return (NOT_IP if first == 1 else RAW_IP), at + 4
        bare = (u16(frame, at + 16) == IPV4) & (u8(frame, at + 18) == 0x45)
        return ETHERNET, at + 4 + 4 * ((first == 0) & (not bare))
    if layer == 0x8864:  # PPPoE
        return PPP, at + 6
    if layer == 0x880B:  # PPTP
        return PPP, at
    if (layer == 0x8909) | (layer == 0x893F) | (layer == 0x8926):  # Cisco MetaData, 802.1BR, VN-Tag
        length = 4 if layer == 0x8926 else 6
        return type_or_length(u16(frame, at + length)), at + length + 2
    if layer == 0x88E7:  # 802.1ah
        return ETHERNET, at + 4
    if layer == 0x88BE:  # ERSPAN II
        return ETHERNET, at + 8
    if layer == 0x22EB:  # ERSPAN III
        return (RAW_IP if u8(frame, at + 10) >> 2 & 31 == 2 else ETHERNET), at + 12 + 8 * (u8(frame, at + 11) & 1)
    if layer == 0x88E5:  # MACsec, which may only sign
        if u8(frame, at) & 0x0C:
            return ENCRYPTED, at
        at += 14 if u8(frame, at) & 0x20 else 6
        return type_or_length(u16(frame, at)), at + 2
    return UNKNOWN, at


@subroutine
def open_ip_tunnel(frame: np.ndarray, protocol: int, at: int) -> tuple[int, int]:
    if at + 4 > frame.size:
        return DONE, at
    if (protocol == 4) | (protocol == 41):
        return RAW_IP, at
    if protocol == 137:
        return MPLS, at
    if protocol == 97:  # EtherIP
        return ETHERNET, at + 2
    if protocol != 47:
        return DONE, at
    flags, carried = u16(frame, at), u16(frame, at + 2)
    numbered = flags >> 12 & 1
    at += 4 * (1 + (flags & 0xC000 != 0) + (flags >> 13 & 1) + numbered + (flags & 0x87 == 0x81))
    if carried == 0 or (carried == 0x880B and not numbered):  # a keepalive, or PPTP's bare acknowledgement
        return DONE, at
    if carried == 0x88BE and not numbered:  # ERSPAN I
        return ETHERNET, at
    if carried == 0x883E:  # WCCP
        return RAW_IP, at + 4 * (u8(frame, at) >> 4 != 4)
    return carried, at


@subroutine
def open_udp_tunnel(frame: np.ndarray, src_port: int, dst_port: int, at: int, length: int) -> tuple[int, int]:
    """A port alone proves nothing, since any client may draw it: the header at `at` must fit as well."""
    if at + 8 > frame.size:
        return DONE, at
    word = u32(frame, at)
    if (dst_port == 4789) | (dst_port == 8472):  # VXLAN, with or without group policy
        if word == 0x08000000 or (word >> 24 == 0x88 and u8(frame, at + 7) == 0):
            return ETHERNET, at + 8
    elif dst_port == 4790:  # VXLAN-GPE
        if 0x0C000001 <= word <= 0x0C000003:
            return (ETHERNET if word & 3 == 3 else RAW_IP), at + 8
    elif dst_port == 6081:  # Geneve
        carried = word & 0xC000FFFF
        if (carried == BRIDGED) | (carried == IPV4) | (carried == IPV6):
            return carried, at + 8 + 4 * (word >> 24)
    elif dst_port == 37008 and word == 0x01000001:  # TZSP, which MikroTik routers mirror with
        at += 4
        while at < frame.size and u8(frame, at) != 1:
            at += 2 + u8(frame, at + 1) if u8(frame, at) else 1
        return ETHERNET, at + 1
    if ((src_port == 2152) | (dst_port == 2152)) & (word >> 16 & 0xF0FF == 0x30FF):  # GTP-U
        at += 12 if word >> 24 & 7 else 8
        while word >> 24 & 4 and u8(frame, at - 1) and u8(frame, at):
            at += 4 * u8(frame, at)
        return RAW_IP, at
    if ((src_port == 3544) | (dst_port == 3544)) & (word >> 28 == 6) & (u16(frame, at + 4) + 40 == length):  # Teredo
        return RAW_IP, at
    if ((src_port == 1701) | (dst_port == 1701)) & (word >> 16 & 0xB4FF == 2):  # L2TPv2 data
        at += 6 + 2 * (word >> 30 & 1) + 4 * (word >> 27 & 1)
        return PPP, at + (2 + u16(frame, at) if word >> 25 & 1 else 0)
    return DONE, at
