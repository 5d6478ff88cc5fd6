"""Host addresses as rows of two uint64: the high and low half of an IPv6 address, with IPv4 mapped into it."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

import numpy as np

IPV4_MAPPED = 0xFFFF << 32
LOW_HALF = (1 << 64) - 1
PRIVATE_NETWORKS = tuple(
    ip_network(cidr)
    for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")
)


def pack_address(address: IPv4Address | IPv6Address) -> tuple[int, int]:
    number = int(address) | (IPV4_MAPPED if address.version == 4 else 0)
    return number >> 64, number & LOW_HALF


def unpack_address(host: np.ndarray) -> IPv4Address | IPv6Address:
    address = IPv6Address(int(host[0]) << 64 | int(host[1]))
    return address.ipv4_mapped or address


def is_ipv4(hosts: np.ndarray) -> np.ndarray:
    return (hosts[:, 0] == 0) & (hosts[:, 1] >> np.uint64(32) == 0xFFFF)


def in_networks(hosts: np.ndarray, networks: Iterable[IPv4Network | IPv6Network]) -> np.ndarray:
    inside = np.zeros(len(hosts), bool)
    for network in networks:
        first_high, first_low = map(np.uint64, pack_address(network.network_address))
        last_high, last_low = map(np.uint64, pack_address(network.broadcast_address))
        high, low = hosts[:, 0], hosts[:, 1]
        within = (high >= first_high) & (high <= last_high) & (low >= first_low) & (low <= last_low)
        inside |= within & (is_ipv4(hosts) == (network.version == 4))
    return inside


def unique_hosts(addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of `addresses` in ascending order, and each row's index among them."""
    high, low = addresses[:, 0], addresses[:, 1]
    order = np.argsort(low)
    if high.any():
        order = order[np.argsort(high[order], kind="stable")]
    ordered = addresses.take(order, axis=0)
    first = np.ones(len(order), bool)
    first[1:] = (ordered[1:, 0] != ordered[:-1, 0]) | (ordered[1:, 1] != ordered[:-1, 1])
    index = np.empty(len(order), np.int32)
    index[order] = np.cumsum(first, dtype=np.int32) - 1
    return ordered.compress(first, axis=0), index
