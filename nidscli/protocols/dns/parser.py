"""DNS messages to events: one for each question, with the reply to it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nidscli.arrow import take
from nidscli.compiled import int64, lean_kernel
from nidscli.protocols.columns import MAX_TEXT_BYTES, joined, lists, named, numbers, texts
from nidscli.protocols.dns.records import ENTRY, MAX_ANSWERS, MAX_QUESTIONS, ROOM_FOR_MESSAGE, read_messages
from nidscli.protocols.parser import Messages, Transactions
from nidscli.protocols.services import SERVICE_NAMES

_SEARCHED_QUERIES = 32  # of those with a reply's id, the latest


class DnsParser:
    def __init__(self) -> None:
        self.unparsed = self._text_bytes = 0
        self._entries: list[np.ndarray] = []
        self._names: list[pa.Array] = []
        self._answers: list[pa.Array] = []

    def add(self, messages: Messages) -> None:
        rows = messages.rows
        while len(rows) and self._text_bytes < MAX_TEXT_BYTES:
            entries = np.empty(2 * len(rows) + MAX_QUESTIONS, ENTRY)
            names, answers = (np.empty((size, 2), np.int32) for size in (len(entries), 4 * len(rows) + MAX_ANSWERS))
            text = np.empty(128 * len(rows) + 2 * ROOM_FOR_MESSAGE, np.uint8)
            done, unreadable, count, answer_count = read_messages(messages.data, rows, entries, names, answers, text)
            rows, self.unparsed = rows[done:], self.unparsed + unreadable
            self._entries.append(joined([entries[:count]]))
            self._names.append(texts(text, names[:count]))
            self._answers.append(texts(text, answers[:answer_count]))
            self._text_bytes += self._names[-1].nbytes + self._answers[-1].nbytes
        self.unparsed += len(rows)

    def finish(self, connections: np.ndarray) -> Iterator[Transactions]:
        entries = joined(self._entries)
        keys = entries["connection"].astype(np.int64) << 17 | entries["id"].astype(np.int64) << 1
        keys |= entries["server_asks"]
        replies = np.where(entries["rcode"] >= 0, np.arange(len(entries)), -1)
        stands_alone = np.ones(len(entries), bool)
        _pair(entries, keys, np.argsort(keys, kind="stable"), replies, stands_alone)
        rows = np.flatnonzero(stands_alone)
        asked, replies = entries.take(rows), replies[rows]
        # An announcement to a group has no client, and stays its sender's.
        announced = _is_group(connections["addresses"][asked["connection"], 1])
        answered = np.where(asked["answers"] > 0, rows, replies)
        columns = {
            "service": named(asked["service"], SERVICE_NAMES),
            "query": take(pa.concat_arrays(self._names), rows),
            "qtype": numbers(asked["qtype"], np.int32),
            "rcode": numbers(np.where(replies >= 0, entries["rcode"][replies], -1), np.int32),
            "answers": take(lists(pa.concat_arrays(self._answers), entries["answers"]), answered),
        }
        yield Transactions("dns", asked["connection"], asked["time_ns"], columns, asked["server_asks"] & ~announced)


def _is_group(halves: np.ndarray) -> np.ndarray:
    return (halves[:, 0] >> 56 == 0xFF) | (halves[:, 0] == 0) & (halves[:, 1] >> 28 == 0xFFFFE)


@lean_kernel
def _pair(
    entries: np.ndarray, keys: np.ndarray, order: np.ndarray, replies: np.ndarray, stands_alone: np.ndarray
) -> None:
    """Give each reply to the latest unanswered query of its id and name."""
    for place in range(order.size):
        row = order[place]
        if entries[row].rcode < 0:
            continue
        before = int64(place - 1)
        while before >= max(place - _SEARCHED_QUERIES, 0) and keys[order[before]] == keys[row]:
            query, name_hash = order[before], entries[row].name_hash
            if (replies[query] < 0) & ((name_hash == 0) | (name_hash == entries[query].name_hash)):
                replies[query], stands_alone[row] = row, False
                break
            before -= 1
