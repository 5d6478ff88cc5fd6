"""Packets that several captures hold: a copy of a file, files cut with an overlap, or two sensors on one path."""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.frames import SECOND_NS
from nidscli.flows.captures.merging import MAX_OPEN_CAPTURES
from nidscli.flows.captures.repeats import Repeats

# How far apart two sensors may record one packet.
WINDOW_NS, REACH = SECOND_NS, 1 << 15
_MOST_OWED = 1 << 12  # so that a flood which only one sensor saw for a while does not hide its end in the other

# Of a series of identical packets: when the last was kept, and how many of those kept each tap has yet to show.
_SERIES = np.dtype([("kept_ns", np.int64), ("owed", np.uint16, MAX_OPEN_CAPTURES)])


class Overlaps:
    """Identical packets pair off between captures, so a retransmission or a flood is as large as in the fullest one."""

    def __init__(self) -> None:
        self._repeats, self._series = Repeats(REACH, WINDOW_NS, WINDOW_NS), np.zeros(REACH, _SERIES)
        self._begun = np.zeros(MAX_OPEN_CAPTURES, bool)  # by tap

    def find(self, batch: PacketBatch) -> np.ndarray:
        """Which packets another capture has already given."""
        first, is_copy = self._repeats.position, np.zeros(len(batch.packets), bool)
        _pair_off(batch.frames, batch.packets, self._repeats.find(batch), first, self._series, self._begun, is_copy)
        return is_copy


@lean_kernel
def _pair_off(
    frames: np.ndarray,
    packets: np.ndarray,
    distances: np.ndarray,
    first: int,
    ring: np.ndarray,
    begun: np.ndarray,
    is_copy: np.ndarray,
) -> None:
    for row in range(packets.size):
        frame, series = frames[packets[row].frame], ring[first + row & ring.size - 1]
        earlier = ring[first + row - distances[row] & ring.size - 1]
        goes_on = (distances[row] > 0) & (abs(frame.time_ns - earlier.kept_ns) <= WINDOW_NS)
        is_copy[row] = copied = goes_on & (earlier.owed[frame.tap] > 0)
        begun[frame.tap], simultaneous = True, frame.time_ns == earlier.kept_ns
        for tap in range(MAX_OPEN_CAPTURES):
            still_owed = goes_on & (begun[tap] | simultaneous | copied)  # a capture owes nothing from before its start
            series.owed[tap] = min(earlier.owed[tap] * still_owed + (not copied), _MOST_OWED)
        series.owed[frame.tap] = series.owed[frame.tap] - 1 if copied else 0
        series.kept_ns = earlier.kept_ns if copied else frame.time_ns
