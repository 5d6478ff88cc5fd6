"""Perturbations: what a sender can do to its own packets, and the flow's measurements afterwards.

A flow is never edited field by field. It is changed by moves that describe packets, and every measurement is worked
out from those, so counts stay whole and sizes, totals and spreads agree with each other by construction.
"""

import math

import numpy as np

from nidscli.compiled import kernel
from nidscli.features.catalog import FLOW_FIELDS
from nidscli.flows.table import (
    ACTIVE_TIMEOUT_MS,
    DIRECTIONS,
    FIRST_SEEN,
    IDLE_TIMEOUT_MS,
    LAST_SEEN,
    MISSING,
    FlowTable,
)

# The columns of an array of amounts. Each is a whole number that is not negative.
PERTURBATIONS = (
    "filler",  # more packets, as small as the flow's smallest
    "pad_small",  # bytes added to the smallest packet, and fewer to larger ones
    "pad_large",  # bytes added to the largest packet, and fewer to smaller ones
    "stretch",  # milliseconds shared among the gaps between packets
    "pause",  # milliseconds added to the longest gap
    "pace",  # milliseconds moved from the longest gap to the short ones
    "push",  # more packets that carry PSH, in a flow that has some
)
FILLER, PAD_SMALL, PAD_LARGE, STRETCH, PAUSE, PACE, PUSH = range(len(PERTURBATIONS))

MTU = 1500
_BARE_PACKET = 60  # headers alone: legal over both versions of IP
_DURATION = 0
_PACKETS, _BYTES, _SMALLEST, _LARGEST, _SIZE_SPREAD, _LONGEST, _GAP_SPREAD, _PUSHED = range(8)
_SIDE_FIELDS = ("packets", "bytes", "min_ps", "max_ps", "stddev_ps", "max_piat_ms", "stddev_piat_ms", "psh_packets")
_NAMES = [field.name for field in FLOW_FIELDS]
_SIDES = np.array([[_NAMES.index(f"{side}_{name}") for name in _SIDE_FIELDS] for side in DIRECTIONS])


def sent_by_destination(flow: np.ndarray) -> np.ndarray:
    """The attacker is the client, unless that sent nothing, as when a log makes a reflection's victim the client."""
    return (flow[:, _SIDES[0, _PACKETS]] == 0) & (flow[:, _SIDES[1, _PACKETS]] > 0)


def totals(flow: np.ndarray) -> dict[str, np.ndarray]:
    """What the sender's moves add to, in plain units."""
    sent = _senders_side(flow)
    return {"bytes": sent[:, _BYTES], "packets": sent[:, _PACKETS], "milliseconds": flow[:, _DURATION]}


def perturbation_scales(flow: np.ndarray) -> np.ndarray:
    """For each flow and move, the amount that about doubles the measurement that the move acts on."""
    sent = _senders_side(flow)
    duration, packets = flow[:, _DURATION], np.fmax(sent[:, _PACKETS], 1)
    smallest = np.where(np.isnan(sent[:, _SMALLEST]), sent[:, _BYTES] / packets, sent[:, _SMALLEST])
    longest = np.where(np.isnan(sent[:, _LONGEST]), duration, sent[:, _LONGEST])
    measured = (packets, smallest, sent[:, _LARGEST], duration, longest, sent[:, _GAP_SPREAD], sent[:, _PUSHED])
    return np.nan_to_num(np.stack(measured, axis=1)) + 1


def perturb_fields(flow: np.ndarray, amounts: np.ndarray, *, peer_waits: bool = False) -> np.ndarray:
    """`flow` (FLOW_FIELDS, NaN where missing) after the sender's moves, each cut down to what the flow allows.

    The other end's measurements stay as they are, unless `peer_waits` lets the sender's delays widen its gaps too.
    """
    changed = flow.astype(np.float64)
    _apply(changed, np.floor(amounts, dtype=np.float64), sent_by_destination(flow), _SIDES, peer_waits)
    return changed.astype(flow.dtype, copy=False)


def read_fields(table: FlowTable) -> np.ndarray:
    """The table's FLOW_FIELDS, exactly."""
    flow = np.stack([table.duration_ms, *(table[name] for name in _NAMES[1:])], axis=1, dtype=np.float64)
    return np.where(flow == MISSING, np.nan, flow)


