"""The compiled flow meter: IP packets to the flow table, by nfstream's definition of a flow.

Each packet is judged against its own conversation alone. So any partition of the conversations can be metered by
itself, and one wrong time cannot end other flows.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.flows.addresses import unique_hosts
from nidscli.flows.captures.conversations import Conversations
from nidscli.flows.captures.headers import (
    ACCEPTS,
    ARRIVAL,
    HAS_ICMP,
    OPENS,
    ROLE_SHIFT,
    Headers,
    in_time_order,
    ports_and_protocol,
)
from nidscli.flows.captures.numbering import grow
from nidscli.flows.shuffle import Partition, Shuffled, discard
from nidscli.flows.table import (
    ACTIVE_TIMEOUT_MS,
    COLUMNS,
    DIRECTIONS,
    FIRST_SEEN,
    IDLE_TIMEOUT_MS,
    LAST_SEEN,
    PACKET_STATISTICS,
    PSH,
    FlowTable,
)

REORDER_PACKETS = 1 << 22  # so many of a partition wait for an earlier one
MILLISECOND_NS = 1_000_000
_EARLIER_FLOWS = 4  # how many of a conversation's flows a very late packet is tried against
_CLOCK_SKEW_MS = 1000  # between two taps, so that a SYN may seem to follow its answer
_BLOCK_FLOWS = 1 << 14
_BLOCK_PACKETS = 1 << 14

_FLOW = np.dtype(
    [
        ("first_ns", np.int64),
        ("last_ms", np.int64),
        ("key", np.int32),
        ("earlier", np.int32),  # the row of the key's previous flow, plus one
        ("input", np.int32),
        ("icmp", np.uint16),
        ("sender", np.uint16),  # as in ARRIVAL, of the packet that shows the source
    ]
)
# Sums of integers are exact, so the statistics do not depend on the order of additions.
_DIRECTION = np.dtype(
    [(name, np.int64) for name in ("packets", "bytes", "size_squares", "last_ms", "gap_squares")]
    + [(name, np.int32) for name in ("gaps", "max_gap", "min_size", "max_size", "pushes", "tcp_flags")]
)


class HeaderLot(NamedTuple):
    earliest_ns: int
    headers: Shuffled[Headers]


class Metered(NamedTuple):
    table: FlowTable
    inputs: np.ndarray  # the capture in which each flow began
    too_late: int  # packets that were metered after a later one of their flow


class _Ends(NamedTuple):
    five_tuples: np.ndarray  # by conversation
    vlans: np.ndarray
    protocols: np.ndarray  # by five-tuple
    hosts: np.ndarray  # two for each five-tuple
    ports: np.ndarray


def meter_headers(lots: Sequence[HeaderLot], partition: Partition, last_use: bool = False) -> Metered:
    """With `last_use`, each lot is freed once it has been read."""
    flows = int(sum(lot.headers.rows for lot in lots)) // partition.of
    meter, lots = _Meter(flows), sorted(lots, key=lambda lot: lot.earliest_ns)
    for number, lot in enumerate(lots, 1):
        meter.add(lot.headers.read(partition), lots[number].earliest_ns if number < len(lots) else None)
        discard([lot.headers] if last_use else [])
    return meter.finish()


class _Meter:
    def __init__(self, flows: int) -> None:
        """Room for about so many `flows` costs nothing until it is used."""
        self._conversations, self._waiting = Conversations(), np.zeros(0, ARRIVAL)
        self._latest = np.zeros(0, np.int32)  # for each conversation, the row of its last flow plus one
        self._flows, self._directions = (
            np.zeros(room := flows + 2 * _BLOCK_PACKETS, _FLOW),
            np.zeros((room, 2), _DIRECTION),
        )
        self._count = self._too_late = 0

    def add(self, pieces: Iterable[Headers], next_ns: int | None) -> None:
        """The pieces of one lot, which share no conversation. No packet that follows is earlier than `next_ns`."""
        number = self._conversations.five_tuples.add
        streams: list[tuple[np.ndarray, Any]] = [(piece.arrivals, number(piece.five_tuples)) for piece in pieces]
        if len(self._waiting):  # it is merged with the start of each piece, as far as they overlap
            cuts = [bisect_right(arrivals["time_ns"], self._waiting["time_ns"][-1]) for arrivals, _ in streams]
            starts = [_renumbered(arrivals[:cut], keys) for (arrivals, keys), cut in zip(streams, cuts, strict=True)]
            rests = [(arrivals[cut:], keys) for (arrivals, keys), cut in zip(streams, cuts, strict=True)]
            streams = [(in_time_order([self._waiting, *starts]), None), *rests]
        later = []
        for arrivals, keys in streams:
            cut = len(arrivals) if next_ns is None else bisect_left(arrivals["time_ns"], next_ns)
            for start in range(0, cut, _BLOCK_PACKETS):
                self._meter(_renumbered(arrivals[start : min(start + _BLOCK_PACKETS, cut)], keys))
            later.append(_renumbered(arrivals[cut:], keys))
        overdue, self._waiting = np.split(waiting := in_time_order(later), [max(len(waiting) - REORDER_PACKETS, 0)])
        for start in range(0, len(overdue), _BLOCK_PACKETS):
            self._meter(overdue[start : start + _BLOCK_PACKETS])

    def _meter(self, arrivals: np.ndarray) -> None:
        keys = self._conversations.of(arrivals)
        grow(self._latest, len(self._conversations))
        grow(self._flows, self._count + len(arrivals))
        grow(self._directions, self._count + len(arrivals))
        self._count, late = _meter(arrivals, keys, self._latest, self._flows, self._directions, self._count)
        self._too_late += late

    def finish(self) -> Metered:
        hosts, ends = self._ends()
        names = _columns(self._flows[:0], self._directions[:0], ends).keys()
        columns = {name: np.empty(self._count, COLUMNS[name]) for name in COLUMNS if name in names}
        inputs = self._flows["input"][: self._count].copy()
        for start in reversed(range(0, self._count, _BLOCK_FLOWS)):
            rows = slice(start, min(start + _BLOCK_FLOWS, self._count))
            for name, values in _columns(self._flows[rows], self._directions[rows], ends).items():
                columns[name][rows] = values
            # The state is given back as the columns fill.
            self._flows.resize(start, refcheck=False)
            self._directions.resize((start, 2), refcheck=False)
        return Metered(FlowTable(columns=columns, hosts=hosts), inputs, self._too_late)

    def _ends(self) -> tuple[np.ndarray, _Ends]:
        keys, five_tuples = self._conversations.keys(), self._conversations.five_tuples.keys
        del self._conversations, self._latest
        hosts, numbers = unique_hosts(five_tuples[:, :4].reshape(-1, 2))
        *ports, protocols = ports_and_protocol(five_tuples)
        return hosts, _Ends(
            *keys, protocols.astype(np.uint8), numbers, np.stack(ports, axis=1).astype(np.uint16).ravel()
        )


def _renumbered(arrivals: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
    if keys is not None:
        arrivals = arrivals.view(np.uint8).copy().view(ARRIVAL)
        arrivals["key"] = keys.take(arrivals["key"])
    return arrivals


@subroutine
def _continues(flow: np.recarray, arrival: np.recarray) -> bool:
    """Whether a packet goes on with the connection of a flow that timed out, so that the client is still the same."""
    pause_ms = arrival.time_ns // MILLISECOND_NS - flow.last_ms
    same_connection = (pause_ms < IDLE_TIMEOUT_MS) | (flow.sender >> ROLE_SHIFT == OPENS)
    return (pause_ms >= 0) & same_connection & (arrival.sender >> ROLE_SHIFT != OPENS)


@subroutine
def _is_truer_source(arrival: np.recarray, flow: np.recarray) -> bool:
    """Times cannot order the two directions where each was recorded by a tap of its own."""
    role, first_role = arrival.sender >> ROLE_SHIFT, flow.sender >> ROLE_SHIFT
    if role <= first_role:
        return False
    if (role == OPENS) & (first_role == ACCEPTS):
        return arrival.time_ns - flow.first_ns < _CLOCK_SKEW_MS * MILLISECOND_NS
    return (arrival.time_ns == flow.first_ns) & (arrival.input != flow.input)


@lean_kernel
def _meter(
    arrivals: np.ndarray, keys: np.ndarray, latest: np.ndarray, flows: np.ndarray, directions: np.ndarray, count: int
) -> tuple[int, int]:
    late = 0
    for number in range(arrivals.size):
        arrival, key = arrivals[number], keys[number]
        time_ms = arrival.time_ns // MILLISECOND_NS
        row, tried = latest[key] - 1, 0
        while row >= 0:
            flow = flows[row]
            first_ms = flow.first_ns // MILLISECOND_NS
            near = (time_ms - flow.last_ms < IDLE_TIMEOUT_MS) & (first_ms - time_ms < IDLE_TIMEOUT_MS)
            if near & (max(time_ms, flow.last_ms) - min(time_ms, first_ms) < ACTIVE_TIMEOUT_MS):
                break
            tried += 1
            row = flow.earlier - 1 if tried < _EARLIER_FLOWS else -1
        new = row < 0
        if new:
            row, count = count, count + 1
            flows[row].key, flows[row].earlier, latest[key] = key, latest[key], count
        flow = flows[row]
        if new | (arrival.time_ns < flow.first_ns):
            flow.first_ns, flow.input = arrival.time_ns, arrival.input
            flow.sender, flow.icmp = arrival.sender, arrival.icmp
            if flow.earlier and _continues(flows[flow.earlier - 1], arrival):
                flow.sender, flow.icmp = flows[flow.earlier - 1].sender, flows[flow.earlier - 1].icmp
        elif _is_truer_source(arrival, flow):
            flow.sender, flow.icmp = arrival.sender, arrival.icmp
        late += time_ms < flow.last_ms
        flow.last_ms = max(flow.last_ms, time_ms)

        side, size = directions[row, arrival.sender & 1], np.int64(arrival.size)
        gap = max(time_ms - side.last_ms, 0) if side.packets else 0
        side.gaps, side.gap_squares, side.max_gap = (
            side.gaps + gap,
            side.gap_squares + gap * gap,
            max(side.max_gap, gap),
        )
        side.min_size, side.max_size = min(side.min_size, size) if side.packets else size, max(side.max_size, size)
        side.packets, side.bytes, side.size_squares = (
            side.packets + 1,
            side.bytes + size,
            side.size_squares + size * size,
        )
        side.last_ms = max(side.last_ms, time_ms)
        side.pushes += arrival.tcp_flags & PSH != 0
        side.tcp_flags |= arrival.tcp_flags
    return count, late


def _columns(flows: np.ndarray, directions: np.ndarray, ends: _Ends) -> dict[str, np.ndarray]:
    source, has_icmp, icmp = flows["sender"] & 1, flows["sender"] & HAS_ICMP != 0, flows["icmp"].astype(np.int32)
    five_tuples = ends.five_tuples.take(flows["key"])
    sources = 2 * five_tuples.astype(np.int64) + source
    columns = {
        "src_ip": ends.hosts.take(sources),
        "src_port": ends.ports.take(sources),
        "dst_ip": ends.hosts.take(sources ^ 1),
        "dst_port": ends.ports.take(sources ^ 1),
        "protocol": ends.protocols.take(five_tuples),
        "vlan_id": ends.vlans.take(flows["key"]),
        FIRST_SEEN: flows["first_ns"] // MILLISECOND_NS,
        LAST_SEEN: flows["last_ms"].copy(),
        "icmp_type": np.where(has_icmp, icmp >> 8, -1),
        "icmp_code": np.where(has_icmp, icmp & 0xFF, -1),
        "sampling_rate": np.ones(len(flows), np.int32),
    }
    pairs = 2 * np.arange(len(flows))
    for direction, end in zip(DIRECTIONS, (source, 1 - source), strict=True):
        side = directions.reshape(-1).take(pairs + end)
        statistics = (
            side["min_size"],
            side["max_size"],
            _deviation(side["packets"], side["bytes"], side["size_squares"]),
            side["max_gap"],
            _deviation(side["packets"] - 1, side["gaps"], side["gap_squares"]),
            side["pushes"],
        )
        columns |= {f"{direction}_{name}": side[name] for name in ("packets", "bytes", "tcp_flags")}
        columns |= {f"{direction}_{name}": values for name, values in zip(PACKET_STATISTICS, statistics, strict=True)}
    return columns


def _deviation(count: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The sample standard deviation, and 0 for fewer than two values, as in nfstream."""
    deviation, several = np.zeros(len(count)), np.flatnonzero(count > 1)
    count, total, squares = count[several], total[several], squares[several]
    # Taking out the whole part of the mean in integers leaves nothing for floats to cancel.
    mean, remainder = np.divmod(total, count)
    spread = squares - mean * (total + remainder) - remainder * (remainder / count)
    deviation[several] = np.sqrt(np.maximum(spread, 0) / (count - 1))
    return deviation
