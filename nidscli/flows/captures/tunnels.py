"""One step into a tunnel or a remote mirror. Each gives the next layer and its offset, or DONE if there is none."""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.flows.captures.heuristics import looks_like_ethernet
from nidscli.flows.captures.layers import (
    BRIDGED,
    DONE,
    ERSPAN_II,
    ETHERNET,
    IPV4,
    IPV6,
    MPLS,
    PPP,
    PPTP,
    RAW_IP,
    WIFI,
)
from nidscli.octets import u8, u16, u32

_IP_IN_IP, _IPV6_IN_IP, _GRE, _ETHER_IP, _MPLS_IN_IP = 4, 41, 47, 97, 137
_GRE_KEEPALIVE, _GRE_EOIP, _GRE_WCCP, _GRE_FIRST_ARUBA, _GRE_LAST_ARUBA = 0, 0x6400, 0x883E, 0x8200, 0x8370
_L2TP_PORT, _GTP_PORT, _TEREDO_PORT, _VXLAN_PORT, _VXLAN_GPE_PORT, _CAPWAP_PORT = 1701, 2152, 3544, 4789, 4790, 5247
_GENEVE_PORT, _HP_ERM_PORT, _LINUX_VXLAN_PORT, _TZSP_PORT = 6081, 7932, 8472, 37008
_VXLAN_PLAIN, _VXLAN_GROUP_POLICY = 0x08000000, 0x88
_GPE_FLAGS, _GPE_IPV4, _GPE_ETHERNET = 0x0C, 1, 3  # version 0, with an identifier and a next protocol
_CAPWAP_NATIVE_FRAME, _CAPWAP_FRAGMENT, _CAPWAP_KEEPALIVE = 0x100, 0x80, 0x08
_TZSP_RECEIVED_ETHERNET, _TZSP_END_TAG = 0x01000001, 1
_GTP_USER_DATA = 0x30FF  # version 1, and the type of a message that carries a packet
_HP_ERM_HEADER = 12

# So that other UDP costs one look-up.
IS_TUNNEL_PORT = np.zeros(1 << 16, np.bool_)
IS_TUNNEL_PORT[[_L2TP_PORT, _GTP_PORT, _TEREDO_PORT, _VXLAN_PORT, _VXLAN_GPE_PORT, _CAPWAP_PORT]] = True
IS_TUNNEL_PORT[[_GENEVE_PORT, _HP_ERM_PORT, _LINUX_VXLAN_PORT, _TZSP_PORT]] = True


@subroutine
def _gre(frame: np.ndarray, at: int) -> tuple[int, int]:
    flags, carried = u16(frame, at), u16(frame, at + 2)
    checksummed, keyed, numbered = flags & 0xC000 != 0, flags >> 13 & 1, flags >> 12 & 1
    acknowledging = flags & 0x87 == 0x81  # only in version 1, which is PPTP's
    at += 4 * (1 + checksummed + keyed + numbered + acknowledging)
    if carried == _GRE_KEEPALIVE or (carried == PPTP and not numbered):  # the latter is a bare acknowledgement
        return DONE, at
    if (carried == _GRE_EOIP) | (carried == ERSPAN_II) & (not numbered):  # ERSPAN I has no header
        return ETHERNET, at
    if carried == _GRE_WCCP:  # version 2 has a header
        return RAW_IP, at + 4 * (u8(frame, at) >> 4 != 4)
    if (_GRE_FIRST_ARUBA <= carried <= _GRE_LAST_ARUBA) & (carried & 15 == 0):
        return (ETHERNET if looks_like_ethernet(frame, at) else WIFI), at
    return carried, at


@subroutine
def open_ip_tunnel(frame: np.ndarray, protocol: int, at: int) -> tuple[int, int]:
    if at + 4 > frame.size:
        return DONE, at
    if (protocol == _IP_IN_IP) | (protocol == _IPV6_IN_IP):
        return RAW_IP, at
    if protocol == _MPLS_IN_IP:
        return MPLS, at
    if protocol == _ETHER_IP:
        return ETHERNET, at + 2
    return _gre(frame, at) if protocol == _GRE else (DONE, at)


