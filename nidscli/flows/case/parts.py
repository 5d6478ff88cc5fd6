"""Flows and events to a case's Parquet files, and back.

`flows/` and `events/TYPE/` have the columns of `nids flows` and `nids events`, and so no secrets. What else a scan
needs is under `internal/`. Events find their flows again as they did when they were first read.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nidscli.arrow import distinct, from_numpy, from_texts, to_numpy, whole
from nidscli.errors import InputError
from nidscli.flows.addresses import as_hosts, parse_addresses, unique_hosts
from nidscli.flows.case.folder import DETAILS, FLOWS, Case, events_folder
from nidscli.flows.case.manifest import Part
from nidscli.flows.conversations import COUNTERS, detail, with_details
from nidscli.flows.events import FlowFinder, flow_rows, in_time_order, times_of
from nidscli.flows.host_keys import end_keys
from nidscli.flows.segments import with_flows
from nidscli.flows.streams import os_cause
from nidscli.flows.table import COLUMNS, FIRST_SEEN, LAST_SEEN, MISSING, TEXT_COLUMNS, FlowTable, missing_value
from nidscli.flows.tables.layout import NAME_FIELDS
from nidscli.flows.write import write_flows
from nidscli.flows.write_events import shown_columns
from nidscli.protocols.events import ADDRESS, EVENT_COLUMNS, Events, schema
from nidscli.tasks.keyed import mix
from nidscli.tasks.runner import side_by_side

PART_ROWS = 100_000  # flows and events together
IN_PIECES = "in_pieces"  # among a flow's columns: 1 if it was made of packets or one-way records, and so may go on
_ESTIMATED = "estimated_split"
_ENDS = ("src_ip", "dst_ip")
_PASSWORD = "password_number"


class Stored(NamedTuple):
    table: FlowTable
    events: Events


def ends_of(table: FlowTable) -> np.ndarray:
    return np.maximum(table[FIRST_SEEN], table[LAST_SEEN])


def starts_of(table: FlowTable) -> np.ndarray:
    """A log's row is whole, however long ago its connection began."""
    return np.where(detail(table, IN_PIECES) == 1, table[FIRST_SEEN], ends_of(table))


def flow_keys(table: FlowTable) -> np.ndarray:
    """The same in every table, and whichever way a flow is turned."""
    ends = (mix(host, table[port]) for host, port in zip(end_keys(table), ("src_port", "dst_port"), strict=True))
    return mix(np.add(*ends), table["protocol"], table[FIRST_SEEN])


def dates_of(stored: Stored) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The times by which flows and events are put into parts. A flow's is its end, and its events stay with it."""
    ends, dates = np.append(ends_of(stored.table), MISSING), {}
    for name, part in stored.events.items():
        flows = flow_rows(part)
        dates[name] = np.where(flows == MISSING, times_of(part), ends[flows])
    return ends[:-1], dates


def every_date(stored: Stored) -> np.ndarray:
    of_flows, of_events = dates_of(stored)
    return np.concatenate([of_flows, *of_events.values()])


def span_of(stored: Stored) -> tuple[int, int]:
    """The times at which other inputs may have more of it. It is not empty."""
    times = np.concatenate([starts_of(stored.table), ends_of(stored.table), *map(times_of, stored.events.values())])
    return int(times.min()), int(times.max())


def between(stored: Stored, start_ms: float, end_ms: float) -> Stored:
    """The rows that are dated from `start_ms` until before `end_ms`."""
    of_flows, of_events = dates_of(stored)
    chosen, events = (of_flows >= start_ms) & (of_flows < end_ms), {}
    new_rows = np.append(np.where(chosen, np.cumsum(chosen) - 1, MISSING), MISSING)
    for name, dates in of_events.items():
        if len(part := stored.events[name].filter(from_numpy((dates >= start_ms) & (dates < end_ms)))):
            events[name] = with_flows(part, new_rows[flow_rows(part)])
    return Stored(stored.table.take(chosen), events)


