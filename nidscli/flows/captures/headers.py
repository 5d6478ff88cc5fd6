"""What the meter needs of packets, which is none of their payload."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.host_keys import host_keys
from nidscli.flows.shuffle import buckets_of, conversation_hashes, places_within, rows_by_group
from nidscli.flows.table import ACK, ICMP, SYN

# A five-tuple is five words: the halves of its lower end's address and of its higher end's, then ports and protocol.
FIVE_TUPLE_WORDS = 5
# How much a packet's sender looks like the client, from a SYN-ACK up to a SYN.
ACCEPTS, SERVER_LIKE, CLIENT_LIKE, OPENS = range(4)
HAS_ICMP, ROLE_SHIFT = 2, 2
_CACHED_ROWS = 1 << 13  # so many stay in the processor's cache through all steps of a hash
_ECHO_REQUEST, _ECHO_REQUEST_V6 = 8, 128

ARRIVAL = np.dtype(
    [
        ("time_ns", np.int64),
        ("sequence", np.uint32),  # the lower half of its frame's, which settles ties
        ("key", np.int32),  # its five-tuple
        ("size", np.int32),
        ("input", np.int32),
        ("icmp", np.uint16),
        ("vlan_id", np.uint16),
        ("tcp_flags", np.uint8),
        ("sender", np.uint8),  # which end of the five-tuple | HAS_ICMP | its role << ROLE_SHIFT
    ],
    align=True,
)


@dataclass(frozen=True)
class Headers:
    five_tuples: np.ndarray
    arrivals: np.ndarray  # in time order; `key` is a row of `five_tuples`

    @classmethod
    def of(cls, five_tuples: np.ndarray, arrivals: np.ndarray) -> "Headers":
        """With only the five-tuples that these ARRIVALs have. It takes them over."""
        arrivals, rows = _sorted(arrivals), np.full(len(five_tuples), -1, np.int32)
        used = np.empty(min(len(rows), len(arrivals)), np.int32)
        return cls(five_tuples.take(used[: _renumber(arrivals, rows, used)], axis=0), arrivals)

    def buckets(self) -> np.ndarray:
        blocks = np.split(self.five_tuples, range(_CACHED_ROWS, len(self.five_tuples), _CACHED_ROWS))
        return np.concatenate(list(map(_buckets, blocks)))

    def divided(self, groups: np.ndarray, count: int) -> Iterator["Headers"]:
        members = rows_by_group(groups, count)
        places = places_within(members, len(groups))
        for rows, chosen in zip(members, rows_by_group(groups.take(self.arrivals["key"]), count), strict=True):
            arrivals = self.arrivals.take(chosen)
            arrivals["key"] = places.take(arrivals["key"])
            yield Headers(self.five_tuples.take(rows, axis=0), arrivals)


def _buckets(five_tuples: np.ndarray) -> np.ndarray:
    *ports, protocol = ports_and_protocol(five_tuples)
    hosts = host_keys(five_tuples[:, :2]), host_keys(five_tuples[:, 2:4])
    return buckets_of(conversation_hashes(hosts, (ports[0], ports[1]), protocol))


def ports_and_protocol(five_tuples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    word = five_tuples[:, 4].view(np.int64)
    return word >> 32, word >> 16 & 0xFFFF, word & 0xFFFF


def five_tuples_of(batch: PacketBatch, arrivals: np.ndarray) -> np.ndarray:
    """Of each packet. It also fills their `arrivals`, but for the key."""
    five_tuples = np.empty((len(arrivals), FIVE_TUPLE_WORDS), np.uint64)
    _arrive(batch.frames, batch.packets, batch.addresses, five_tuples, arrivals)
    return five_tuples


def in_time_order(parts: list[np.ndarray]) -> np.ndarray:
    """A copy of these ARRIVALs."""
    return _sorted(np.concatenate([part.view(np.uint8) for part in parts]).view(ARRIVAL))


def _sorted(arrivals: np.ndarray) -> np.ndarray:
    if not _insertion_sort(arrivals, np.empty(1, ARRIVAL)):
        order = np.argsort(arrivals["sequence"], kind="stable")  # unlike lexsort, quick on what is nearly sorted
        return arrivals.take(order[np.argsort(arrivals["time_ns"][order], kind="stable")])
    return arrivals


@subroutine
def _role(packet: np.recarray) -> int:
    if packet.tcp_flags & SYN:
        return ACCEPTS if packet.tcp_flags & ACK else OPENS
    asks = packet.icmp >> 8 == (_ECHO_REQUEST if packet.protocol == ICMP else _ECHO_REQUEST_V6)
    return SERVER_LIKE + (asks | (packet.src_port > packet.dst_port))


@lean_kernel
def _arrive(
    frames: np.ndarray, packets: np.ndarray, addresses: np.ndarray, five_tuples: np.ndarray, arrivals: np.ndarray
) -> None:
    for row in range(packets.size):
        packet, arrival = packets[row], arrivals[row]
        frame, is_higher = frames[packet.frame], packet.src_port > packet.dst_port
        for half in (1, 0):
            source, destination = addresses[row, 0, half], addresses[row, 1, half]
            is_higher = (source > destination) | (source == destination) & is_higher
        sender = int64(is_higher)
        for half in range(2):
            five_tuples[row, half] = addresses[row, sender, half]
            five_tuples[row, 2 + half] = addresses[row, 1 - sender, half]
        ports = int64(packet.src_port) << 32 - 16 * sender | int64(packet.dst_port) << 16 + 16 * sender
        five_tuples[row, 4] = ports | int64(packet.protocol)
        arrival.time_ns, arrival.sequence, arrival.input = frame.time_ns, frame.sequence, frame.input
        arrival.size, arrival.icmp, arrival.vlan_id = packet.size, packet.icmp, packet.vlan_id
        arrival.tcp_flags = packet.tcp_flags
        arrival.sender = sender | HAS_ICMP * (packet.icmp >= 0) | _role(packet) << ROLE_SHIFT


@lean_kernel
def _renumber(arrivals: np.ndarray, rows: np.ndarray, used: np.ndarray) -> int:
    count = 0
    for number in range(arrivals.size):
        key = arrivals[number].key
        if rows[key] < 0:
            rows[key], used[count], count = count, key, count + 1
        arrivals[number].key = rows[key]
    return count


@subroutine
def _precedes(time_ns: int, sequence: int, other: np.recarray) -> bool:
    return (time_ns < other.time_ns) | (time_ns == other.time_ns) & (sequence < other.sequence)


@lean_kernel
def _insertion_sort(arrivals: np.ndarray, spare: np.ndarray) -> bool:
    """Most captures are in order but for a few packets. It gives up, with False, on one that is not."""
    moves = 0
    for row in range(1, arrivals.size):
        time_ns, sequence, place = arrivals[row].time_ns, int64(arrivals[row].sequence), row
        if _precedes(time_ns, sequence, arrivals[row - 1]):
            spare[0] = arrivals[row]
            while place and _precedes(time_ns, sequence, arrivals[place - 1]):
                arrivals[place], place = arrivals[place - 1], place - 1
            arrivals[place], moves = spare[0], moves + row - place
            if moves > 4 * arrivals.size:
                return False
    return True
