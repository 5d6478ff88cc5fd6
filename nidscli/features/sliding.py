"""Statistics of a window that slides over each group of flows, in linear time.

Flows are laid out group by group, in time order, and flow i's window is `low[i]:high[i]`; both only move forward. Sums
are whole numbers and results are one-byte codes, so that they depend on nothing but the flows in the window.
"""

from functools import cached_property, partial

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.features.catalog import REACH_MS
from nidscli.tasks import keyed
from nidscli.tasks.keyed import Columns, Question

TOTAL, SHARE, MEAN, SPREAD, GAP, JITTER = range(6)  # what `code_sums` makes of a window
_NO_JITTER = 160  # the code of a window too short to have one


@subroutine
def _log_code(value: float | np.float32) -> int:
    shifted = np.float32(max(np.float32(value), np.float32(0)) + np.float32(1))
    return min((int(shifted.view(np.int32)) >> 20) - (127 << 3), 255)


@subroutine
def _byte(value: np.float32) -> int:
    return min(int(value + np.float32(0.5)), 255)


@lean_kernel
def _log_codes(values: np.ndarray, codes: np.ndarray) -> None:
    for at in range(len(values)):
        codes[at] = _log_code(values[at])


def log_code(values: np.ndarray) -> np.ndarray:
    """8 * log2(1 + value) in one byte, read from the exponent and the first three bits of the float."""
    codes = np.empty(len(values), np.uint8)
    _log_codes(values.astype(np.float32), codes)
    return codes


def number_keys(keys: np.ndarray) -> np.ndarray:
    """Equal keys get equal numbers, counted from 0 in order of appearance."""
    return _number_keys(keys.view(np.int64) if keys.dtype == np.uint64 else keys.astype(np.int64, copy=False), 0)


