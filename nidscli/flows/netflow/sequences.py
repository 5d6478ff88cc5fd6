"""Records that never reached the collector, as shown by the sequence numbers of the messages that did.

A message covers a range of numbers, and is linked to the one whose range begins where its own ends. A loss lies between
a message without a successor and a later one without a predecessor. So reordering and wrapping leave no gap, and a
restart leaves one that runs backwards.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nidscli.flows.netflow.messages import IPFIX, V5

LOST_RECORDS = "records that were lost before they were collected"
LOST_MESSAGES = "export messages that were lost before they were collected"
ADVICE = "The exporter's sequence numbers have gaps."
NEIGHBOURS = 1 << 16  # messages, among which one that came out of order is sought
REMEMBERED_MESSAGES = 1 << 19  # a message that comes again within half as many is known for a copy
_WRAP = 1 << 32
_MOST_PER_SECOND = 1_000_000  # a faster jump is a counter that began anew
_LONGEST_ACROSS_ZERO = 1 << 20
_CANDIDATES = 8  # several counters may run side by side


class Messages(NamedTuple):
    """A row for each message, in the order of arrival."""

    input: np.ndarray
    device: np.ndarray  # a number for the exporter's address and version
    domain: np.ndarray  # and one for those with the observation domain
    version: np.ndarray
    sequence: np.ndarray
    export_ms: np.ndarray
    uptime: np.ndarray
    flows: np.ndarray  # flow records
    records: np.ndarray  # all data records, options included
    templates: np.ndarray
    is_decoded: np.ndarray  # so that those counts are whole


class LossCounter:
    """Takes the messages as they come, and judges each amid its neighbours."""

    def __init__(self) -> None:
        self._losses: Counter[tuple[int, str]] = Counter()
        self._held: list[Messages] = []
        self._judged = 0  # of those

    def add(self, messages: Messages) -> None:
        self._held += [messages] if len(messages.input) else []
        if (count := sum(len(part.input) for part in self._held)) >= 4 * NEIGHBOURS:
            self._judge(count - NEIGHBOURS)

    def finish(self) -> Iterator[tuple[int, str, int]]:
        """(input, reason, count)"""
        if count := sum(len(part.input) for part in self._held):
            self._judge(count)
        return ((*key, count) for key, count in self._losses.items())

    def _judge(self, end: int) -> None:
        messages = Messages(*map(np.concatenate, zip(*self._held, strict=True)))
        is_due = np.zeros(len(messages.input), bool)
        is_due[self._judged : end] = True
        for number, reason, count in _count_losses(messages, is_due):
            self._losses[number, reason] += count
        self._held, self._judged = [Messages(*(column[-2 * NEIGHBOURS :].copy() for column in messages))], NEIGHBOURS


def _count_losses(messages: Messages, is_due: np.ndarray) -> Iterator[tuple[int, str, int]]:
    """Those before the messages that are due, by the way of counting that links most of each device's messages."""
    order = np.argsort(messages.export_ms, kind="stable")
    messages, is_due = Messages(*(column[order] for column in messages)), is_due[order]
    senders, sender = np.unique_inverse(messages.input << 32 | messages.device)
    best = np.zeros((3, len(senders)), np.int64) - [[1], [0], [0]]  # links, lost, whether it counts messages
    for counter, start, step in _conventions(messages):
        is_linked, lost = _gaps(messages, counter, start, step)
        found = np.array([np.bincount(sender, values) for values in (is_linked, lost * is_due, step != 1)]).astype(
            np.int64
        )
        found[2] = (found[2] == 0) & (np.bincount(sender, messages.flows != 1) > 0)
        best = np.where(found[0] > best[0], found, best)
        if not best[1].any():
            return
    for key, lost_count, counts_messages in zip(senders.tolist(), *best[1:].tolist(), strict=True):
        yield key >> 32, LOST_MESSAGES if counts_messages else LOST_RECORDS, lost_count


