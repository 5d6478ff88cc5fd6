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
MAX_SENDERS = 1 << 18  # a flood may forge its Ethernet addresses too

_SENDER = np.dtype([("time_ns", np.int64), ("mac", np.int64), ("row", np.int32), ("ttl", np.int32)])


class Senders:
    def __init__(self) -> None:
        self._hosts, self._macs, self._counts = Numbering(), Numbering(), np.zeros(0, np.int32)
        self._senders: list[np.ndarray] = []
        self._addresses: list[np.ndarray] = []
        self.forget_conversations()

    def forget_conversations(self) -> None:
        self._seen = np.zeros((0, 2), bool)  # by conversation and end. Only an end's first packet is looked at

    def add(self, batch: PacketBatch, conversations: int) -> None:
        grow(self._seen, conversations)
        new, state = np.empty(len(batch.packets), _SENDER), (batch.conversations, batch.senders, self._seen)
        new = new[: _find_new(batch.data, batch.frames, batch.packets, *state, new)]
        new = new.compress(self._hosts.find(batch.addresses[new["row"], 0]) < 0)
        if not len(new) or len(self._hosts) >= MAX_SENDERS:
            return
        macs = self._macs.add(np.column_stack([new["mac"]] * 2).view(np.uint64))
        grow(self._counts, len(self._macs))
        if not (has_room := self._counts[macs] < HOSTS_A_MAC).any():
            return
        new, macs = new.compress(has_room), macs[has_room]
        hosts, is_listed = Numbering().add(batch.addresses[new["row"], 0]), np.zeros(len(new), bool)
        kept = new[: min(_keep_few(new, macs, hosts, is_listed, self._counts), MAX_SENDERS - len(self._hosts))].copy()
        self._senders.append(kept)
        self._addresses.append(batch.addresses[kept["row"], 0])
        self._hosts.add(self._addresses[-1])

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
    data: np.ndarray,
    frames: np.ndarray,
    packets: np.ndarray,
    conversations: np.ndarray,
    ends: np.ndarray,
    seen: np.ndarray,
    new: np.ndarray,
) -> int:
    count = 0
    for row in range(packets.size):
        packet = packets[row]
        if not seen[conversations[row], ends[row]] and (packet.depth == 1) & (packet.mac_start != NO_MAC):
            sender, count = new[count], count + 1
            sender.mac = u16(data, packet.mac_start) << 32 | u32(data, packet.mac_start + 2)
            sender.time_ns, sender.row, sender.ttl = frames[packet.frame].time_ns, row, packet.ttl
            seen[conversations[row], ends[row]] = True
    return count


@lean_kernel
def _keep_few(
    senders: np.ndarray, macs: np.ndarray, hosts: np.ndarray, is_listed: np.ndarray, counts: np.ndarray
) -> int:
    kept = 0
    for row in range(macs.size):
        if counts[macs[row]] < HOSTS_A_MAC and not is_listed[hosts[row]]:
            senders[kept], kept, is_listed[hosts[row]] = senders[row], kept + 1, True
            counts[macs[row]] += 1
    return kept
