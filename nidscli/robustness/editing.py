"""Changing flows and their events together, so that the two still agree."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, whole
from nidscli.flows.addresses import as_addresses
from nidscli.flows.events import FlowFinder, flow_rows, in_time_order, take_flows, times_of
from nidscli.flows.naming import with_names
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable
from nidscli.protocols.events import FLOW, Events, schema

Traffic = tuple[FlowTable, Events]
_ROW = "row before the change"  # among a table's own columns, so that a flow is found again after sorting


def of_flows(part: pa.Table, flows: np.ndarray) -> np.ndarray:
    """A mask of the events that belong to the flows in the mask `flows`."""
    return np.append(flows, False)[flow_rows(part)]


def rewritten(part: pa.Table, rows: np.ndarray, **columns: object) -> pa.Table:
    """With new cells in the mask `rows`. A list, an array or a function of the old cell gives each its own."""
    count = int(rows.sum())
    places = from_numpy(np.where(rows, len(part) + rows.cumsum() - 1, np.arange(len(part))))
    for name, new in columns.items() if count else ():
        old = whole(part[name])
        if callable(new):
            new = list(map(new, old.filter(from_numpy(rows)).to_pylist()))
        cells = pa.array(new if isinstance(new, list | np.ndarray | pa.Array) else [new] * count, old.type)
        part = part.set_column(part.column_names.index(name), name, pa.concat_arrays([old, cells]).take(places))
    return part


def without_events(events: Events, flows: np.ndarray, *, but: tuple[str, ...] = ()) -> Events:
    """Less the events of the flows in the mask, but for those of some types."""
    kept = {
        name: part if name in but else part.filter(from_numpy(~of_flows(part, flows))) for name, part in events.items()
    }
    return {name: part for name, part in kept.items() if len(part)}


def with_events(table: FlowTable, events: Events, event_type: str, flows: np.ndarray, **columns: object) -> Events:
    """With a new event at the start of each of these flows. `columns` are as in `rewritten`."""
    blank = [pa.nulls(len(flows), field.type) for field in schema(event_type)]
    new = FlowFinder(table).with_flows(pa.Table.from_arrays(blank, schema=schema(event_type)), flows)
    new = rewritten(new, np.ones(len(flows), bool), time_ms=table[FIRST_SEEN][flows], **columns)
    return events | {event_type: pa.concat_tables([events[event_type], new]) if event_type in events else new}


def without_texts(table: FlowTable, flows: np.ndarray, *names: str) -> FlowTable:
    """Null in these text columns, for the flows in the mask."""
    places = from_numpy(np.arange(len(table)), ~flows)
    return replace(table, texts=table.texts | {name: table.text(name).take(places) for name in names})


def read_again(table: FlowTable, events: Events) -> Traffic:
    """In time order, and with the services and server names that a reading would take from these events."""
    table, events = take_flows(table, events, table.time_order())
    events = in_time_order(table, events)
    return with_names(FlowFinder(table), events), events


def moving_events(table: FlowTable, events: Events, change: Callable[[FlowTable], FlowTable]) -> Traffic:
    """Apply a change that knows only flows. Their events follow them in time, and to new clients and servers."""
    changed = change(replace(table, own=table.own | {_ROW: np.arange(len(table))}))
    new_rows = np.argsort(changed.own[_ROW], kind="stable")[-len(table) :]  # added flows have no number
    changed = replace(changed, own={name: column for name, column in changed.own.items() if name != _ROW})
    stretch = np.maximum(changed.duration_ms[new_rows], 1) / np.maximum(table.duration_ms, 1)
    moved = {}
    for name, part in events.items():
        linked = flow_rows(part) != MISSING
        old = flow_rows(part)[linked]
        new, elapsed = new_rows[old], times_of(part)[linked] - table[FIRST_SEEN][old]
        times = changed[FIRST_SEEN][new] + (elapsed * np.where(elapsed > 0, stretch[old], 1)).astype(np.int64)
        part = rewritten(part, linked, time_ms=times, **{FLOW: new})
        for end in ("src_ip", "dst_ip") if len(changed.hosts) > len(table.hosts) else ():
            hosts = changed.hosts[changed[end][new_rows]]
            readdressed = np.append((hosts != table.hosts[table[end]]).any(axis=1), False)[old]
            rows = linked.copy()
            rows[linked] = readdressed
            part = rewritten(part, rows, **{end: as_addresses(hosts[old[readdressed]])})
        moved[name] = part
    return changed, in_time_order(changed, moved)
