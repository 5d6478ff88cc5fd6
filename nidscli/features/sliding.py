"""Statistics of a window that slides over each group of flows, in linear time.

Flows are laid out group by group, in time order, and flow i's window is `low[i]:high[i]`; both only move forward. Sums
are whole numbers and results are one-byte codes, so that they depend on nothing but the flows in the window.
"""

import numpy as np

from nidscli.compiled import kernel


def log_code(values: np.ndarray) -> np.ndarray:
    """8 * log2(1 + value) in one byte, read from the exponent and the first three bits of the float."""
    shifted = np.maximum(values, 0).astype(np.float32)
    shifted += 1
    bits = shifted.view(np.int32)
    bits >>= 20
    bits -= 127 << 3
    return np.minimum(bits, 255, out=bits).astype(np.uint8)


@kernel
def number_keys(keys: np.ndarray) -> np.ndarray:
    """Equal keys get equal numbers, counted from 0 in order of appearance."""
    bits = 4
    while 1 << bits < 2 * len(keys):
        bits += 1
    first_row = np.zeros(1 << bits, np.int32)  # one more than the row; 0 is a free slot
    numbers = np.empty(len(keys), np.int32)
    count = 0
    for row in range(len(keys)):
        mixed = np.uint64(keys[row]) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64((mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(64 - bits))
        while first_row[slot] and keys[first_row[slot] - 1] != keys[row]:
            slot = slot + 1 & (1 << bits) - 1
        if first_row[slot]:
            numbers[row] = numbers[first_row[slot] - 1]
        else:
            first_row[slot], numbers[row] = row + 1, count
            count += 1
    return numbers


@kernel
def order_by_group(groups: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A stable counting sort. `starts` holds each group's first place, and is used up."""
    order = np.empty(len(groups), np.int32)
    for row in range(len(groups)):
        order[starts[groups[row]]] = row
        starts[groups[row]] += 1
    return order


@kernel
def window_bounds(
    groups: np.ndarray, times: np.ndarray, at_groups: np.ndarray, at_times: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each (group, time) asked, the flows of that group within `reach`. Both lists are sorted."""
    low, high = np.empty(len(at_groups), np.int32), np.empty(len(at_groups), np.int32)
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
    return low, high


@kernel
def follows_mark(groups: np.ndarray, times: np.ndarray, marked: np.ndarray, reach: int) -> np.ndarray:
    """Whether an unmarked flow comes within `reach` after a marked one of its group. Flows are in time order."""
    latest, follows = np.full(groups.max() + 1, -(1 << 62), np.int64), np.zeros(len(groups), np.uint8)
    for row in range(len(groups)):
        if marked[row]:
            latest[groups[row]] = times[row]
        else:
            follows[row] = times[row] - latest[groups[row]] <= reach
    return follows


@kernel
def window_sums(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    sums = np.empty(len(low), np.float32)
    first = last = total = 0
    for at in range(len(low)):
        while last < high[at]:
            total += values[last]
            last += 1
        while first < low[at]:
            total -= values[first]
            first += 1
        sums[at] = total
    return sums


@kernel
def window_tally(values: np.ndarray, low: np.ndarray, high: np.ndarray, tally: np.ndarray, own: bool) -> np.ndarray:
    """How many distinct values each window holds or, with `own`, how many equal the flow's. `tally` starts as zeros."""
    counts = np.empty(len(low), np.int32)
    first = last = distinct = 0
    for at in range(len(low)):
        while last < high[at]:
            distinct += tally[values[last]] == 0
            tally[values[last]] += 1
            last += 1
        while first < low[at]:
            tally[values[first]] -= 1
            distinct -= tally[values[first]] == 0
            first += 1
        counts[at] = tally[values[at]] if own else distinct
    return counts
