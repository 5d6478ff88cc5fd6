"""Where flows are cut into windows: content-defined chunking, so that a cut depends only on the traffic near it.

The point before each flow has a priority: first the length of the pause there, then a hash. A run of flows that is too
long for one window is cut at its point of highest priority, and so on within each half.
"""

from dataclasses import dataclass

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.features.catalog import REACH_MS
from nidscli.features.extraction import Features
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable

LONGEST_WINDOW_MS = max(REACH_MS.values())
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Place:
    """Where some flows lie among all."""

    first: int  # the id of the first
    untimed: int  # all flows without a time
    in_millisecond: int  # the earlier flows that share the start of the first

    def after(self, flows: FlowTable | Features, rows: int) -> "Place":
        """That of the flows from this row on."""
        starts = flows[FIRST_SEEN][: rows + 1]
        same = int(np.count_nonzero(starts[:rows] == starts[-1:]))
        return Place(self.first + rows, self.untimed, same + self.in_millisecond * (same == rows))


def deciding_flows(most_flows: int) -> int:
    """So many flows on each side of a flow decide its window."""
    return 2 * most_flows + 3


def window_starts(flows: FlowTable | Features, most_flows: int, place: Place | None = None) -> np.ndarray:
    """The first row of each window of flows in time order. Those without a time come first, and are cut evenly."""
    times = flows[FIRST_SEEN]
    untimed = int(np.count_nonzero(times == MISSING))
    place = place or Place(0, untimed, 0)
    starts, times = even_starts(place.untimed, most_flows) - place.first, times[untimed:]
    starts = starts[(starts >= 0) & (starts < untimed)]
    if not len(times):
        return starts
    is_start = np.arange(len(times)) == 0
    if len(times) > most_flows or times[-1] - times[0] > LONGEST_WINDOW_MS:
        keys = [flows[name][untimed:] for name in ("src_port", "dst_port", "src2dst_packets")]
        priorities = _priorities(times, keys, 0 if untimed else place.in_millisecond)
        _mark_cuts(times, priorities, most_flows, LONGEST_WINDOW_MS, is_start)
    return np.append(starts, untimed + np.flatnonzero(is_start))


def even_starts(flows: int, most_flows: int) -> np.ndarray:
    """As few windows as will do, of even size, so that the last is not a stub with no neighbours in it."""
    count = -(-flows // most_flows)
    return flows * np.arange(count) // max(count, 1)


def _priorities(times: np.ndarray, keys: list[np.ndarray], earlier_in_millisecond: int) -> np.ndarray:
    """Addresses play no part, and the clock only among flows that nothing else tells apart."""
    pauses = np.diff(times, prepend=times[0])
    octave = np.where(pauses > LONGEST_WINDOW_MS, 63, np.frexp(pauses)[1]).astype(np.uint64)
    rows = np.arange(len(times))
    place_in_millisecond = rows - np.maximum.accumulate(np.where(pauses > 0, rows, -earlier_in_millisecond))
    content, clock = _hash([*keys, place_in_millisecond]), _hash([times])
    return octave << np.uint64(58) | content >> np.uint64(30) << np.uint64(24) | clock >> np.uint64(40)


def _hash(columns: list[np.ndarray]) -> np.ndarray:
    hashes = np.ones(len(columns[0]), np.uint64)
    for column in (*columns, columns[0]):
        hashes += column.astype(np.uint64)
        hashes *= _MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes


@lean_kernel
def _mark_cuts(times: np.ndarray, priority: np.ndarray, most_flows: int, longest_ms: int, is_start: np.ndarray) -> None:
    """A point is cut if the run of flows in which it has the highest priority is too long."""
    for point in range(1, len(times)):
        first, end = point - 1, point + 1  # the run so far, which grows both ways until it meets higher points
        while end - first <= most_flows and times[end - 1] - times[first] <= longest_ms:
            if end < len(times) and priority[end] <= priority[point]:
                end += 1
            elif first > 0 and priority[first] < priority[point]:
                first -= 1
            else:
                break
        is_start[point] = end - first > most_flows or times[end - 1] - times[first] > longest_ms
