"""Host addresses as rows of two uint64: the high and low half of an IPv6 address, with IPv4 mapped into it."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, from_texts, scalar, whole
from nidscli.protocols.events import ADDRESS

IPV4_MAPPED = 0xFFFF << 32
_IPV4_PREFIX = IPV4_MAPPED.to_bytes(16)[:12]
LOW_HALF = (1 << 64) - 1
GROUP_NETWORKS = tuple(map(ip_network, ("224.0.0.0/4", "255.255.255.255/32", "ff00::/8")))  # multicast, broadcast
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
    if 0 < len(low) < 1 << 32 and is_ipv4(addresses).all():  # a plain sort is several times faster
        ranked = np.sort(low << np.uint64(32) | np.arange(len(low), dtype=np.uint64))
        first, index = np.append(True, (ranked[1:] ^ ranked[:-1]) >> np.uint64(32) != 0), np.empty(len(low), np.int32)
        index[ranked.astype(np.uint32)] = np.cumsum(first, dtype=np.int32) - 1
        hosts = np.zeros((np.count_nonzero(first), 2), np.uint64)
        hosts[:, 1] = ranked[first] >> np.uint64(32) | np.uint64(IPV4_MAPPED)
        return hosts, index
    order = np.argsort(low)
    if high.any():
        order = order[np.argsort(high[order], kind="stable")]
    ordered = addresses.take(order, axis=0)
    first = np.ones(len(order), bool)
    first[1:] = (ordered[1:, 0] != ordered[:-1, 0]) | (ordered[1:, 1] != ordered[:-1, 1])
    index = np.empty(len(order), np.int32)
    index[order] = np.cumsum(first, dtype=np.int32) - 1
    return ordered.compress(first, axis=0), index


def as_hosts(addresses: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """An event's address column as rows of two halves. What stands in the row of a null means nothing."""
    if addresses.null_count == len(addresses):
        return np.zeros((len(addresses), 2), np.uint64)
    array = whole(addresses)
    return np.frombuffer(array.buffers()[1], ">u8", 2 * len(array), 16 * array.offset).astype(np.uint64).reshape(-1, 2)


def as_addresses(hosts: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(ADDRESS, len(hosts), [None, pa.py_buffer(hosts.astype(">u8").tobytes())])


def parse_addresses(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Text as an event's address column, with null for what is no address."""
    texts, index = distinct(cells)
    packed, faulty = pack_addresses(texts[:-1])
    valid = np.ones(len(texts), bool)
    valid[[*faulty, -1]] = False
    addresses = pa.Array.from_buffers(ADDRESS, len(texts) - 1, [None, pa.py_buffer(packed)])
    return addresses.take(from_numpy(index, valid[index]))


def pack_addresses(texts: list[str]) -> tuple[bytes, list[int]]:
    """Sixteen bytes for each text, in network order, and the places of those that are no address."""
    for family, prefix in ((socket.AF_INET, _IPV4_PREFIX), (socket.AF_INET6, b"")):
        with suppress(OSError, ValueError):  # all of one family, as in a spoofed flood: no Python runs for each address
            return prefix.join([b"", *map(partial(socket.inet_pton, family), texts)]), []
    packed, faulty = [], []
    for text in texts:
        try:
            if ":" in text:
                packed.append(socket.inet_pton(socket.AF_INET6, text.strip(" \t[]").partition("%")[0]))
            else:
                packed.append(_IPV4_PREFIX + socket.inet_pton(socket.AF_INET, text.strip()))
        except (OSError, ValueError):
            faulty.append(len(packed))
            packed.append(bytes(16))
    return b"".join(packed), faulty


def host_texts(hosts: np.ndarray) -> pa.Array:
    """The text of every host. A spoofed flood has a million of them, so IPv4 stays out of Python."""
    import pyarrow.compute as pc

    packed = hosts.astype(">u8").view(np.uint8).reshape(-1, 16)
    four = is_ipv4(hosts)
    octet_texts = from_texts([str(octet) for octet in range(256)])
    octets = [octet_texts.take(from_numpy(packed[four, place])) for place in range(12, 16)]
    texts = pc.binary_join_element_wise(*octets, scalar("."))
    if four.all():
        return texts
    sixes = from_texts([socket.inet_ntop(socket.AF_INET6, host.tobytes()) for host in packed[~four]])
    places = np.where(four, np.cumsum(four), len(texts) + np.cumsum(~four)) - 1
    return pa.concat_arrays([texts, sixes]).take(from_numpy(places))


def address_texts(addresses: pa.Array | pa.ChunkedArray) -> pa.Array:
    """An event's address column as text."""
    encoded = whole(addresses).dictionary_encode()
    return host_texts(as_hosts(encoded.dictionary)).take(encoded.indices)
