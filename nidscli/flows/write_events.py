"""Events as users get them: addresses as text, numbers with their names, and no secrets."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_texts, take, to_numpy, whole
from nidscli.flows.addresses import address_texts
from nidscli.flows.community_ids import community_ids
from nidscli.flows.table import MISSING, FlowTable
from nidscli.flows.table_files import OutputFormat, write_batches
from nidscli.protocols.dns.logs import NBNS_QTYPE_NAMES, QTYPE_NAMES, RCODE_NAMES
from nidscli.protocols.events import ADDRESS, FLOW, Events, schema
from nidscli.protocols.redaction import redacted

_BATCH_ROWS = 1 << 16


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
