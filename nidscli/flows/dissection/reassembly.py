"""TCP segments put in order, each byte once. Where two segments overlap, the one that was passed on first counts.

A segment that comes early is held until the hole before it is filled. The hole becomes a gap when the peer
acknowledges it, when too many segments wait behind it or for too long, or when the connection ends.
"""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.dissection.growing import grown
from nidscli.flows.dissection.tracking import CLOSE, DATAGRAM, GAP, HELD_DATA, SEGMENT, STOP_WAITING
from nidscli.octets import append_bytes, pack_in_place
from nidscli.protocols.columns import joined

MAX_HELD_SEGMENTS = 1024  # of one direction
MAX_WAIT_NS = 60 * 10**9
_LEAST_ROOM = 1 << 22

_QUEUE = np.dtype(
    [
        ("expected", np.int64),
        ("unbroken_from", np.int64),  # all from here to the end of the last held segment is held
        ("first", np.int32),
        ("last", np.int32),
        ("held", np.int32),
    ],
    align=True,
)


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
            self.compact(len(segments), captured)
            segments = joined([self._overdue(int(segments["time_ns"].min(initial=1 << 62))), segments])
        ordered = np.empty(2 * (len(segments) + self._held_count) + 1, SEGMENT)
        count, self._held_count, self.held_bytes = _order(
            data, segments, self.queues, self._held, self._next, self._held_count, self.held_data, self.held_bytes,
            ordered,
        )  # fmt: skip
        return ordered[:count]

    def _overdue(self, now_ns: int) -> np.ndarray:
        held = self._held[1 : self._held_count]
        overdue = held.compress(now_ns - held["time_ns"] > MAX_WAIT_NS)
        overdue["kind"] = STOP_WAITING
        return overdue

    def compact(self, more_segments: int = 0, more_bytes: int = 0) -> None:
        """Let go of what was passed on."""
        waiting = self._next[: self._held_count] >= 0
        rows, held = np.cumsum(waiting, dtype=np.int32) - 1, self._held[: self._held_count].compress(waiting)
        streams = held["stream"][1:]
        for end in ("first", "last"):
            self.queues[end][streams] = rows[self.queues[end][streams]]
        held["start"] = pack_in_place(self.held_data, held["start"], held["captured"])
        self._next[: len(held)] = rows[self._next[: self._held_count][waiting]]
        self._held[: len(held)], self._held_count = held, len(held)
        self._held, self._next = (grown(array, 2 * (len(held) + more_segments)) for array in (self._held, self._next))
        self.held_bytes = int(held["captured"].sum())
        self.held_data = grown(self.held_data, self.held_bytes * 3 // 2 + more_bytes + _LEAST_ROOM)


@subroutine
def _drop_repeated(segment: np.record, until: int) -> bool:
    """Take off its bytes before this position. Gives whether any are left."""
    repeated = min(max(until - segment.position, 0), segment.length)
    segment.position, segment.length = segment.position + repeated, segment.length - repeated
    segment.start += min(repeated, segment.captured)
    segment.captured = max(segment.captured - repeated, 0)
    return segment.length > 0


@subroutine
def _pass_on(segment: np.record, queue: np.record, ordered: np.ndarray, count: int) -> int:
    if segment.position > queue.expected:
        ordered[count] = segment
        gap = ordered[count]
        gap.kind, gap.captured, gap.length = GAP, 0, min(segment.position - queue.expected, 1 << 30)
        queue.expected, count = segment.position, count + 1
    ordered[count] = segment
    has_news = _drop_repeated(ordered[count], queue.expected)
    queue.expected += ordered[count].length
    return count + has_news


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
        if not queue.held or position > held[queue.last].position + held[queue.last].length:
            queue.unbroken_from = position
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
        if segment.acknowledged > queues[segment.stream ^ 1].expected and segment.kind != STOP_WAITING:
            count = _release(queues[segment.stream ^ 1], segment.acknowledged, held, following, ordered, count)
        until, last = int64(0), held[queue.last if queue.held else 0]
        if segment.kind == STOP_WAITING:
            until = segment.position
        elif segment.position <= queue.expected:
            count = _pass_on(segment, queue, ordered, count)
        elif queue.unbroken_from > segment.position or _drop_repeated(segment, last.position + last.length):
            held[held_count] = segment
            held[held_count].kind, held[held_count].start = HELD_DATA, held_bytes
            held_bytes = append_bytes(held_data, held_bytes, data[segment.start : segment.start + segment.captured])
            _insert(held_count, queue, held, following)
            held_count += 1
            until = held[queue.first].position if queue.held > MAX_HELD_SEGMENTS else 0
        count = _release(queue, until, held, following, ordered, count)
    return count, held_count, held_bytes
