"""TCP segments put in order, each byte once. Where two segments overlap, the one that was passed on first counts.

A segment that comes early is held until the hole before it is filled. The hole becomes a gap when the peer
acknowledges it, when too many segments wait behind it, or when the connection ends.
"""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.dissection.growing import grown
from nidscli.flows.dissection.tracking import CLOSE, DATAGRAM, GAP, HELD_DATA, SEGMENT
from nidscli.octets import append_bytes, gather_bytes

MAX_HELD_SEGMENTS = 1024  # of one direction

_QUEUE = np.dtype([("expected", np.int64), ("first", np.int32), ("last", np.int32), ("held", np.int32)], align=True)


class Reassembly:
    def __init__(self) -> None:
        self.queues = np.zeros(0, _QUEUE)  # by stream
        self.held_data = np.zeros(0, np.uint8)
        self.held_bytes = 0  # with what was passed on since the last compaction
        self._held = np.zeros(1, SEGMENT)  # row 0 stands for none
        self._next = np.zeros(1, np.int32)  # each held segment's successor; -1 once it was passed on
        self._held_count = 1

    def order(self, data: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """Segments that follow one another, and the gaps between them. HELD_DATA lies in `held_data`."""
        captured = int(segments["captured"].sum())
        if self.held_bytes + captured > len(self.held_data) or self._held_count + len(segments) > len(self._held):
            self._compact(len(segments), captured)
        ordered = np.empty(2 * (len(segments) + self._held_count), SEGMENT)
        count, self._held_count, self.held_bytes = _order(
            data, segments, self.queues, self._held, self._next, self._held_count, self.held_data, self.held_bytes,
            ordered,
        )  # fmt: skip
        return ordered[:count]

    def _compact(self, more_segments: int, more_bytes: int) -> None:
        waiting = self._next[: self._held_count] >= 0
        rows, held = np.cumsum(waiting, dtype=np.int32) - 1, self._held[: self._held_count][waiting]
        streams = np.unique(held["stream"][1:])
        for end in ("first", "last"):
            self.queues[end][streams] = rows[self.queues[end][streams]]
        data, held["start"] = gather_bytes(self.held_data, held["start"], held["captured"])
        self._next = grown(rows[self._next[: self._held_count][waiting]], len(held) + more_segments)
        self._held, self._held_count = grown(held, len(held) + more_segments), len(held)
        self.held_data, self.held_bytes = grown(data, len(data) + more_bytes), len(data)

    def forget(self) -> None:
        """Let go of what was passed on."""
        self._compact(0, 0)


@subroutine
def _pass_on(segment: np.record, queue: np.record, ordered: np.ndarray, count: int) -> int:
    if segment.position > queue.expected:
        ordered[count] = segment
        gap = ordered[count]
        gap.kind, gap.captured, gap.length = GAP, 0, min(segment.position - queue.expected, 1 << 30)
        queue.expected, count = segment.position, count + 1
    repeated = queue.expected - segment.position
    if repeated >= segment.length:
        return count
    ordered[count] = segment
    rest = ordered[count]
    rest.start, rest.length = rest.start + min(repeated, rest.captured), rest.length - repeated
    rest.captured = max(rest.captured - repeated, 0)
    queue.expected += rest.length
    return count + 1


@subroutine
def _release(
    queue: np.record, until: int, held: np.ndarray, following: np.ndarray, ordered: np.ndarray, count: int
) -> int:
    """Pass on the held segments that start by `until`, and those that join on."""
    while queue.held and held[queue.first].position <= max(until, queue.expected):
        row = queue.first
        count = _pass_on(held[row], queue, ordered, count)
        queue.first, queue.held, following[row] = following[row], queue.held - 1, -1
    return count


@subroutine
def _insert(row: int, queue: np.record, held: np.ndarray, following: np.ndarray) -> None:
    position = held[row].position
    if not queue.held or position < held[queue.first].position:
        following[row], queue.first = queue.first if queue.held else 0, row
    else:
        before = queue.last if position >= held[queue.last].position else queue.first
        while following[before] and held[following[before]].position <= position:
            before = following[before]
        following[row], following[before] = following[before], row
    if not following[row]:
        queue.last = row
    queue.held += 1


@lean_kernel
def _order(
    data: np.ndarray,
    segments: np.ndarray,
    queues: np.ndarray,
    held: np.ndarray,
    following: np.ndarray,
    held_count: int,
    held_data: np.ndarray,
    held_bytes: int,
    ordered: np.ndarray,
) -> tuple[int, int, int]:
    count = int64(0)
    for row in range(segments.size):
        segment = segments[row]
        queue = queues[segment.stream]
        if (segment.kind == DATAGRAM) | (segment.kind == CLOSE):
            if segment.kind == CLOSE:  # of both directions
                for stream in range(segment.stream, segment.stream + 2):
                    count = _release(queues[stream], int64(1 << 62), held, following, ordered, count)
            ordered[count], count = segment, count + 1
            continue
        count = _release(queues[segment.stream ^ 1], segment.acknowledged, held, following, ordered, count)
        until = int64(0)
        if segment.position <= queue.expected:
            count = _pass_on(segment, queue, ordered, count)
        else:
            held[held_count] = segment
            held[held_count].kind, held[held_count].start = HELD_DATA, held_bytes
            held_bytes = append_bytes(held_data, held_bytes, data[segment.start : segment.start + segment.captured])
            _insert(held_count, queue, held, following)
            held_count += 1
            until = held[queue.first].position if queue.held > MAX_HELD_SEGMENTS else 0
        count = _release(queue, until, held, following, ordered, count)
    return count, held_count, held_bytes