def as_sampled(table: FlowTable, change: np.ndarray) -> np.ndarray:
    """A change of the estimated counts as the exporter would show it: whole sampled packets, of the new mean size."""
    change, flow, factor = change.astype(np.float64), read_fields(table), table.count_factor
    for packets, size in _SIDES[:, [_PACKETS, _BYTES]]:
        rows = np.flatnonzero((factor > 1) & (flow[:, packets] > 0))
        more_packets, more_bytes = change[rows, packets] / factor[rows], change[rows, size] / factor[rows]
        mean = (flow[rows, size] + more_bytes) / (flow[rows, packets] + more_packets)
        change[rows, packets] = np.floor(more_packets)
        change[rows, size] = np.fmax(mean * (flow[rows, packets] + change[rows, packets]) - flow[rows, size], 0)
    return change


def add_to_fields(table: FlowTable, rows: np.ndarray, change: np.ndarray) -> FlowTable:
    """The table with `change` added to the FLOW_FIELDS of `rows`. A longer flow ends later."""
    columns = {}
    targets = [(LAST_SEEN, _DURATION), ("bidirectional_duration_ms", _DURATION)]
    for name, index in targets + [(name, index) for index, name in enumerate(_NAMES) if index != _DURATION]:
        if name in table and (name != LAST_SEEN or FIRST_SEEN in table):
            column = table[name].copy()
            added = np.where(column[rows] == MISSING, 0, np.nan_to_num(change[:, index]))
            column[rows] = column[rows] + (added if column.dtype.kind == "f" else np.rint(added).astype(column.dtype))
            columns[name] = column
    return table.with_columns(**columns)


def add_packets(table: FlowTable, rows: np.ndarray, side: str, count: int, size: int) -> FlowTable:
    """The table with `count` more packets of one size, which make one message, on one side of each of `rows`."""
    flow, fields = read_fields(table.take(rows)), _SIDES[DIRECTIONS.index(side)]
    sent = flow[:, fields]
    packets, total = sent[:, _PACKETS], sent[:, _PACKETS] + count
    squares = sent[:, _SIZE_SPREAD] ** 2 * np.maximum(packets - 1, 0)
    squares += packets * count / total * (sent[:, _BYTES] / np.maximum(packets, 1) - size) ** 2
    change = np.zeros_like(flow)
    change[:, fields[[_PACKETS, _BYTES, _PUSHED]]] = count, count * size, 1
    change[:, fields[_SMALLEST]] = np.where(packets > 0, np.minimum(size - sent[:, _SMALLEST], 0), size)
    change[:, fields[_LARGEST]] = np.maximum(size - sent[:, _LARGEST], 0)
    change[:, fields[_SIZE_SPREAD]] = np.sqrt(squares / np.maximum(total - 1, 1)) - sent[:, _SIZE_SPREAD]
    return add_to_fields(table, rows, change)


def _senders_side(flow: np.ndarray) -> np.ndarray:
    return np.take_along_axis(flow, _SIDES[sent_by_destination(flow).astype(int)], axis=1)


@kernel
def _apply(flows: np.ndarray, amounts: np.ndarray, by_destination: np.ndarray, sides: np.ndarray, waits: bool) -> None:
    sent, answered = np.empty(sides.shape[1]), np.empty(sides.shape[1])
    for row in range(len(flows)):
        flow, amount, side = flows[row], amounts[row], int(by_destination[row])
        for field in range(len(sent)):
            sent[field], answered[field] = flow[sides[side, field]], flow[sides[1 - side, field]]
        if math.isnan(sent[_PACKETS]):  # a log of bytes and durations alone
            sent[_BYTES] += amount[PAD_SMALL]
            flow[_DURATION] += amount[STRETCH]
        elif sent[_PACKETS] >= 1:
            # A sender of one packet has no gap to widen: when the answer comes is up to the other end.
            if sent[_PACKETS] + amount[FILLER] >= 2 and flow[_DURATION] >= 0:
                flow[_DURATION] = _delay(sent, answered, flow[_DURATION], amount, waits)
            _grow(sent, amount)
        for field in range(len(sent)):
            flow[sides[side, field]], flow[sides[1 - side, field]] = sent[field], answered[field]


