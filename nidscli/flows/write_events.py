"""Events as users get them: addresses as text, numbers with their names, and no secrets."""

from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, from_texts, take, to_numpy, whole
from nidscli.flows.accounting import Reading
from nidscli.flows.addresses import address_texts
from nidscli.flows.community_ids import community_ids
from nidscli.flows.event_filters import EventFilter
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.segments import Segment, first_ids, with_flows
from nidscli.flows.table import MISSING, FlowTable, sorted_rows
from nidscli.flows.table_files import Batches, OutputFormat, write_batches
from nidscli.protocols.dns.logs import NBNS_QTYPE_NAMES, QTYPE_NAMES, RCODE_NAMES
from nidscli.protocols.events import ADDRESS, FLOW, Events, schema
from nidscli.protocols.redaction import redacted
from nidscli.tasks.spill import Kept, Spill

_BATCH_ROWS, _BLOCK_ROWS = 1 << 16, 1 << 13


def write_events(
    table: FlowTable, events: Events, event_type: str, destination: BinaryIO, format: OutputFormat
) -> None:
    """The columns are the same whatever the source was, and without any rows."""
    part = events.get(event_type)
    if part is None:
        fields = schema(event_type).append(pa.field(FLOW, pa.int64()))
        part = pa.Table.from_arrays([pa.nulls(0, field.type) for field in fields], schema=fields)
    starts = range(0, max(len(part), 1), _BATCH_ROWS)
    batches = (shown_columns(event_type, part.slice(start, _BATCH_ROWS), table) for start in starts)
    write_batches(batches, destination, format, {})


def write_segment_events(
    reading: Reading, chosen: EventFilter, format: OutputFormat, event_type: str, destination: BinaryIO
) -> int:
    """The same in bounded memory. Gives the number of rows."""
    segments, spill = reading.segments, reading.tasks.spill
    jobs = [job for job in zip(segments, first_ids(segments), strict=False) if event_type in job[0].event_counts]
    if len(jobs) <= 1:
        table = jobs[0][0].flows() if jobs else FlowTable(columns={})
        events = chosen(table, jobs[0][0].events([event_type])) if jobs else {}
        write_events(table, events, event_type, destination, format)
        return len(events.get(event_type, ()))
    runs = list(reading.tasks.map(partial(_shown_blocks, chosen, event_type, spill), jobs))
    if count := sum(run.rows for run in runs):
        write_batches(_in_time_order(runs), destination, format, {})
    else:
        write_events(FlowTable(columns={}), {}, event_type, destination, format)
    for run in runs:
        run.blocks.discard()
    return count


class _Run(NamedTuple):
    """A segment's events as they are shown, with the ids of their flows."""

    rows: int
    starts_ms: list[int]
    blocks: Kept[pa.Table]


def _shown_blocks(chosen: EventFilter, event_type: str, spill: Spill, job: tuple[Segment, int]) -> _Run:
    table = job[0].flows()
    if (events := chosen(table, job[0].events([event_type])).get(event_type)) is None:
        return _Run(0, [], spill.keep([]))
    columns, flows = shown_columns(event_type, events, table), flow_rows(events)
    ids = np.where(flows == MISSING, MISSING, flows + job[1])
    shown = with_flows(pa.Table.from_arrays(list(columns.values()), list(columns)), ids)
    blocks = np.split(np.arange(len(shown)), range(_BLOCK_ROWS, len(shown), _BLOCK_ROWS))
    starts = times_of(shown)[::_BLOCK_ROWS].tolist()
    return _Run(len(shown), starts, spill.keep(shown.take(from_numpy(rows)) for rows in blocks))


def _in_time_order(runs: list[_Run]) -> Batches:
    """Events stay with their flows, so those of a long one reach into the times of later segments."""
    blocks = sorted((start, number, at) for number, run in enumerate(runs) for at, start in enumerate(run.starts_ms))
    waiting: list[pa.Table] = []
    for first in range(0, len(blocks), step := _BATCH_ROWS // _BLOCK_ROWS):
        rows = pa.concat_tables(
            [*waiting, *(runs[number].blocks.pop(at) for _, number, at in blocks[first : first + step])]
        )
        rows = rows.take(from_numpy(sorted_rows([times_of(rows), flow_rows(rows)], len(rows))))
        due = np.searchsorted(times_of(rows), blocks[first + step][0]) if first + step < len(blocks) else len(rows)
        if due:
            yield {name: whole(rows[name][:due]) for name in rows.column_names if name != FLOW}
        waiting = [rows.slice(due)]


def shown_columns(event_type: str, events: pa.Table, table: FlowTable) -> dict[str, pa.Array]:
    events, shown = redacted(event_type, events), {}
    for name in events.column_names:
        column = whole(events[name])
        shown[name] = address_texts(column) if column.type == ADDRESS else column
        if name == "protocol":
            shown["community_id"] = community_ids(events, table)
        elif name == "qtype":
            services, index = distinct(events["service"])
            shown["qtype_name"] = _names(column, QTYPE_NAMES, NBNS_QTYPE_NAMES, (np.array(services) == "nbns")[index])
        elif name == "rcode":
            shown["rcode_name"] = _names(column, RCODE_NAMES, {}, np.False_)
    del shown[FLOW]
    return shown


def _names(
    numbers: pa.Array, usual: dict[int, str], other: dict[int, str], is_other: np.ndarray | np.bool_
) -> pa.Array:
    """Null for a number that has no name."""
    found, index = np.unique(to_numpy(numbers, np.int64, MISSING), return_inverse=True)
    names = [known.get(number, "") for known in (usual, other) for number in found.tolist()]
    places = index + len(found) * is_other
    return take(from_texts(names), np.where(np.array(list(map(bool, names)), bool)[places], places, MISSING))
