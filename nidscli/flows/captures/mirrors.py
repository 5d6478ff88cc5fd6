"""The copies that a mirror port makes of a packet that passes two mirrored ports.

Identical packets in quick succession form a burst. One whose TTL a router has lowered is a copy. Otherwise a burst
proves nothing, since duplicate ACKs and floods look the same. But a mirror repeats all that passes it, so a burst is
thinned only where packets around it that have no reason to repeat come in bursts too.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.fingerprints import identification, same_hosts
from nidscli.flows.captures.repeats import HELD_BYTES, Repeats
from nidscli.flows.table import ACK, RST, TCP

# How far a copy may follow. With neither a changed TTL nor a counting IP identification it must be sooner than a
# retransmission can be.
WINDOW_NS, SHORT_WINDOW_NS, REACH = 50_000_000, 5_000_000, 1 << 11
MAX_HOPS = 3
MAX_COPIES, MAX_UNNUMBERED_COPIES = 8, 4  # a longer burst is a flood
NEIGHBOURS = 256  # bursts on either side
# The neighbours show a mirror if a quarter of them and at least FEW are repeated, or MANY whatever their share.
FEW, MANY = 3, 16

_LOOKAHEAD_PACKETS = 1 << 14  # amid a flood, the next neighbours may be far away
_BURSTS_KEPT = 1 << 18
_BLOCK = 64  # bursts that share their neighbours
_LONGEST_BARE_ACK = 60
_LOWEST_USUAL_TTL = 32  # a traceroute counts up from 1
_ROUTED = -1  # a rank

_BURST = np.dtype(
    [
        ("fingerprint", np.int64),
        ("packets", np.int32),
        ("routed", np.int32),  # copies with another TTL, which `packets` leaves out
        ("previous", np.int16),  # how many bursts back the same sender's last to this host is; 0 if none is near
        ("ttl", np.uint8),
        ("copies", np.uint8),  # how often the mirror shows each packet; 0 until it is judged
        ("unique", np.bool_),  # its sender has no reason to repeat it
        ("numbered", np.bool_),  # its sender counts in the IP identification
        ("ttl_varies", np.bool_),
    ],
    align=True,
)
_MEMBER = np.dtype([("burst", np.int64), ("time_ns", np.int64)])


class _Held(NamedTuple):
    batch: PacketBatch
    ranks: np.ndarray  # each packet's place in its burst
    bursts: np.ndarray
    due_at_burst: int
    due_at_packet: int


class Mirrors:
    def __init__(self) -> None:
        self._repeats = Repeats(REACH, WINDOW_NS, SHORT_WINDOW_NS)
        self._members, self._bursts, self._count = np.zeros(REACH, _MEMBER), np.zeros(_BURSTS_KEPT, _BURST), 0
        self._held: deque[_Held] = deque()

    def add(self, batch: PacketBatch) -> None:
        first, distances = self._repeats.position, self._repeats.find(batch)
        ranks, bursts = np.zeros(len(distances), np.int32), np.empty(len(distances), np.int64)
        state = first, self._members, self._bursts, self._count
        self._count = _gather(batch.frames, batch.packets, batch.addresses, distances, *state, ranks, bursts)
        due_at_burst = self._count + NEIGHBOURS + _BLOCK if ranks.max(initial=0) else 0
        self._held.append(_Held(batch, ranks, bursts, due_at_burst, self._repeats.position + _LOOKAHEAD_PACKETS))

    def release(self, everything: bool = False) -> Iterator[tuple[PacketBatch, np.ndarray]]:
        """The batches whose neighbours have been seen, in order, each with which of its packets are copies."""
        while self._held and (everything or self._is_due(self._held[0])):
            batch, ranks, bursts, due_at_burst, _ = self._held.popleft()
            is_copy = ranks == _ROUTED
            if due_at_burst:
                _judge(ranks, bursts, self._bursts, self._count, is_copy)
            yield batch, is_copy

    def _is_due(self, held: _Held) -> bool:
        waited = self._count >= held.due_at_burst or self._repeats.position >= held.due_at_packet
        return waited or sum(len(held.batch.data) for held in self._held) > HELD_BYTES


@subroutine
def _is_multicast(high: int, low: int) -> bool:
    """Or broadcast, as far as an address alone can tell."""
    is_ipv4 = (high == 0) & (low >> 32 == IPV4_MAPPED >> 32)
    return (low >> 29 & 7 == 7) | (low & 0xFF == 0xFF) if is_ipv4 else high >> 56 & 0xFF == 0xFF


@subroutine
def _look_back(bursts: np.ndarray, number: int) -> None:
    """Compare a burst with the sender's previous one to the same host."""
    burst = bursts[number & bursts.size - 1]
    for distance in range(1, min(number, NEIGHBOURS) + 1):
        previous = bursts[number - distance & bursts.size - 1].fingerprint
        if same_hosts(previous, burst.fingerprint):
            burst.previous = distance
            burst.numbered = 0 != identification(burst.fingerprint) != identification(previous)
            burst.unique = (burst.unique | burst.numbered) & (previous != burst.fingerprint)
            return


