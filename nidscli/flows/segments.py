"""Flows and events in segments, so that no step needs all of them at once.

A segment is a run of consecutive flows in time order, with hosts of its own and with the events of those flows. An
event without a flow is in the last segment that starts at or before its time. A flow's id is its place among the flows
of all segments. No result depends on where they are cut.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, to_numpy
from nidscli.flows.addresses import unique_hosts
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable, concatenate, sorted_rows
from nidscli.protocols.events import EVENT_COLUMNS, FLOW, Events
from nidscli.tasks.spill import NO_SPILL, Spill

SEGMENT_ROWS = 200_000  # flows and events together, of an input that is too large for one segment
WHOLE_ROWS = 1_250_000  # so many fit in memory at once
_ENDS = ("src_ip", "dst_ip")


@dataclass(frozen=True, kw_only=True)
class Segment:
    """It is small to hand to a task."""

    flow_count: int
    untimed: int  # flows without a time, which come before all others
    event_counts: dict[str, int]
    parts: Sequence[Any]  # the FlowTable, and then a table for each type in `event_counts`

    @classmethod
    def of(cls, table: FlowTable, events: Events, spill: Spill = NO_SPILL) -> "Segment":
        return cls(
            flow_count=len(table),
            untimed=int(np.count_nonzero(table[FIRST_SEEN] == MISSING)),
            event_counts={event_type: len(part) for event_type, part in events.items()},
            parts=spill.keep([table, *events.values()]),
        )

    def __len__(self) -> int:
        return self.flow_count

    @property
    def rows(self) -> int:
        return self.flow_count + sum(self.event_counts.values())

    def flows(self) -> FlowTable:
        """As they were read: each source is the sender of the first packet."""
        return self.parts[0]

    def events(self, types: Collection[str] = EVENT_COLUMNS) -> Events:
        """In time order. Their column FLOW has a row of this segment, or MISSING."""
        return {name: self.parts[place] for place, name in enumerate(self.event_counts, 1) if name in types}


def first_ids(segments: Iterable[Segment]) -> list[int]:
    """The id of each segment's first flow, and then the number of all flows."""
    return list(accumulate(map(len, segments), initial=0))


def split(table: FlowTable, events: Events, spill: Spill = NO_SPILL, rows: int = SEGMENT_ROWS) -> Iterator[Segment]:
    """A table in time order, with its events, as segments of about so many flows and events."""
    flows = {name: to_numpy(part[FLOW], np.int64, MISSING) for name, part in events.items()}
    weights = 1 + sum(np.bincount(flow[flow >= 0], minlength=len(table)) for flow in flows.values())
    before = np.cumsum(np.broadcast_to(weights, len(table))) - weights
    starts = np.append(0, np.flatnonzero(np.diff(before // rows)) + 1)
    places = {}
    for name, flow in flows.items():
        times = to_numpy(events[name]["time_ms"], np.int64, MISSING)
        by_time = np.searchsorted(table[FIRST_SEEN][starts[1:]], times, "right")
        places[name] = np.where(flow >= 0, np.searchsorted(starts[1:], flow, "right"), by_time)
    for number, (start, end) in enumerate(pairwise([*starts.tolist(), len(table)])):
        its_events = {
            name: with_flows(events[name].take(from_numpy(chosen)), _moved(flows[name][chosen], -start))
            for name, place in places.items()
            if len(chosen := np.flatnonzero(place == number))
        }
        yield Segment.of(compact(table.take(np.arange(start, end))), its_events, spill)


def merged(segments: Sequence[Segment]) -> tuple[FlowTable, Events]:
    """All of them in memory at once."""
    return concatenate([segment.flows() for segment in segments]), merged_events(segments)


def merged_events(segments: Sequence[Segment]) -> Events:
    if len(segments) == 1:
        return segments[0].events()
    events = {}
    for name in EVENT_COLUMNS:
        parts = [
            with_flows(part, _moved(to_numpy(part[FLOW], np.int64, MISSING), first))
            for segment, first in zip(segments, first_ids(segments), strict=False)
            for part in segment.events([name]).values()
        ]
        if parts:
            whole = pa.concat_tables(parts)
            order = sorted_rows([to_numpy(whole[key], np.int64, MISSING) for key in ("time_ms", FLOW)], len(whole))
            events[name] = whole.take(from_numpy(order))
    return events


def in_address_order(table: FlowTable) -> FlowTable:
    """With its hosts numbered as `merged` numbers those of several segments, so that ties fall the same way."""
    high, low = table.hosts.T
    if ((high[1:] > high[:-1]) | ((high[1:] == high[:-1]) & (low[1:] > low[:-1]))).all():
        return table
    hosts, numbers = unique_hosts(table.hosts)
    numbers = np.append(numbers, np.int32(MISSING))
    return replace(table, hosts=hosts).with_columns(**{end: numbers[table[end]] for end in _ENDS if end in table})


def compact(table: FlowTable) -> FlowTable:
    """With only the hosts and names that its flows have, in the order that they had."""
    used = np.zeros(len(table.hosts) + 1, bool)  # the last is for a missing address
    for end in _ENDS:
        used[table[end]] = True
    numbers = np.append(np.cumsum(used[:-1]) - 1, MISSING)
    texts = {
        name: column.dictionary_decode().dictionary_encode() if pa.types.is_dictionary(column.type) else column
        for name, column in table.texts.items()
    }
    table = replace(table, hosts=table.hosts.compress(used[:-1], axis=0), texts=texts)
    return table.with_columns(**{end: numbers[table[end]] for end in _ENDS if end in table})


def with_flows(events: pa.Table, rows: np.ndarray) -> pa.Table:
    others = events.select([name for name in events.column_names if name != FLOW])
    return pa.Table.from_arrays([*others.columns, from_numpy(rows.astype(np.int64))], [*others.column_names, FLOW])


def _moved(rows: np.ndarray, by: int) -> np.ndarray:
    return np.where(rows == MISSING, MISSING, rows + by)
