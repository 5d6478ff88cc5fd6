"""ARP and IPv6 neighbour discovery. Each message claims that an address is at a MAC."""

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy
from nidscli.compiled import int64, subroutine
from nidscli.octets import u8, u16, u32
from nidscli.protocols.columns import addresses, named
from nidscli.protocols.events import event_table
from nidscli.protocols.framing import ICMPV6

IPV4_MAPPED = 0xFFFF << 32
_DISCOVERY = ("router_solicitation", "router_advertisement", "solicitation", "advertisement")
_ACTIONS = ("", "request", "reply", *_DISCOVERY)
_FIRST_DISCOVERY = _ACTIONS.index(_DISCOVERY[0])
_ROUTER_SOLICITATION, _ROUTER_ADVERTISEMENT, _ADVERTISEMENT = 133, 134, 136
_SOURCE_LINK_ADDRESS, _TARGET_LINK_ADDRESS = 0x0101, 0x0201  # an option's type, and the length that Ethernet gives it
_IPV4_OVER_SIX_BYTES = 0x08000604

CLAIM = np.dtype(
    [
        ("time_ns", np.int64),
        ("addresses", np.int64, (3, 2)),  # the source, the destination and the claimed one
        ("mac", np.int64),
        ("sender_mac", np.int64),
        ("action", np.int64),
    ]
)


@subroutine
def read_mac(data: np.ndarray, at: int) -> int:
    """0 for none."""
    return u16(data, at) << 32 | u32(data, at + 2) if 0 <= at <= data.size - 6 else 0


@subroutine
def read_arp(message: np.ndarray, claim: np.record) -> bool:
    if message.size < 28 or u32(message, 2) != _IPV4_OVER_SIX_BYTES or not 1 <= u16(message, 6) <= 2:
        return False
    claim.action, claim.mac = u16(message, 6), read_mac(message, int64(8))
    claim.addresses[0, 1], claim.addresses[1, 1] = IPV4_MAPPED | u32(message, 14), IPV4_MAPPED | u32(message, 24)
    claim.addresses[2, 1] = claim.addresses[0, 1] if u32(message, 14) else 0  # a probe claims nothing
    return True


@subroutine
def is_discovery(icmp_type: int) -> bool:
    return _ROUTER_SOLICITATION <= icmp_type <= _ADVERTISEMENT


@subroutine
def read_discovery(message: np.ndarray, ends: np.ndarray, claim: np.record) -> None:
    kind = u8(message, 0)
    claim.action, claim.mac = _FIRST_DISCOVERY + kind - _ROUTER_SOLICITATION, claim.sender_mac
    for half in range(2):
        target = u32(message, 8 + 8 * half) << 32 | u32(message, 12 + 8 * half) if message.size >= 24 else 0
        claim.addresses[0, half], claim.addresses[1, half] = int64(ends[0, half]), int64(ends[1, half])
        claim.addresses[2, half] = target if kind == _ADVERTISEMENT else int64(ends[0, half])
    at = 8 if kind == _ROUTER_SOLICITATION else 16 if kind == _ROUTER_ADVERTISEMENT else 24
    while u8(message, at + 1):
        if u16(message, at) == (_TARGET_LINK_ADDRESS if kind == _ADVERTISEMENT else _SOURCE_LINK_ADDRESS):
            claim.mac = read_mac(message, at + 2)
        at += 8 * u8(message, at + 1)


def mac_texts(macs: np.ndarray) -> pa.Array:
    values, rows = np.unique(macs, return_inverse=True)
    return named(rows, [mac.to_bytes(6).hex(":") if mac else "" for mac in values.tolist()])


def claim_events(claims: np.ndarray) -> pa.Table:
    halves, is_ipv6 = claims["addresses"].view(np.uint64), claims["action"] >= _FIRST_DISCOVERY
    no_port = from_numpy(np.zeros(len(claims), np.int32), is_ipv6)
    columns = {
        "time_ms": from_numpy(claims["time_ns"] // 1_000_000),
        "src_ip": addresses(halves[:, 0]),
        "src_port": no_port,
        "dst_ip": addresses(halves[:, 1]),
        "dst_port": no_port,
        "protocol": from_numpy(np.full(len(claims), ICMPV6, np.int32), is_ipv6),
        "service": named(is_ipv6, ["arp", "ndp"]),
        "action": named(claims["action"], _ACTIONS),
        "mac": mac_texts(claims["mac"]),
        "sender_mac": mac_texts(claims["sender_mac"]),
        "address": addresses(halves[:, 2], halves[:, 2, 0] | halves[:, 2, 1] != 0),
    }
    return event_table("address", columns)
