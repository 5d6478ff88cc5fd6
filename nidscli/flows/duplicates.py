"""Finds traffic that was given twice. Each search gives, for every row, the row that stands for it, or KEPT.

Rows that repeat within one input and viewpoint are never duplicates, and neither is traffic that only one side saw.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.conversations import (
    COUNTERS,
    conversation_key,
    detail,
    endpoints,
    fingerprints,
    has_sent,
    only_columns,
    packet_total,
    repeated_rows,
    rows_among,
    run_starts,
    viewpoint,
)
from nidscli.flows.surveys import Origins
from nidscli.flows.table import FIRST_SEEN, IDLE_TIMEOUT_MS, LAST_SEEN, MISSING, FlowTable, sorted_rows

KEPT = -1
JOINED = -2  # the "kind" of flows that were joined from pieces, whose duplicates were found among the pieces
_SLACK_MS = 2000  # how far two sources' times for one packet commonly differ
_SKEW_MS = 60_000  # and how far they may differ where the counts are equal
_SAME_START_MS = 1500  # a start that is worked out from a time and a duration in seconds
_PARALLEL_SHARE, _PARALLEL_ROWS = 0.02, 3  # of twin rows, for two inputs to be two views of one network
_MOST_SENSORS = 4
_MOST_VIEWS = 16  # of one conversation at one time that are compared; the rest are kept
_FORWARD, _BACKWARD = 1, 2


def find_snapshots(rows: FlowTable, origins: Origins) -> np.ndarray:
    """Running totals of a connection for which another row has as many packets."""
    keeper, is_total = np.full(len(rows), KEPT), detail(rows, "is_total") == 1
    if not is_total.any():
        return keeper
    prints = fingerprints(conversation_key(rows))
    chosen = rows_among(prints, prints[is_total])
    found = only_columns(rows, chosen)
    key, first = [*conversation_key(found), detail(found, "kind")], found[FIRST_SEEN]
    order = sorted_rows([*key, first], len(found))
    opens = run_starts(order, key) | (np.diff(first[order], prepend=0) > _SAME_START_MS)
    connection = np.cumsum(opens) - 1
    fullness = [-packet_total(found)[order], -found[LAST_SEEN][order], is_total[chosen[order]].view(np.int8)]
    order = chosen[order[sorted_rows([connection, *fullness], len(order))]]
    superseded = is_total[order] & ~opens
    keeper[order[superseded]] = order[opens][connection[superseded]]
    return keeper


def find_copies(rows: FlowTable, origins: Origins) -> np.ndarray:
    """Rows that another input has too, value for value. A row stays as often as any one input has it."""
    keeper = np.full(len(rows), KEPT)
    stream = rows.columns["input"].astype(np.int64) << 32 | detail(rows, "stream").astype(np.uint32)
    if stream.min() == stream.max():
        return keeper
    names = (FIRST_SEEN, "src_ip", "src_port", "dst_ip", "dst_port", "protocol", LAST_SEEN, *COUNTERS)
    names = (*names, "bidirectional_duration_ms", "icmp_type", "kind")  # type: ignore[assignment]
    chosen = repeated_rows(rows.columns[name] for name in names if name in rows)
    content, stream = [rows.columns[name][chosen] for name in names if name in rows], stream[chosen]
    order = sorted_rows([*content, stream], len(chosen))
    is_new = run_starts(order, content)
    places = np.arange(len(order))
    occurrence = places - np.maximum.accumulate(np.where(is_new | run_starts(order, [stream]), places, 0))
    each = [np.cumsum(is_new), occurrence]
    by_occurrence = sorted_rows(each, len(order))
    is_first, order = run_starts(by_occurrence, each), chosen[order[by_occurrence]]
    copies, originals = order[~is_first], order[is_first][np.cumsum(is_first) - 1][~is_first]
    is_copy = ~_may_repeat_by_chance(rows, copies, originals, origins)
    keeper[copies[is_copy]] = originals[is_copy]
    return keeper


def _may_repeat_by_chance(rows: FlowTable, copies: np.ndarray, originals: np.ndarray, origins: Origins) -> np.ndarray:
    """The files of one dataset share rows where times are coarse or absent. A copy shares most of them."""
    sizes, copy, original = origins.sizes, rows.columns["input"][copies], rows.columns["input"][originals]
    pair = copy.astype(np.int64) << 33 | original.astype(np.int64) << 1 | (rows["src_ip"][copies] == MISSING)
    is_vague = (rows[FIRST_SEEN][copies] == MISSING) | (origins.labelled & origins.coarse)[copy]

    def copied_pairs() -> np.ndarray:
        _, index, shared = np.unique(pair >> 1, return_inverse=True, return_counts=True)
        most, fewest = np.maximum(sizes[copy], sizes[original]), np.minimum(sizes[copy], sizes[original])
        return np.unique(pair[shared[index] >= np.where(pair & 1, most, fewest / 2)])

    return is_vague & ~origins.captured[original] & ~np.isin(pair, origins.verdict("copies", copied_pairs, pair[:0]))


def find_second_views(rows: FlowTable, origins: Origins) -> np.ndarray:
    """Rows whose packets were also counted by another format, exporter, interface or sensor.

    Such views cut a conversation at different times, so rows are not matched one to one. For each stretch of a
    conversation the best view is kept, and with it whatever the others saw outside its time or directions.
    """
    keeper = np.full(len(rows), KEPT)
    telling = [rows.columns["input"], *viewpoint(rows)]
    if "src_ip" not in rows or all(column.min() == column.max() for column in telling):
        return keeper
    chosen = _contested(rows)
    found = only_columns(rows, chosen)
    key = conversation_key(found)
    order = sorted_rows([*key, found[FIRST_SEEN]], len(found))
    chosen, found, opens = chosen[order], found.take(order), run_starts(order, key)
    _open_after_pauses(opens, found[FIRST_SEEN], found[LAST_SEEN])
    stretch = np.cumsum(opens) - 1
    view = viewpoint(found)
    view.insert(1, _sensors(found, stretch, origins))
    order = sorted_rows([stretch, *view], len(found))
    device = np.cumsum(run_starts(order, [stretch, *view[:3]]))
    opens, chosen, found = run_starts(order, [stretch, *view]), chosen[order], found.take(order)
    copies, originals = _covered_rows(found, opens, stretch[order], device, origins)
    keeper[chosen[copies]] = chosen[originals]
    return keeper


def _contested(rows: FlowTable) -> np.ndarray:
    """The rows of conversations in which two tell of the same direction, and a few that nothing can repeat."""
    source, target = endpoints(rows)
    answered, prints = np.flatnonzero(has_sent(rows, "dst2src")), fingerprints(conversation_key(rows))
    ends = np.append(source, target[answered]), np.append(target, source[answered])
    each = np.append(np.arange(len(rows)), answered)
    chosen = rows_among(prints, prints[each[repeated_rows((*ends, rows["protocol"][each]))]])
    return chosen[(rows[FIRST_SEEN][chosen] != MISSING) & (rows["src_ip"][chosen] != MISSING)]


@lean_kernel
def _open_after_pauses(opens: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
    latest = 0
    for row in range(len(opens)):
        opens[row] = opens[row] or first[row] - latest >= IDLE_TIMEOUT_MS
        latest = max(first[row] if opens[row] else latest, last[row])


def _directions(rows: FlowTable) -> np.ndarray:
    source, target = endpoints(rows)
    answered = has_sent(rows, "dst2src")
    sent = has_sent(rows, "src2dst") | ~answered
    return np.where(source <= target, sent * _FORWARD | answered * _BACKWARD, sent * _BACKWARD | answered * _FORWARD)


def _sensors(rows: FlowTable, stretch: np.ndarray, origins: Origins) -> np.ndarray:
    """Files that name no exporter, or the same one, are one view if they follow one another, as rotated files do."""
    inputs = rows.columns["input"]
    eligible = ~(origins.labelled | origins.captured)[inputs] & (detail(rows, "kind") != JOINED)
    judge = partial(_sensor_of_each_input, rows, np.flatnonzero(eligible), stretch, origins)
    return np.where(eligible, origins.verdict("sensors", judge, np.zeros(len(origins.sizes), np.int32))[inputs], 0)


def _sensor_of_each_input(rows: FlowTable, order: np.ndarray, stretch: np.ndarray, origins: Origins) -> np.ndarray:
    """They differ if many of the rows in `order` are twins but not copies. `rows` are in order of stretch and time."""
    inputs, first, last = rows.columns["input"].astype(np.int64), rows[FIRST_SEEN], rows[LAST_SEEN]
    alike = [column[order] for column in (stretch, _directions(rows), packet_total(rows), detail(rows, "kind"))]
    by_likeness = sorted_rows(alike, len(order))
    order, group = order[by_likeness], np.cumsum(run_starts(by_likeness, alike))
    twins = []
    for lag in range(1, _MOST_SENSORS):
        one, other = order[:-lag], order[lag:]
        are_twins = (group[:-lag] == group[lag:]) & (first[other] - first[one] <= _SLACK_MS)
        are_twins &= (inputs[one] != inputs[other]) & ((first[one] != first[other]) | (last[one] != last[other]))
        one, other = inputs[one[are_twins]], inputs[other[are_twins]]
        twins.append(np.maximum(one, other) << 32 | np.minimum(one, other))
    rivals: dict[int, list[int]] = {}
    for pair, count in zip(*(column.tolist() for column in np.unique_counts(np.concatenate(twins))), strict=True):
        later, earlier = divmod(pair, 1 << 32)
        fewest = min(origins.sizes[later], origins.sizes[earlier])
        if count >= min(max(_PARALLEL_ROWS, _PARALLEL_SHARE * fewest), fewest / 2):
            rivals.setdefault(later, []).append(earlier)
    sensor = np.zeros(len(origins.sizes), np.int32)
    for later, earlier_ones in rivals.items():
        sensor[later] = min(set(range(len(earlier_ones) + 1)) - set(sensor[earlier_ones].tolist()))
    return sensor


@dataclass(frozen=True)
class _Views:
    """What each view saw of each stretch of a conversation."""

    stretch: np.ndarray
    device: np.ndarray  # equal for the interfaces of one exporter
    first: np.ndarray
    last: np.ndarray
    packets: np.ndarray
    directions: np.ndarray
    is_sampled: np.ndarray
    slack_ms: np.ndarray


def _covered_rows(
    rows: FlowTable, opens: np.ndarray, stretch: np.ndarray, device: np.ndarray, origins: Origins
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a better view covers, and a row of that view for each. `rows` are in order of view and time."""
    starts, view = np.flatnonzero(opens), np.cumsum(opens) - 1
    first, last, directions = rows[FIRST_SEEN], np.maximum(rows[FIRST_SEEN], rows[LAST_SEEN]), _directions(rows)
    views = _Views(
        stretch=stretch[starts],
        device=device[starts],
        first=first[starts],
        last=np.maximum.reduceat(last, starts),
        packets=np.add.reduceat(packet_total(rows), starts),
        directions=np.bitwise_or.reduceat(directions, starts),
        is_sampled=rows["sampling_rate"][starts] > 1,
        slack_ms=np.maximum(rows["time_resolution_ms"][starts], _SLACK_MS),
    )
    ranked = _best_first(views, rows.count_factor[starts], origins.captured[rows.columns["input"][starts]])
    ends, keeper, waiting = np.append(starts[1:], len(rows)), np.full(len(rows), KEPT), np.arange(len(rows))
    best_of = np.zeros(len(rows), np.int64)  # by stretch
    for _ in range(_MOST_VIEWS):
        left = ranked[np.isin(ranked, view[waiting], kind="table")]
        best = left[run_starts(left, [views.stretch])]
        best_of[views.stretch[best]] = best
        waiting = waiting[view[waiting] != best_of[stretch[waiting]]]
        worse, better = view[waiting], best_of[stretch[waiting]]
        covered = _covers(views, better, worse, first[waiting], last[waiting])
        covered &= directions[waiting] & ~views.directions[better] == 0
        in_step = np.minimum(starts[better] + waiting - starts[worse], ends[better] - 1)
        keeper[waiting[covered]], waiting = in_step[covered], waiting[~covered]
        if not len(waiting):
            break
    copies = np.flatnonzero(keeper != KEPT)
    return copies, keeper[copies]


