"""The Ethernet address from which each host first sent, since many captures hold neither ARP nor DHCP."""

import numpy as np

from nidscli.arrow import from_numpy, from_texts
from nidscli.compiled import lean_kernel
from nidscli.flows.addresses import as_addresses
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.links import NO_MAC
from nidscli.flows.captures.meter import MILLISECOND_NS
from nidscli.flows.captures.numbering import Numbering, grow
from nidscli.octets import u16, u32
from nidscli.protocols.events import Events, event_table

HOSTS_A_MAC = 64  # a router, or the source of a spoofed flood, sends for any number

_SENDER = np.dtype([("time_ns", np.int64), ("mac", np.int64), ("row", np.int32), ("ttl", np.int32)])


class Senders:
    def __init__(self) -> None:
        self._seen = np.zeros(0, bool)  # by host
        self._macs, self._counts = Numbering(), np.zeros(0, np.int32)
        self._senders: list[np.ndarray] = []
        self._addresses: list[np.ndarray] = []

    def add(self, batch: PacketBatch, host_count: int) -> None:
        grow(self._seen, host_count)
        new = np.empty(len(batch.packets), _SENDER)
        if not (count := _find_new(batch.data, batch.frames, batch.packets, batch.hosts, self._seen, new)):
            return
        macs = self._macs.add(np.column_stack([new["mac"][:count]] * 2).view(np.uint64))
        grow(self._counts, len(self._macs))
        kept = new[: _keep_few(new, macs, self._counts)].copy()
        self._senders.append(kept)
        self._addresses.append(batch.addresses[kept["row"], 0])

    def finish(self) -> Events:
        if not self._senders:
            return {}
        senders = np.concatenate(self._senders)
        macs, places = np.unique(senders["mac"], return_inverse=True)
        columns = {
            "time_ms": from_numpy(senders["time_ns"] // MILLISECOND_NS),
            "src_ip": as_addresses(np.concatenate(self._addresses)),
            "mac": from_texts([mac.to_bytes(6).hex(":") for mac in macs.tolist()]).take(from_numpy(places)),
            "ttl": from_numpy(senders["ttl"]),
        }
        return {"sender": event_table("sender", columns)}


@lean_kernel
def _find_new(
    data: np.ndarray, frames: np.ndarray, packets: np.ndarray, hosts: np.ndarray, seen: np.ndarray, new: np.ndarray
) -> int:
    count = 0
    for row in range(packets.size):
        packet = packets[row]
        if not seen[hosts[row, 0]] and (packet.depth == 1) & (packet.mac_start != NO_MAC):
            sender, seen[hosts[row, 0]], count = new[count], True, count + 1
            sender.mac = u16(data, packet.mac_start) << 32 | u32(data, packet.mac_start + 2)
            sender.time_ns, sender.row, sender.ttl = frames[packet.frame].time_ns, row, packet.ttl
    return count


@lean_kernel
def _keep_few(senders: np.ndarray, macs: np.ndarray, counts: np.ndarray) -> int:
    kept = 0
    for row in range(macs.size):
        if counts[macs[row]] < HOSTS_A_MAC:
            senders[kept], kept = senders[row], kept + 1
            counts[macs[row]] += 1
    return kept