@kernel
def _grow(sent: np.ndarray, amount: np.ndarray) -> None:
    """Padding maps every size along one straight line, so the mean and the spread follow from the two ends."""
    packets, filler = sent[_PACKETS], amount[FILLER]
    mean = sent[_BYTES] / packets
    sizes_known = sent[_SMALLEST] <= sent[_LARGEST]
    smallest, largest = (sent[_SMALLEST], sent[_LARGEST]) if sizes_known else (mean, mean)
    ceiling = max(largest, MTU)
    new_smallest = smallest + min(amount[PAD_SMALL], np.floor(ceiling - smallest))
    new_largest, slope = new_smallest, 1.0
    if largest > smallest:
        new_largest = max(new_smallest, min(largest + amount[PAD_LARGE], ceiling))
        slope = (new_largest - new_smallest) / (largest - smallest)
    new_mean = new_smallest + (mean - smallest) * slope
    filler_size = new_smallest if sizes_known else min(np.floor(mean), _BARE_PACKET)

    total = packets + filler
    sent[_PACKETS] = total
    sent[_BYTES] += max(np.rint(packets * (new_mean - mean)), 0.0) + filler * filler_size
    if sizes_known:
        sent[_SMALLEST], sent[_LARGEST] = new_smallest, new_largest
    if total > 1:
        squares = (sent[_SIZE_SPREAD] * slope) ** 2 * (packets - 1)
        squares += packets * filler / total * (new_mean - filler_size) ** 2
        sent[_SIZE_SPREAD] = math.sqrt(squares / (total - 1))
    if sent[_PUSHED] > 0:  # which also shows that the protocol is TCP, and that the flow's flags stay the same
        sent[_PUSHED] += max(min(amount[PUSH], total - sent[_PUSHED]), 0.0)


@kernel
def _delay(sent: np.ndarray, answered: np.ndarray, duration: float, amount: np.ndarray, peer_waits: bool) -> float:
    """The new duration. Delays stop short of the timeouts, at which a meter would begin another flow."""
    longest = sent[_LONGEST] if sent[_LONGEST] >= 0 else duration / max(sent[_PACKETS] - 1, 1.0)
    time_left = max(ACTIVE_TIMEOUT_MS - 1 - duration, 0.0)
    factor, stretch = 1.0, 0.0
    if duration > 0:
        until_idle = np.floor(duration * ((IDLE_TIMEOUT_MS - 1) / max(longest, 1.0) - 1))
        stretch = max(min(amount[STRETCH], time_left, until_idle), 0.0)
        factor += stretch / duration
    pause = max(min(amount[PAUSE], time_left - stretch, IDLE_TIMEOUT_MS - 1 - np.ceil(longest * factor)), 0.0)
    _change_gaps(sent, duration, amount[PACE], factor, amount[FILLER], pause)
    if peer_waits and answered[_PACKETS] >= 2:
        _change_gaps(answered, duration, 0.0, factor, 0.0, pause)
    return duration + stretch + pause


@kernel
def _change_gaps(side: np.ndarray, duration: float, pace: float, factor: float, filler: float, pause: float) -> None:
    longest, gaps = side[_LONGEST], side[_PACKETS] - 1
    if math.isnan(longest):
        return
    squares = side[_GAP_SPREAD] ** 2 * max(gaps - 1, 0.0)
    mean = 0.0
    if gaps > 0:
        # The mean gap is not measured: take the largest that the duration and the Bhatia-Davis inequality allow.
        slack = longest**2 / 4 - squares / gaps
        mean = min(duration / gaps, longest / 2 + (math.sqrt(slack) if slack > 0 else 0.0))

    pace = min(pace, np.floor(longest - mean))
    if pace > 0:
        squares *= (1 - pace / (longest - mean)) ** 2
        longest -= pace
    if factor > 1 and longest > 0:
        factor = np.rint(longest * factor) / longest
        longest, mean, squares = np.rint(longest * factor), mean * factor, squares * factor**2
    total = gaps + filler  # filler follows another packet at once
    squares += gaps * filler / total * mean**2
    mean *= gaps / total
    squares += 2 * pause * (longest - mean) + pause**2 * (1 - 1 / total)
    side[_LONGEST] = longest + pause
    if total > 1:
        side[_GAP_SPREAD] = math.sqrt(squares / (total - 1))