def in_parts(stored: Stored, open_from_ms: float = math.inf) -> Iterator[Stored]:
    """If there is much, what is dated from `open_from_ms` on stands apart, since the next add will write it again."""
    dates = np.sort(every_date(stored))
    closed = int(dates.searchsorted(open_from_ms)) if len(dates) > PART_ROWS // 4 else len(dates)
    count = -(-closed // PART_ROWS)
    cuts = np.unique(np.append(dates[closed * np.arange(count) // max(count, 1)], dates[closed:][:1])).tolist()
    for start, end in pairwise([*cuts, math.inf]):
        yield between(stored, start, end) if len(cuts) > 1 else stored


def write_part(case: Case, stored: Stored) -> Part:
    table, events = stored
    number = case.new_number()

    def write(name: str) -> None:
        with case.writing(name if name in (FLOWS, DETAILS) else events_folder(name), number) as file:
            if name == FLOWS:
                write_flows(replace(table, labels=None), file, "parquet")
            else:
                columns = _details(table) if name == DETAILS else _event_columns(name, events[name], table)
                pq.write_table(pa.table(columns), file, write_statistics=["time_ms"])

    list(side_by_side(write, [FLOWS, *events, DETAILS]))
    dates = every_date(stored)
    return Part(
        number=number,
        start_ms=span_of(stored)[0],
        dated_from_ms=int(dates.min()),
        end_ms=int(dates.max()),
        flows=len(table),
        events={name: len(part) for name, part in events.items()},
    )


def _details(table: FlowTable) -> dict[str, pa.Array]:
    columns = {IN_PIECES: from_numpy(detail(table, IN_PIECES) == 1)}
    if _ESTIMATED in table:  # the flow table leaves estimates out
        columns |= {name: from_numpy(table[name]) for name in (_ESTIMATED, *COUNTERS)}
    return columns if table.labels is None else columns | {"label": from_texts(table.labels.tolist())}


def _event_columns(event_type: str, events: pa.Table, table: FlowTable) -> dict[str, pa.Array]:
    columns = shown_columns(event_type, events, table)
    return columns | {_PASSWORD: whole(events[_PASSWORD])} if event_type == "login" else columns


def read_table(case: Case, table: str, number: int, rows: int, columns: Collection[str] | None = None) -> pa.Table:
    path = case.file(table, number)
    try:
        with pq.ParquetFile(path) as file:
            names = [name for name in file.schema_arrow.names if columns is None or name in columns]
            if file.metadata.num_rows != rows:
                raise ValueError(f"it has {file.metadata.num_rows:,} rows, not {rows:,}")
            return file.read(names, use_threads=False)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = os_cause(error) if isinstance(error, OSError) and error.errno else str(error)
        raise InputError(path, f"this file of the case is missing or damaged: {cause}") from error


def read_flows(case: Case, parts: Sequence[Part]) -> FlowTable:
    """In the order of the parts."""

    def read(part: Part) -> pa.Table:
        flows = read_table(case, FLOWS, part.number, part.flows, (*COLUMNS, *TEXT_COLUMNS, *NAME_FIELDS))
        details = read_table(case, DETAILS, part.number, part.flows)
        return pa.table(
            dict(zip(flows.column_names + details.column_names, flows.columns + details.columns, strict=True))
        )

    if not (filled := [part for part in parts if part.flows]):
        return FlowTable(columns={})
    return _flow_table(pa.concat_tables(side_by_side(read, filled), promote_options="default"))


def _flow_table(stored: pa.Table) -> FlowTable:
    filled = {name: stored[name] for name in stored.column_names if stored[name].null_count < len(stored)}
    filled.pop("bidirectional_duration_ms", None)
    columns = {
        name: to_numpy(filled[name], kind, missing_value(np.dtype(kind)))  # type: ignore[arg-type]
        for name, kind in COLUMNS.items()
        if name in filled and name not in _ENDS
    }
    texts, index = distinct(pa.chunked_array([chunk for end in _ENDS for chunk in stored[end].chunks]))
    hosts, numbers = unique_hosts(as_hosts(parse_addresses(from_texts(texts[:-1]))))
    columns |= dict(zip(_ENDS, np.split(np.append(numbers, np.int32(MISSING))[index], 2), strict=True))
    table = FlowTable(
        columns=columns,
        hosts=hosts,
        labels=_objects(filled["label"], "unknown") if "label" in filled else None,
        names={name: _objects(filled[name], None) for name in NAME_FIELDS if name in filled},
    ).with_texts(**{name: whole(filled[name]) for name in TEXT_COLUMNS if name in filled})
    return with_details(table, in_pieces=to_numpy(stored[IN_PIECES], np.int8, 0))


def _objects(column: pa.ChunkedArray, null: str | None) -> np.ndarray:
    texts, index = distinct(column)
    return np.array([*texts[:-1], null], object)[index]


def read_events(case: Case, parts: Sequence[Part], types: Collection[str] = EVENT_COLUMNS) -> Events:
    """Without their flows. A column that an earlier release did not have is null."""

    def read(event_type: str) -> pa.Table:
        fields, folder = schema(event_type), events_folder(event_type)
        tables = [
            read_table(case, folder, part.number, part.events[event_type], fields.names)
            for part in parts
            if event_type in part.events
        ]
        stored, columns = pa.concat_tables(tables, promote_options="default"), []
        for field in fields:
            column = whole(stored[field.name]) if field.name in stored.column_names else pa.nulls(len(stored))
            columns.append(parse_addresses(column) if field.type == ADDRESS else column.cast(field.type))
        return pa.Table.from_arrays(columns, schema=fields)

    held = [name for name in EVENT_COLUMNS if name in types and any(name in part.events for part in parts)]
    return dict(zip(held, side_by_side(read, held), strict=True))


def read_parts(case: Case, parts: Sequence[Part]) -> Stored:
    return linked(read_flows(case, parts), read_events(case, parts))


def linked(table: FlowTable, events: Events) -> Stored:
    """Both in time order, and each event with its flow."""
    table = table.in_time_order()
    finder = FlowFinder(table)
    found = {name: finder.with_flows(part, finder.find(part)) for name, part in events.items() if len(part)}
    return Stored(table, in_time_order(table, found))