def _conventions(messages: Messages) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Whose counter it is, the first number that each message covers, and how many. The standards' way is first.

    Vendors count messages for records and the reverse, leave options out or put templates in, give the count after
    the message, and share one counter between domains.
    """
    each, records = np.ones_like(messages.records), messages.records
    yield messages.domain, messages.sequence, np.where(np.isin(messages.version, (V5, IPFIX)), records, each)
    for counter in (messages.domain, messages.device):
        yield counter, messages.sequence, each
        for step in (records, messages.flows, records + messages.templates):
            yield counter, messages.sequence, step
            yield counter, (messages.sequence - step) % _WRAP, step


def _gaps(
    messages: Messages, counter: np.ndarray, start: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each message, whether the very next one is its successor, and how many numbers are missing before it."""
    is_linked, lost = np.zeros((2, len(start)), np.int64)
    rows = np.flatnonzero((step > 0) | ~messages.is_decoded)
    if not len(rows):
        return is_linked, lost
    # A gap between two files is the user's choice of files, so only their links cross them.
    rows = rows[np.lexsort((messages.input[rows], counter[rows]))]
    found, counter = Messages(*(column[rows] for column in messages)), counter[rows]
    start, end = start[rows], (start + step)[rows] % _WRAP
    is_linked[rows[:-1]] = (end[:-1] == start[1:]) & (counter[:-1] == counter[1:])
    has_successor, has_predecessor = _links(counter << 32 | start, counter << 32 | end, found.export_ms)
    ends, starts = np.flatnonzero(~has_successor), np.flatnonzero(~has_predecessor)
    if not len(starts):
        return is_linked, lost
    before = ends[:, None]
    after = starts[np.minimum(np.searchsorted(starts, before, side="right") + np.arange(_CANDIDATES), len(starts) - 1)]
    stream = np.cumsum(np.diff(counter << 32 | found.input, prepend=-1) != 0) - 1
    jump = np.where((after > before) & (stream[after] == stream[before]), (start[after] - end[before]) % _WRAP, _WRAP)
    nearest = np.arange(len(ends)), jump.argmin(axis=1)
    after, jump = after[nearest], jump[nearest]
    is_loss = (jump < _WRAP // 2) & _may_be_loss(found, stream, ends, after, jump)
    is_loss &= (start[after] > end[ends]) | ((start[after] > 0) & (jump <= _LONGEST_ACROSS_ZERO))
    least = np.full(len(rows), _WRAP)
    np.minimum.at(least, after[is_loss], jump[is_loss])
    lost[rows] = least % _WRAP
    return is_linked, lost


def _links(start: np.ndarray, end: np.ndarray, time_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which messages have a successor, and which a predecessor. After a restart a number comes again, so two messages
    are linked only if each is the other's nearest in time."""
    numbers = np.unique_inverse(np.stack([end, start])).inverse_indices
    places = numbers.astype(np.int64) << 32 | np.unique_inverse(time_ms).inverse_indices
    (ends, of_end), (starts, of_start) = np.unique_inverse(places[0]), np.unique_inverse(places[1])
    successor = np.minimum(np.searchsorted(starts, ends), len(starts) - 1)
    predecessor = np.searchsorted(ends, starts, side="right") - 1
    is_linked = (starts[successor] >> 32 == ends >> 32) & (predecessor[successor] == np.arange(len(ends)))
    return is_linked[of_end], np.isin(of_start, successor[is_linked])


def _may_be_loss(
    messages: Messages, stream: np.ndarray, before: np.ndarray, after: np.ndarray, jump: np.ndarray
) -> np.ndarray:
    """Not across a reboot or a message of unknown size, and not beside templates that were saved from another time."""

    def count(chosen: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        running = np.append(0, np.cumsum(chosen))
        return running[last + 1] - running[first]

    first, last = np.searchsorted(stream, stream[before]), np.searchsorted(stream, stream[after], side="right") - 1
    amid_flows = (count(messages.flows > 0, first, before) > 0) & (count(messages.flows > 0, after, last) > 0)
    seconds = (messages.export_ms[after] - messages.export_ms[before]) // 1000 + 1
    is_possible = (messages.uptime[after] >= messages.uptime[before]) & (jump <= _MOST_PER_SECOND * seconds)
    return amid_flows & is_possible & (count(~messages.is_decoded, before, after) == 0)
