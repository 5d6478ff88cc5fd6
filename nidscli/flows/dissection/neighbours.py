"""What ties addresses to MACs outside any connection: ARP, neighbour discovery, and each private host's first frame."""

import numpy as np
import pyarrow as pa

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.captures.decode import Batch
from nidscli.flows.table import ICMPV6
from nidscli.protocols.address.neighbours import (
    CLAIM,
    claim_events,
    is_discovery,
    read_arp,
    read_discovery,
    read_mac,
    read_source,
)
from nidscli.protocols.columns import joined

MAX_SOURCES = 1 << 16
_PRIVATE_ADDRESSES = (1 << 24) + (1 << 20) + (1 << 16)


class Neighbours:
    def __init__(self) -> None:
        self._claims: list[np.ndarray] = []
        self._seen, self._sources = np.zeros(_PRIVATE_ADDRESSES // 8, np.uint8), 0

    def add(self, batch: Batch) -> None:
        claims = np.empty(len(batch.arp) + len(batch.packets), CLAIM)
        count, self._sources = _read_claims(
            batch.data, batch.frames, batch.arp, batch.packets, batch.addresses, self._seen, self._sources, claims
        )
        if count:
            self._claims.append(joined([claims[:count]]))

    def tables(self) -> list[pa.Table]:
        return [claim_events(joined(self._claims))] if self._claims else []


@subroutine
def _private_number(high: int, low: int) -> int:
    """A number for each address of RFC 1918, and -1 for any other."""
    if high != 0:
        return -1
    if low >> 24 == 0xFFFF0A:
        return low & 0xFFFFFF
    if low >> 20 == 0xFFFFAC1:
        return (1 << 24) + (low & 0xFFFFF)
    return (1 << 24) + (1 << 20) + (low & 0xFFFF) if low >> 16 == 0xFFFFC0A8 else -1


@subroutine
def _begin(claim: np.record, time_ns: int, data: np.ndarray, mac_start: int) -> None:
    claim.time_ns, claim.sender_mac, claim.action = time_ns, read_mac(data, mac_start), 0
    claim.addresses[0, 0], claim.addresses[1, 0], claim.addresses[2, 0] = 0, 0, 0


@lean_kernel
def _read_claims(
    data: np.ndarray,
    frames: np.ndarray,
    arp: np.ndarray,
    packets: np.ndarray,
    addresses: np.ndarray,
    seen: np.ndarray,
    sources: int,
    claims: np.ndarray,
) -> tuple[int, int]:
    count = int64(0)
    for row in range(arp.size):
        message = arp[row]
        _begin(claims[count], frames[message.frame].time_ns, data, int64(message.mac_start))
        count += read_arp(data[message.start : message.end], claims[count])
    for row in range(packets.size):
        packet = packets[row]
        number = _private_number(int64(addresses[row, 0, 0]), int64(addresses[row, 0, 1]))
        if number >= 0 and not seen[number >> 3] >> (number & 7) & 1 and sources < MAX_SOURCES:
            _begin(claims[count], frames[packet.frame].time_ns, data, int64(packet.mac_start))
            if claims[count].sender_mac:
                read_source(int64(addresses[row, 0, 1]), claims[count])
                seen[number >> 3] |= 1 << (number & 7)
                count, sources = count + 1, sources + 1
        elif packet.protocol == ICMPV6 and is_discovery(packet.icmp >> 8) and packet.end > packet.transport_start:
            _begin(claims[count], frames[packet.frame].time_ns, data, int64(packet.mac_start))
            read_discovery(data[packet.transport_start : packet.end], addresses[row], claims[count])
            count += 1
    return count, sources