def join_keys(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`number_keys` for the pairs of two non-negative 32-bit columns."""
    # The column with the most values leads, unless they are too sparse to index by.
    ends = [end if (end := int(column.max(initial=0)) + 1) <= 2 * len(column) else 0 for column in (one, other)]
    major, minor = (one, other) if ends[0] >= ends[1] else (other, one)
    return _number_keys(major.astype(np.int64) << 32 | minor.astype(np.uint32), max(ends))


def _number_keys(keys: np.ndarray, majors: int) -> np.ndarray:
    """The first key with each upper half below `majors` has a slot of its own, which spares a flood the hash table."""
    bits, numbers = max((2 * len(keys) - 1).bit_length(), 4), np.empty(len(keys), np.int32)
    _fill_numbers(keys, majors, bits, np.zeros((1 << bits) + majors, np.int32), numbers)
    return numbers


@lean_kernel
def _fill_numbers(keys: np.ndarray, majors: int, bits: int, first_row: np.ndarray, numbers: np.ndarray) -> None:
    """A slot of `first_row` holds one more than the row; 0 is free."""
    count = 0
    for row in range(len(keys)):
        major = keys[row] >> 32
        slot = (1 << bits) + major
        if not 0 <= major < majors or (first_row[slot] and keys[first_row[slot] - 1] != keys[row]):
            mixed = np.uint64(keys[row]) * np.uint64(0x9E3779B97F4A7C15)
            slot = np.int64((mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(64 - bits))
            while first_row[slot] and keys[first_row[slot] - 1] != keys[row]:
                slot = slot + 1 & (1 << bits) - 1
        if first_row[slot]:
            numbers[row] = numbers[first_row[slot] - 1]
        else:
            first_row[slot], numbers[row] = row + 1, count
            count += 1


def order_by_group(groups: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A stable counting sort. `starts` holds each group's first place, and is used up."""
    order = np.empty(len(groups), np.int32)
    _fill_order(groups, starts, order)
    return order


@lean_kernel
def _fill_order(groups: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    for row in range(len(groups)):
        order[starts[groups[row]]] = row
        starts[groups[row]] += 1


def window_bounds(
    groups: np.ndarray, times: np.ndarray, at_groups: np.ndarray, at_times: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each (group, time) asked, the flows of that group within `reach`. Both lists are sorted."""
    low, high = np.empty(len(at_groups), np.int32), np.empty(len(at_groups), np.int32)
    _fill_bounds(groups, times, at_groups, at_times, reach, low, high)
    return low, high


@lean_kernel
def _fill_bounds(
    groups: np.ndarray, times: np.ndarray, at_groups: np.ndarray, at_times: np.ndarray, reach: int, low: np.ndarray,
    high: np.ndarray,
) -> None:  # fmt: skip
    first = last = 0
    for at in range(len(at_groups)):
        group, time = at_groups[at], at_times[at]
        while first < len(groups) and (
            groups[first] < group or (groups[first] == group and times[first] < time - reach)
        ):
            first += 1
        while last < len(groups) and (groups[last] < group or (groups[last] == group and times[last] <= time + reach)):
            last += 1
        low[at], high[at] = first, last


def follows_mark(groups: np.ndarray, times: np.ndarray, marked: np.ndarray, reach: int) -> np.ndarray:
    """Whether an unmarked flow comes within `reach` after a marked one of its group. Flows are in time order."""
    latest, follows = np.full(int(groups.max(initial=0)) + 1, -(1 << 62), np.int64), np.zeros(len(groups), np.uint8)
    _fill_follows(groups, times, marked, reach, latest, follows)
    return follows


@lean_kernel
def _fill_follows(
    groups: np.ndarray, times: np.ndarray, marked: np.ndarray, reach: int, latest: np.ndarray, follows: np.ndarray
) -> None:
    for row in range(len(groups)):
        if marked[row]:
            latest[groups[row]] = times[row]
        else:
            follows[row] = times[row] - latest[groups[row]] <= reach


@lean_kernel
def gather(values: np.ndarray, order: np.ndarray, ordered: np.ndarray) -> None:
    """Unlike NumPy's `take` and `put`, these two make no wider copy of `order`."""
    for at in range(len(order)):
        ordered[at] = values[np.uint32(order[at])]


@lean_kernel
def scatter(ordered: np.ndarray, order: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(order)):
        values[np.uint32(order[at])] = ordered[at]


@lean_kernel
def _accumulate(values: np.ndarray, squared: bool, totals: np.ndarray) -> None:
    totals[0] = total = 0
    for at in range(len(values)):
        total += values[at] * values[at] if squared else values[at]
        totals[at + 1] = total


def running_totals(values: np.ndarray, squared: bool = False) -> np.ndarray:
    totals = np.empty(len(values) + 1, np.int64)
    _accumulate(values, squared, totals)
    return totals


@lean_kernel
def code_sums(
    how: int, totals: np.ndarray, squares: np.ndarray, low: np.ndarray, high: np.ndarray, codes: np.ndarray
) -> None:
    """Each window's code, from the running totals of its values. Only SPREAD reads those of their `squares`."""
    # The window's first flow has no gap inside it, and its first two have no change of gap.
    skipped = 1 if how == GAP else 2 if how == JITTER else 0
    for at in range(len(low)):
        first, last = np.uint32(min(low[at] + skipped, high[at])), np.uint32(high[at])
        total, count = np.float32(totals[last] - totals[first]), np.float32(max(high[at] - low[at] - skipped, 1))
        mean = total / count
        if how == TOTAL:
            codes[at] = _log_code(total)
        elif how == SHARE:
            codes[at] = _byte(np.float32(255) * mean)
        elif how == SPREAD:
            variance = np.float32(squares[last] - squares[first]) / count - mean * mean
            codes[at] = 0 if variance < np.float32(0.01) else _byte(np.float32(32) * np.sqrt(np.sqrt(variance)))
        elif how == JITTER:
            codes[at] = _byte(np.float32(32) * np.sqrt(mean)) if first < last else _NO_JITTER
        else:
            codes[at] = _byte(mean)


@lean_kernel
def code_tally(
    values: np.ndarray, low: np.ndarray, high: np.ndarray, tally: np.ndarray, share_alike: bool, codes: np.ndarray
) -> None:
    """How many distinct values each window holds, or else the share like the flow's. `tally` starts as zeros."""
    first = last = distinct = 0
    for at in range(len(low)):
        if high[at] - low[at] == 1:  # nearly every window of a spoofed flood
            codes[at] = 0 if share_alike else _log_code(1)
            continue
        while first < min(low[at], last):
            tally[values[first]] -= 1
            distinct -= tally[values[first]] == 0
            first += 1
        first, last = low[at], max(last, low[at])
        while last < high[at]:
            distinct += tally[values[last]] == 0
            tally[values[last]] += 1
            last += 1
        if share_alike:
            share = np.float64(np.float32(255) * np.float32(tally[values[at]] - 1)) / (high[at] - low[at])
            codes[at] = int(share + 0.5)
        else:
            codes[at] = _log_code(distinct)


_PAUSE_MS = 1_500, 4_000_000
_SAME_PAUSE_CODES = 2  # about a fifth


class Group:
    """The flows, laid out by one key and then by time."""

    def __init__(self, keys: np.ndarray, times: np.ndarray) -> None:
        sizes = np.bincount(keys)
        if (times[1:] < times[:-1]).any():
            by_time = np.argsort(times, kind="stable").astype(np.int32)
            self.order = by_time[order_by_group(keys[by_time], np.cumsum(sizes) - sizes)]
        else:
            self.order = order_by_group(keys, np.cumsum(sizes) - sizes)
        self._is_crowded = sizes.max(initial=0) > keyed.MARGIN_ROWS
        self.keys, self.times = self.ordered(keys), self.ordered(times, np.int64)

    def ordered(self, values: np.ndarray, dtype: type = np.int32) -> np.ndarray:
        ordered: np.ndarray = np.empty(len(values), dtype)
        gather(values, self.order, ordered)
        return ordered

    def windows(self, reach: str, around: "Group") -> tuple[np.ndarray, np.ndarray]:
        """That of a crowded key also ends where a run's margin does, so that it matters not where runs are cut."""
        low, high = window_bounds(self.keys, self.times, around.keys, around.times, REACH_MS[reach])
        if around is self and self._is_crowded:
            places = np.arange(len(low), dtype=np.int32)
            return np.maximum(low, places - keyed.MARGIN_ROWS), np.minimum(high, places + 1 + keyed.MARGIN_ROWS)
        return low, high

    @cached_property
    def gaps(self) -> np.ndarray:
        """The code of the time since the group's previous flow."""
        return log_code(np.diff(self.times, prepend=self.times[:1])).astype(np.int32)

    @cached_property
    def pauses(self) -> np.ndarray:
        """1 for each flow that begins a burst, within an hour of the group's last."""
        gaps, (shortest, longest) = np.diff(self.times, prepend=self.times[:1]), _PAUSE_MS
        return ((np.diff(self.keys, prepend=-1) == 0) & (gaps >= shortest) & (gaps <= longest)).astype(np.int32)

    @cached_property
    def beats(self) -> np.ndarray:
        """1 for each of those whose pause is about as long as the one before."""
        rows, beats = np.flatnonzero(self.pauses), np.zeros(len(self.keys), np.int32)
        follows = (np.diff(self.keys[rows]) == 0) & (np.diff(self.times[rows]) <= _PAUSE_MS[1])
        beats[rows[1:]] = follows & (np.abs(np.diff(self.gaps[rows])) <= _SAME_PAUSE_CODES)
        return beats


def distinct_near(
    keys: np.ndarray, times: np.ndarray, values: np.ndarray, reach: str, order: np.ndarray | None = None
) -> Question:
    """For each row, the log code of the number of distinct `values` of its key within reach."""
    return Question(partial(_count_distinct, reach), keys, {"time": times, "value": values}, order, REACH_MS[reach])


def _count_distinct(reach: str, keys: np.ndarray, columns: Columns) -> np.ndarray:
    group, numbers = Group(number_keys(keys), columns["time"]), number_keys(columns["value"])
    ordered, codes = np.empty(len(keys), np.uint8), np.empty((1, len(keys)), np.uint8)
    tally = np.zeros(len(keys) + 1, np.int32)
    code_tally(group.ordered(numbers), *group.windows(reach, around=group), tally, False, ordered)
    scatter(ordered, group.order, codes[0])
    return codes