@subroutine
def _capwap(frame: np.ndarray, at: int) -> tuple[int, int]:
    """RFC 5415, section 4.3. The first of a packet's CAPWAP fragments stands for the packet."""
    word = u32(frame, at)
    preamble, length, binding = word >> 24, 4 * (word >> 19 & 31), word >> 9 & 31
    later_fragment = (word & _CAPWAP_FRAGMENT != 0) & (u16(frame, at + 6) >> 3 != 0)
    if (preamble != 0) | (length < 8) | (binding > 1) | (word & _CAPWAP_KEEPALIVE != 0) | later_fragment:
        return DONE, at
    layer, inner = WIFI if word & _CAPWAP_NATIVE_FRAME else ETHERNET, at + length
    sure = (binding == 1) & (word & 7 == 0) & (u8(frame, at + 7) & 7 == 0)  # 802.11's binding; reserved bits clear
    return (layer, inner) if sure | looks_like_ethernet(frame, inner) else (DONE, at)


@subroutine
def _tzsp(frame: np.ndarray, at: int) -> tuple[int, int]:
    at += 4
    while at < frame.size and u8(frame, at) != _TZSP_END_TAG:
        at += 2 + u8(frame, at + 1) if u8(frame, at) else 1
    return ETHERNET, at + 1


@subroutine
def _gtp(frame: np.ndarray, at: int) -> tuple[int, int]:
    flags = u8(frame, at)
    at += 12 if flags & 7 else 8
    while flags & 4 and u8(frame, at - 1) and u8(frame, at):  # each extension ends with the type of the next
        at += 4 * u8(frame, at)
    return RAW_IP, at


@subroutine
def _l2tp(frame: np.ndarray, at: int) -> tuple[int, int]:
    flags = u8(frame, at)
    has_length, numbered, has_offset = flags >> 6 & 1, flags >> 3 & 1, flags >> 1 & 1
    at += 6 + 2 * has_length + 4 * numbered
    return PPP, at + (2 + u16(frame, at) if has_offset else 0)


@subroutine
def open_udp_tunnel(frame: np.ndarray, src_port: int, dst_port: int, at: int, length: int) -> tuple[int, int]:
    """A port alone proves nothing, since any client may draw it: what stands at `at` must fit as well."""
    if not (IS_TUNNEL_PORT[src_port] | IS_TUNNEL_PORT[dst_port]) or at + 8 > frame.size:
        return DONE, at
    word = u32(frame, at)
    if (dst_port == _VXLAN_PORT) | (dst_port == _LINUX_VXLAN_PORT):
        # Reserved bits are to be ignored (RFC 7348). Where some are set, the frame inside must speak for itself.
        usual = (word == _VXLAN_PLAIN) | (word >> 24 == _VXLAN_GROUP_POLICY) & (u8(frame, at + 7) == 0)
        cut = (word & _VXLAN_PLAIN != 0) & (frame.size < at + 8 + 19 <= at + length)
        if usual | cut | looks_like_ethernet(frame, at + 8):
            return ETHERNET, at + 8
    elif dst_port == _VXLAN_GPE_PORT:
        if (word >> 24 & 0x3C == _GPE_FLAGS) & (_GPE_IPV4 <= word & 0xFF <= _GPE_ETHERNET):
            return (ETHERNET if word & 0xFF == _GPE_ETHERNET else RAW_IP), at + 8
        if looks_like_ethernet(frame, at + 8):
            return ETHERNET, at + 8
    elif dst_port == _GENEVE_PORT:
        carried = word & 0xC000FFFF  # with the version, which must be 0
        if (carried == BRIDGED) | (carried == IPV4) | (carried == IPV6):
            return carried, at + 8 + 4 * (word >> 24)
    elif (dst_port == _TZSP_PORT) & (word == _TZSP_RECEIVED_ETHERNET):
        return _tzsp(frame, at)
    if (src_port == _CAPWAP_PORT) | (dst_port == _CAPWAP_PORT):
        return _capwap(frame, at)
    if ((src_port == _HP_ERM_PORT) | (dst_port == _HP_ERM_PORT)) and looks_like_ethernet(frame, at + _HP_ERM_HEADER):
        return ETHERNET, at + _HP_ERM_HEADER
    if ((src_port == _GTP_PORT) | (dst_port == _GTP_PORT)) & (word >> 16 & 0xF0FF == _GTP_USER_DATA):
        return _gtp(frame, at)
    is_ipv6 = (word >> 28 == 6) & (u16(frame, at + 4) + 40 == length)
    if ((src_port == _TEREDO_PORT) | (dst_port == _TEREDO_PORT)) & is_ipv6:
        return RAW_IP, at
    is_l2tp_data = word >> 16 & 0xB4FF == 2  # version 2, and not a control message
    if ((src_port == _L2TP_PORT) | (dst_port == _L2TP_PORT)) & is_l2tp_data:
        return _l2tp(frame, at)
    return DONE, at
