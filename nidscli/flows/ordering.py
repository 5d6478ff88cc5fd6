"""The one order of all flows, and the sorting of partitions into it: a sample sort, whose ranges become segments."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, to_numpy
from nidscli.flows.lots import flows_apart
from nidscli.flows.segments import with_flows
from nidscli.flows.shuffle import rows_by_group
from nidscli.flows.table import LEADING_COLUMNS, MISSING, FlowTable, concatenate, sorted_rows
from nidscli.protocols.events import EVENT_COLUMNS, FLOW, Events

Sorted = tuple[FlowTable, Events]
PLACE = "place"  # a column that, where it is present, gives the order in place of the time
SAMPLES_A_RANGE = 256


def sort_in_place(table: FlowTable) -> tuple[FlowTable, np.ndarray]:
    """The table in order, and where each of its rows was."""
    order = np.argsort(table.columns[PLACE], kind="stable") if PLACE in table else table.time_order(by_address=True)
    for columns in (table.columns, table.own, table.names):
        for name, column in columns.items():  # one at a time, so that the table is never held twice
            columns[name] = column.take(order)
    texts = {name: column.take(from_numpy(order)) for name, column in table.texts.items()}
    return replace(table, texts=texts, labels=None if table.labels is None else table.labels[order]), order


def blank(table: FlowTable) -> FlowTable:
    """No rows, but the same columns."""
    return flows_apart(table, slice(0))


def samples(table: FlowTable, events: Events, range_rows: int) -> np.ndarray:
    """Keys at even steps through the flows and events, of which `range_rows` are to make a range."""
    step, weights, flowless = max(range_rows // SAMPLES_A_RANGE, 1), np.ones(len(table), np.int64), []
    for part in events.values():
        flows = _flows(part)
        weights += np.bincount(flows[flows != MISSING], minlength=len(table))
        flowless.append(_times(part)[flows == MISSING][step // 2 :: step])
    rows = np.searchsorted(np.cumsum(weights), np.arange(step // 2, weights.sum(), step), side="right")
    keys = np.column_stack([column[rows] for column in _key(table)]).astype(np.int64)
    times = np.concatenate([keys[:0, 0], *flowless])
    return np.vstack([keys, np.column_stack([times, np.full((len(times), keys.shape[1] - 1), MISSING)])])


def splitters(sampled: Sequence[np.ndarray], range_rows: int) -> np.ndarray:
    """The first key of each range but the first."""
    keys = np.vstack(sampled)
    ranges = -(-len(keys) // min(SAMPLES_A_RANGE, range_rows))
    return np.unique(
        keys[sorted_rows(list(keys.T), len(keys))][np.arange(1, ranges) * len(keys) // max(ranges, 1)], axis=0
    )


def cut(table: FlowTable, events: Events, firsts: np.ndarray) -> Iterator[Sorted]:
    """A partition that is in order, in the ranges that begin at `firsts`."""
    key, each = _key(table), range(len(table))
    starts = [bisect_left(each, first, key=lambda row: [one[row] for one in key]) for first in firsts.tolist()]
    members = {}
    for event_type, part in events.items():
        flows, by_time = _flows(part), np.searchsorted(firsts[:, 0], _times(part), side="right")
        ranges = np.where(flows == MISSING, by_time, np.searchsorted(starts, flows, side="right"))
        members[event_type] = flows, rows_by_group(ranges, len(firsts) + 1)
    for number, (start, end) in enumerate(pairwise([0, *starts, len(table)])):
        its_events = {
            event_type: with_flows(events[event_type].take(from_numpy(rows)), np.maximum(flows[rows] - start, MISSING))
            for event_type, (flows, by_range) in members.items()
            if len(rows := by_range[number])
        }
        yield flows_apart(table, slice(start, end)), its_events


def merge(parts: list[Sorted]) -> Sorted:
    """One range of all partitions. Empties `parts`."""
    firsts = np.cumsum([0, *(len(table) for table, _ in parts)]).tolist()
    table, batches = concatenate([table for table, _ in parts]), [events for _, events in parts]
    parts.clear()
    table, order = sort_in_place(replace(table, columns=dict(table.columns)))
    rows = np.full(len(table) + 1, MISSING)
    rows[order] = np.arange(len(order))
    events = {}
    for event_type in EVENT_COLUMNS:
        if found := [(batch[event_type], first) for batch, first in zip(batches, firsts) if event_type in batch]:  # noqa: B905
            from nidscli.flows.events import in_event_order

            moved = [np.where((flows := _flows(part)) == MISSING, MISSING, flows + first) for part, first in found]
            stacked = pa.concat_tables([part for part, _ in found])
            events[event_type] = in_event_order(with_flows(stacked, rows[np.concatenate(moved)]))
    return table, events


def _key(table: FlowTable) -> list[np.ndarray]:
    return [table.columns[PLACE]] if PLACE in table else [table[name] for name in LEADING_COLUMNS]


def _flows(events: pa.Table) -> np.ndarray:
    return to_numpy(events[FLOW], np.int64, MISSING)


def _times(events: pa.Table) -> np.ndarray:
    return to_numpy(events["time_ms"], np.int64, MISSING)
