"""ARP and IPv6 neighbour discovery, which belong to no connection, picked out of the packets."""

import numpy as np

from nidscli.compiled import int64, lean_kernel
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.lots import Lots
from nidscli.flows.table import ICMPV6
from nidscli.protocols.address.neighbours import CLAIM, claim_events, is_discovery, read_arp, read_discovery, read_mac
from nidscli.protocols.columns import joined
from nidscli.tasks.spill import Spill

LOT_CLAIMS = 1 << 17


class Neighbours:
    def __init__(self, lots: Lots, spill: Spill) -> None:
        self._lots, self._spill, self._count = lots, spill, 0
        self._claims: list[np.ndarray] = []

    def add(self, batch: PacketBatch) -> None:
        if most := len(batch.arp) + np.count_nonzero(batch.packets["protocol"] == ICMPV6):
            claims = np.zeros(most, CLAIM)
            if count := _read_claims(batch.data, batch.frames, batch.arp, batch.packets, batch.addresses, claims):
                self._claims.append(joined([claims[:count]]))
                self._count += count
        if self._count >= LOT_CLAIMS:
            self.flush()

    def flush(self) -> None:
        if self._claims:
            self._lots.add_events({"address": claim_events(joined(self._claims))}, self._spill)
        self._claims, self._count = [], 0


@lean_kernel
def _read_claims(
    data: np.ndarray,
    frames: np.ndarray,
    arp: np.ndarray,
    packets: np.ndarray,
    addresses: np.ndarray,
    claims: np.ndarray,
) -> int:
    count = int64(0)
    for row in range(arp.size):
        message, claim = arp[row], claims[count]
        claim.time_ns, claim.sender_mac = frames[message.frame].time_ns, read_mac(data, int64(message.mac_start))
        count += read_arp(data[message.start : message.end], claim)
    for row in range(packets.size):
        packet = packets[row]
        if packet.protocol == ICMPV6 and is_discovery(packet.icmp >> 8) and packet.end > packet.transport_start:
            claim = claims[count]
            claim.time_ns, claim.sender_mac = frames[packet.frame].time_ns, read_mac(data, int64(packet.mac_start))
            read_discovery(data[packet.transport_start : packet.end], addresses[row], claim)
            count += 1
    return count
