"""What the first pass notes about each run of a capture's frames, so that a second can be short and agree with it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(kw_only=True, slots=True)
class Stretch:
    first_frame: int
    frames: int
    earliest_ns: int
    latest_ns: int
    place: range  # the bytes of the file that may be left out for it, if any
    borrowed_time: bool  # its first frame has the time of the last frame before it
    duplicates: np.ndarray | None = None  # a bit for each frame

    def is_duplicate(self) -> np.ndarray:
        if self.duplicates is None:
            return np.zeros(self.frames, bool)
        return np.unpackbits(self.duplicates, count=self.frames).view(bool)


def note_duplicates(stretches: Sequence[Stretch], numbers: np.ndarray) -> None:
    """`numbers` are those of frames, in ascending order."""
    while len(numbers):
        stretch = stretches[bisect_right(stretches, numbers[0], key=lambda stretch: stretch.first_frame) - 1]
        inside, numbers = np.split(numbers, [np.searchsorted(numbers, stretch.first_frame + stretch.frames)])
        is_duplicate = stretch.is_duplicate()
        is_duplicate[inside - stretch.first_frame] = True
        stretch.duplicates = np.packbits(is_duplicate)


class Revisit:
    """The part of one capture that a second pass reads, which wants the times between `edges`: on, off, on..."""

    def __init__(self, stretches: Sequence[Stretch], edges: np.ndarray) -> None:
        times = np.array([(stretch.earliest_ns, stretch.latest_ns) for stretch in stretches], np.int64).reshape(-1, 2)
        low, high = np.searchsorted(edges, times.T, side="right")
        wanted = (low < high) | (low & 1 == 1)
        self.is_needed = bool(wanted.any()) or not stretches
        self.gaps: list[range] = []
        read, lends_time = [], False
        for stretch, is_wanted in zip(reversed(stretches), wanted[::-1].tolist(), strict=True):
            if is_wanted or lends_time or not stretch.place:
                read.append(stretch)
                lends_time = stretch.borrowed_time
            else:
                self.gaps.append(stretch.place)
        self.gaps.reverse()
        # By the numbers that the frames get when the gaps are left out.
        self.is_duplicate: np.ndarray | None = None
        if self.is_needed and any(stretch.duplicates is not None for stretch in read):
            self.is_duplicate = np.concatenate([stretch.is_duplicate() for stretch in reversed(read)])
