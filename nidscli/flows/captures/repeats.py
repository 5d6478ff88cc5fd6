"""Finds each packet's latest twin: an earlier one with the same hosts, IP identification and IP payload."""

from collections import deque

import numpy as np

from nidscli.compiled import int64, lean_kernel
from nidscli.flows.captures.decode import PacketBatch

HELD_BYTES = 1 << 27  # of earlier batches, which only very large or mostly skipped frames reach
_BUCKETS_A_PACKET = 8
_LONGEST_SEARCH = 16

_SEEN = np.dtype(
    [
        ("fingerprint", np.int64),
        ("time_ns", np.int64),
        ("chain", np.uint32),  # the position of the bucket's previous packet
        ("vlan_id", np.uint16),
        ("ttl", np.uint16),
    ]
)


class Repeats:
    """Hash chains over a ring of the last `reach` packets, which must be a power of two, as in LZ77."""

    def __init__(self, reach: int, window_ns: int, retagged_window_ns: int) -> None:
        """The second window is for a twin that has a VLAN tag where the packet has none, or the other way round."""
        self._windows_ns, self._seen = (window_ns, retagged_window_ns), np.zeros(reach, _SEEN)
        self._buckets = np.zeros(_BUCKETS_A_PACKET * reach, np.uint32)
        self._recent: deque[tuple[int, PacketBatch]] = deque()  # each with the position of its first packet
        self.position = reach  # so that an empty bucket is out of reach

    def find(self, batch: PacketBatch) -> np.ndarray:
        """For each packet, how many packets back its twin is; 0 if it has none."""
        distances, first = np.zeros(len(batch.packets), np.int32), self.position
        if not len(distances):
            return distances
        self._recent.append((first, batch))
        if _find(batch.frames, batch.packets, first, *self._windows_ns, self._seen, self._buckets, distances):
            rows = np.flatnonzero(distances)
            twins, same = first + rows - distances[rows], np.zeros(len(rows), bool)
            for start, other in self._recent:
                _compare(*_content(batch), rows, *_content(other), twins - start, same)
            distances[rows[~same]] = 0
        self.position += len(distances)
        while len(self._recent) > 1 and (
            self._recent[1][0] <= self.position - len(self._seen)
            or sum(len(other.data) for _, other in self._recent) > HELD_BYTES
        ):
            self._recent.popleft()
        return distances


def _content(batch: PacketBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return batch.data, batch.packets, batch.addresses.reshape(-1, 4)


@lean_kernel
def _find(
    frames: np.ndarray,
    packets: np.ndarray,
    first: int,
    window_ns: int,
    retagged_window_ns: int,
    seen: np.ndarray,
    buckets: np.ndarray,
    distances: np.ndarray,
) -> int:
    found = 0
    for row in range(packets.size):
        packet, position = packets[row], first + row
        frame, bucket = frames[packet.frame], packet.fingerprint & buckets.size - 1
        if frame.subframe:  # a frame is dropped whole or not at all
            continue
        distance, tried = position - int64(buckets[bucket]) & 0xFFFFFFFF, 0
        while 0 < distance < seen.size and tried < _LONGEST_SEARCH:
            other = seen[position - distance & seen.size - 1]
            if other.fingerprint == packet.fingerprint:
                gap_ns = abs(frame.time_ns - other.time_ns)
                # Only a router takes a packet from one VLAN to another. Otherwise two networks use the same addresses.
                same_network = (other.vlan_id == packet.vlan_id) | (other.ttl != packet.ttl)
                retagged = (other.vlan_id == 0) | (packet.vlan_id == 0)
                if same_network & (gap_ns <= window_ns) | retagged & (gap_ns <= retagged_window_ns):
                    distances[row], found = distance, found + 1
                    break
            distance, tried = position - int64(other.chain) & 0xFFFFFFFF, tried + 1
        slot = seen[position & seen.size - 1]
        slot.fingerprint, slot.time_ns, slot.chain = packet.fingerprint, frame.time_ns, buckets[bucket]
        slot.vlan_id, slot.ttl, buckets[bucket] = packet.vlan_id, packet.ttl, position
    return found


@lean_kernel
def _compare(
    data: np.ndarray,
    packets: np.ndarray,
    addresses: np.ndarray,
    rows: np.ndarray,
    other_data: np.ndarray,
    other_packets: np.ndarray,
    other_addresses: np.ndarray,
    other_rows: np.ndarray,
    same: np.ndarray,
) -> None:
    """A fingerprint covers only the headers. Compare all that both captured, for the twins that are in this batch."""
    for number in range(rows.size):
        row, other_row = rows[number], other_rows[number]
        if 0 <= other_row < other_packets.size:
            packet, other = packets[row], other_packets[other_row]
            mine, theirs = data[packet.transport_start : packet.end], other_data[other.transport_start : other.end]
            differences = np.uint8(packet.size != other.size)
            for place in range(min(mine.size, theirs.size)):
                differences = np.uint8(differences | mine[place] ^ theirs[place])
            same[number] = differences == 0
            for word in range(4):
                same[number] &= addresses[row, word] == other_addresses[other_row, word]