def _best_first(views: _Views, count_factor: np.ndarray, is_captured: np.ndarray) -> np.ndarray:
    """Views of the whole stretch come before those of a part. Then packets beat records, and records samples."""
    starts = np.flatnonzero(np.diff(views.stretch, prepend=-1))

    def short_of_most(values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, starts)[views.stretch] - values

    is_narrower = short_of_most(views.last - views.first) > _SLACK_MS
    is_narrower |= short_of_most(np.bitwise_count(views.directions)) > 0
    is_partial = is_narrower & (short_of_most(views.packets * count_factor.astype(np.float64)) > 0)
    return np.lexsort((-views.packets, views.is_sampled, ~is_captured, is_partial, views.stretch))


def _covers(views: _Views, better: np.ndarray, worse: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Whether the `better` views counted the packets of rows with these times, from the views `worse`."""
    slack = np.maximum(views.slack_ms[worse], views.slack_ms[better])
    start, end = views.first[better] - slack, views.last[better] + slack
    overlaps = 2 * (np.minimum(last, end) - np.maximum(first, start)) >= np.minimum(last - first, end - start)
    packets, most = views.packets[worse], views.packets[better]
    is_skewed = (packets == most) & (packets > 0) & (np.abs(views.first[worse] - views.first[better]) <= _SKEW_MS)
    # A device that reroutes a flow splits it between interfaces, and two samplers pick different packets.
    covers = np.where(
        views.device[worse] == views.device[better],
        overlaps & (2 * packets >= most) & (packets > 0),
        overlaps | is_skewed,
    )
    return covers & ~(views.is_sampled[worse] & views.is_sampled[better])
