"""Packets reduced to what the meter needs of them, with a number for each conversation."""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.captures.decode import PACKET, Batch
from nidscli.flows.captures.keys import KEY_FIELDS, flow_keys, key_columns
from nidscli.flows.captures.numbering import Numbering

ARRIVAL = np.dtype(
    [
        ("time_ns", np.int64),
        ("sequence", np.int64),
        ("key", np.int32),
        ("size", np.int32),
        ("input", np.int32),
        ("icmp", np.uint16),
        ("tcp_flags", np.uint8),
        ("sender", np.uint8),  # which end of the key, plus 2 if `icmp` is known
    ]
)


class Conversations:
    def __init__(self) -> None:
        self.hosts, self.keys = Numbering(), Numbering()

    def arrivals(self, batch: Batch) -> np.ndarray:
        keys, senders = flow_keys(self.hosts.add(batch.addresses.reshape(-1, 2)), batch.packets)
        arrivals = np.empty(len(keys), ARRIVAL)
        _arrive(batch.frames, batch.packets, self.keys.add(keys), senders, arrivals)
        return arrivals

    def adopt(self, hosts: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each key that was numbered elsewhere, its number here, and 1 if its ends are the other way round."""
        columns, packets = key_columns(keys, np.zeros(len(keys), bool)), np.zeros(len(keys), PACKET)
        for name in KEY_FIELDS:
            packets[name] = columns[name]
        ends = self.hosts.add(hosts)[np.stack([columns["src_ip"], columns["dst_ip"]], axis=1)]
        keys, turned = flow_keys(ends.reshape(-1), packets)
        return self.keys.add(keys), turned


@lean_kernel
def _arrive(
    frames: np.ndarray, packets: np.ndarray, keys: np.ndarray, senders: np.ndarray, arrivals: np.ndarray
) -> None:
    for row in range(packets.size):
        packet, arrival = packets[row], arrivals[row]
        frame = frames[packet.frame]
        arrival.time_ns, arrival.sequence, arrival.input = frame.time_ns, frame.sequence, frame.input
        arrival.key, arrival.size, arrival.icmp, arrival.tcp_flags = (
            keys[row],
            packet.size,
            packet.icmp,
            packet.tcp_flags,
        )
        arrival.sender = senders[row] + 2 * (packet.icmp >= 0)
