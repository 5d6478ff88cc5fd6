"""The compiled flow meter: IP packets to the flow table, by nfstream's definition of a flow.

A flow's state is hardly larger than its finished row, so nothing is evicted and no clock is shared between flows. Each
packet is judged against its own conversation alone, and one wrong time cannot end other flows.
"""

from collections import deque
from collections.abc import Iterable

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.flows.addresses import unique_hosts
from nidscli.flows.captures.conversations import ACCEPTS, ARRIVAL, HAS_ICMP, OPENS, ROLE_SHIFT, Conversations
from nidscli.flows.captures.keys import key_columns
from nidscli.flows.captures.numbering import grow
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

REORDER_PACKETS = 1 << 18  # a packet that comes no later than this is put back in its place
MILLISECOND_NS = 1_000_000
_EARLIER_FLOWS = 4  # how many of a conversation's flows a very late packet is tried against
_CLOCK_SKEW_MS = 1000  # between two taps, so that a SYN may seem to follow its answer
_BLOCK_FLOWS = 1 << 14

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


class Meter:
    def __init__(self) -> None:
        self.conversations = Conversations()
        self.too_late = 0  # packets that were metered after a later one of their flow
        self._waiting: deque[np.ndarray] = deque()
        self._waiting_count = 0
        self._newest = (-1, -1)  # the time and sequence of the last packet that waits
        self._in_order = True
        self._latest = np.zeros(0, np.int32)  # for each key, the row of its last flow plus one
        self._flows, self._directions = np.zeros(0, _FLOW), np.zeros((0, 2), _DIRECTION)
        self._count = 0

    def add(self, arrivals: np.ndarray) -> None:
        """Take ARRIVALs from `conversations`. They wait a while, in case earlier ones follow."""
        if not len(arrivals):
            return
        self._waiting_count += len(arrivals)
        if self._in_order and not _is_in_order(arrivals, *self._newest):
            arrivals = self._sorted_with_tail(arrivals)
        self._waiting.append(arrivals)
        if self._waiting_count >= 2 * REORDER_PACKETS:
            self._release(keep=REORDER_PACKETS)
        self._newest = self._waiting[-1][-1].item()[:2]

    def _sorted_with_tail(self, arrivals: np.ndarray) -> np.ndarray:
        """Slight disorder is undone at once. Otherwise all that wait are sorted together when their time comes."""
        earliest_ns, parts = arrivals["time_ns"].min(), [arrivals]
        while self._waiting and self._waiting[-1][-1]["time_ns"] >= earliest_ns:
            if sum(map(len, parts)) > REORDER_PACKETS // 4:
                self._waiting.extend(reversed(parts[1:]))
                self._in_order = False
                return arrivals
            parts.append(self._waiting.pop())
        return _in_time_order(parts[::-1])

    def _release(self, keep: int) -> None:
        if not self._in_order:
            arrivals = _in_time_order(self._waiting)
            self._waiting, self._in_order = deque(np.split(arrivals, [len(arrivals) - keep])), True
        grow(self._latest, len(self.conversations))
        while self._waiting and self._waiting_count - len(self._waiting[0]) >= keep:
            arrivals = self._waiting.popleft()
            self._waiting_count -= len(arrivals)
            grow(self._flows, self._count + len(arrivals))
            grow(self._directions, self._count + len(arrivals))
            self._count, late = _meter(arrivals, self._latest, self._flows, self._directions, self._count)
            self.too_late += late

    def finish(self) -> tuple[FlowTable, np.ndarray]:
        """The flows, in the order in which they began, and the input in which each began."""
        self._release(keep=0)
        addresses, keys = self.conversations.hosts.keys, self.conversations.keys()
        del self.conversations, self._latest
        hosts, host_numbers = unique_hosts(addresses)
        names = _columns(self._flows[:0], self._directions[:0], keys).keys()
        columns = {name: np.empty(self._count, COLUMNS[name]) for name in COLUMNS if name in names}
        inputs = self._flows["input"][: self._count].copy()
        for start in reversed(range(0, self._count, _BLOCK_FLOWS)):
            rows = slice(start, min(start + _BLOCK_FLOWS, self._count))
            for name, values in _columns(self._flows[rows], self._directions[rows], keys).items():
                columns[name][rows] = host_numbers.take(values.view(np.int64)) if name.endswith("_ip") else values
            # The state is given back as the columns fill.
            self._flows.resize(start, refcheck=False)
            self._directions.resize((start, 2), refcheck=False)
        return FlowTable(columns=columns, hosts=hosts), inputs


def _in_time_order(parts: Iterable[np.ndarray]) -> np.ndarray:
    arrivals = np.concatenate([part.view(f"V{ARRIVAL.itemsize}") for part in parts]).view(ARRIVAL)
    order = np.argsort(arrivals["sequence"], kind="stable")  # unlike lexsort, quick on what is nearly sorted
    return arrivals.take(order[np.argsort(arrivals["time_ns"][order], kind="stable")])


@lean_kernel
def _is_in_order(arrivals: np.ndarray, time_ns: int, sequence: int) -> bool:
    for row in range(arrivals.size):
        arrival = arrivals[row]
        if (arrival.time_ns < time_ns) | (arrival.time_ns == time_ns) & (arrival.sequence < sequence):
            return False
        time_ns, sequence = arrival.time_ns, arrival.sequence
    return True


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
    arrivals: np.ndarray, latest: np.ndarray, flows: np.ndarray, directions: np.ndarray, count: int
) -> tuple[int, int]:
    late = 0
    for number in range(arrivals.size):
        arrival = arrivals[number]
        time_ms = arrival.time_ns // MILLISECOND_NS
        row, tried = latest[arrival.key] - 1, 0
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
            flows[row].key, flows[row].earlier, latest[arrival.key] = arrival.key, latest[arrival.key], count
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


def _columns(flows: np.ndarray, directions: np.ndarray, keys: np.ndarray) -> dict[str, np.ndarray]:
    source, has_icmp, icmp = flows["sender"] & 1, flows["sender"] & HAS_ICMP != 0, flows["icmp"].astype(np.int32)
    columns = key_columns(keys.take(flows["key"], axis=0), source) | {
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
