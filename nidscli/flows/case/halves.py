"""Joins a request at the end of one input to its reply at the start of the next, where they were not read together."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_numpy, is_present, is_true, take, to_numpy, whole
from nidscli.flows.conversations import conversation_key, fingerprints, run_starts
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.table import MISSING, SYN, TCP, FlowTable, sorted_rows
from nidscli.protocols.events import Events

IS_NEW = "is_new"  # a column of events while they are merged
# The column that only a request fills, and the one that only a reply does. A DNS reply repeats its question.
_HALVES = {
    "dns": (None, "rcode"),
    "http": ("method", "status_code"),
    "tls": ("ja4", "version"),
    "ssh": ("client", "server"),
}
_SUMMED = ("client_messages", "server_messages", "client_turns_after_pause", "server_turns_after_pause")


def with_halves_joined(table: FlowTable, events: Events) -> Events:
    joined = {}
    for name, part in events.items():
        is_new, part = is_true(part[IS_NEW]), part.drop_columns(IS_NEW)
        if is_new.any() and not is_new.all() and len(table):
            if name in _HALVES:
                part = _joined(part, *_requests_and_replies(name, part, is_new))
            elif name == "dialogue":
                part = _joined(part, *_continued_dialogues(table, part, is_new))
        joined[name] = part
    return joined


def _neighbours(keys: list[np.ndarray], events: pa.Table, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The captured events that follow one another with the same keys, and come from different readings."""
    order = sorted_rows([*keys, times_of(events)], len(events))
    order = order[((flow_rows(events) != MISSING) & ~is_present(events["uid"]))[order]]
    follows = np.flatnonzero(~run_starts(order, keys)[1:] & (is_new[order[1:]] != is_new[order[:-1]]))
    return order[follows], order[follows + 1]


def _requests_and_replies(event_type: str, events: pa.Table, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    asks, answers = _HALVES[event_type]
    keys = [flow_rows(events)] + (
        [] if asks else [distinct(events["query"])[1], to_numpy(events["qtype"], np.int32, 0)]
    )
    earlier, later = _neighbours(keys, events, is_new)
    fits = ~is_present(events[answers])[earlier] & is_present(events[answers])[later]
    if asks:
        fits &= ~is_present(events[asks])[later]
    return earlier[fits], later[fits]


def _continued_dialogues(table: FlowTable, events: pa.Table, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A TCP connection is one dialogue, however many flows the timeouts make of it."""
    flows = flow_rows(events)
    earlier, later = _neighbours([fingerprints(conversation_key(table)).view(np.int64)[flows]], events, is_new)
    unopened = (table["protocol"] == TCP) & ((table["src2dst_tcp_flags"] | table["dst2src_tcp_flags"]) & SYN == 0)
    fits = (flows[earlier] == flows[later]) | unopened[flows[later]]
    earlier, later = earlier[fits], later[fits]
    for place in np.flatnonzero(earlier[1:] == later[:-1]):  # the new piece lay between two old ones
        earlier[place + 1] = earlier[place]
    return earlier, later


def _joined(events: pa.Table, earlier: np.ndarray, later: np.ndarray) -> pa.Table:
    if not len(earlier):
        return events
    donors, kept, columns = np.full(len(events), MISSING), np.ones(len(events), bool), []
    donors[earlier[::-1]], kept[later] = later[::-1], False
    for name in events.column_names:
        column = whole(events[name])
        if name in _SUMMED:
            counts = to_numpy(column, np.int32, 0)
            np.add.at(counts, earlier, counts[later])
            columns.append(from_numpy(counts))
        else:
            columns.append(pc.coalesce(column, take(column, donors)))
    return pa.Table.from_arrays(columns, schema=events.schema).filter(from_numpy(kept))