@subroutine
def _is_routed(burst: np.recarray, ttl: int) -> bool:
    hops = int64(burst.ttl) - ttl
    overtook = (hops == -1) & (ttl > _LOWEST_USUAL_TTL)
    return ((0 < hops <= MAX_HOPS) | overtook) & (not burst.ttl_varies) & (burst.routed < MAX_HOPS * burst.packets)


@lean_kernel
def _gather(
    frames: np.ndarray,
    packets: np.ndarray,
    addresses: np.ndarray,
    distances: np.ndarray,
    first: int,
    members: np.ndarray,
    bursts: np.ndarray,
    count: int,
    ranks: np.ndarray,
    numbers: np.ndarray,
) -> int:
    """Put each packet in a burst."""
    for row in range(packets.size):
        packet, number = packets[row], count
        time_ns = frames[packet.frame].time_ns
        twin = members[first + row - distances[row] & members.size - 1]
        if distances[row] and count - twin.burst < bursts.size // 4:
            burst = bursts[twin.burst & bursts.size - 1]
            if _is_routed(burst, int64(packet.ttl)):
                number, ranks[row], burst.routed = twin.burst, _ROUTED, burst.routed + 1
            else:
                if burst.packets == 1:
                    burst.unique &= not _is_multicast(int64(addresses[row, 1, 0]), int64(addresses[row, 1, 1]))
                    _look_back(bursts, twin.burst)
                if burst.numbered | (abs(time_ns - twin.time_ns) <= SHORT_WINDOW_NS):
                    number, ranks[row], burst.packets = twin.burst, burst.packets, burst.packets + 1
                    burst.ttl_varies |= packet.ttl != burst.ttl
        if number == count:
            burst, count = bursts[number & bursts.size - 1], count + 1
            burst.fingerprint, burst.packets, burst.routed, burst.ttl = packet.fingerprint, 1, 0, packet.ttl
            burst.previous, burst.copies, burst.numbered, burst.ttl_varies = 0, 0, False, False
            is_ack = (packet.tcp_flags == ACK) & (packet.wire_end - packet.transport_start <= _LONGEST_BARE_ACK)
            # What the snap length cut off may differ, and only TCP's header would show it.
            comparable = (packet.protocol == TCP) | (packet.end == packet.wire_end)
            burst.unique = comparable & (not is_ack) & (packet.tcp_flags & RST == 0) & (distances[row] == 0)
        member = members[first + row & members.size - 1]
        member.burst, member.time_ns, numbers[row] = number, time_ns, number
    return count


@subroutine
def _shows_mirror(burst: np.recarray) -> bool:
    return burst.unique & (1 < burst.packets <= (MAX_COPIES if burst.numbered else MAX_UNNUMBERED_COPIES))


@subroutine
def _survey(bursts: np.ndarray, block: int, count: int) -> tuple[int, int, int]:
    """Around a block: the bursts that have no reason to repeat, those that do all the same, and their usual size."""
    unique, repeated, packets = int64(0), int64(0), int64(0)
    for number in range(max(block * _BLOCK - NEIGHBOURS, 0), min((block + 1) * _BLOCK + NEIGHBOURS, count)):
        burst = bursts[number & bursts.size - 1]
        shows = _shows_mirror(burst)
        unique, repeated, packets = unique + burst.unique, repeated + shows, packets + shows * burst.packets
    return unique, repeated, (packets + repeated // 2) // max(repeated, 1)


@subroutine
def _copies(burst: np.recarray, previous_size: int, unique: int, repeated: int, usual: int) -> int:
    """How often the mirror shows each packet of a burst."""
    mirrored = (repeated >= MANY) | (repeated >= FEW) & (4 * repeated >= unique)
    if _shows_mirror(burst) & burst.numbered:
        return burst.packets if mirrored | (previous_size > 1) else 1
    if not mirrored:
        return 1
    if _shows_mirror(burst):
        return burst.packets if burst.packets % usual else usual
    # It may be a true repeat, between hosts that the mirror shows only once.
    if previous_size:
        return usual if previous_size > 1 else 1
    return usual if (burst.packets <= MAX_UNNUMBERED_COPIES) | (4 * repeated > 3 * unique) else 1


@lean_kernel
def _judge(ranks: np.ndarray, numbers: np.ndarray, bursts: np.ndarray, count: int, is_copy: np.ndarray) -> None:
    block, unique, repeated, usual = int64(-1), int64(0), int64(0), int64(0)
    for row in range(ranks.size):
        if ranks[row] > 0:
            number = numbers[row]
            burst = bursts[number & bursts.size - 1]
            if not burst.copies:
                if number // _BLOCK != block:
                    block = number // _BLOCK
                    unique, repeated, usual = _survey(bursts, block, count)
                previous_size = bursts[number - burst.previous & bursts.size - 1].packets if burst.previous else 0
                burst.copies = _copies(burst, int64(previous_size), unique, repeated, usual)
            is_copy[row] = ranks[row] % burst.copies != 0
