"""What a case keeps of the secrets that detection reads, so that it judges as a scan does and holds none of them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, from_texts, is_present, is_true, take, to_numpy
from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.features.extraction import protocol_features
from nidscli.features.protocols.injection import injections
from nidscli.features.protocols.text import Texts
from nidscli.flows.addresses import as_hosts
from nidscli.flows.conversations import run_starts
from nidscli.flows.events import flow_rows, take_flows
from nidscli.flows.segments import with_flows
from nidscli.flows.table import MISSING, FlowTable, sorted_rows
from nidscli.protocols.events import COMMON_COLUMNS, Events, event_table
from nidscli.protocols.redaction import redacted

_PASSWORD_BUCKETS = 64  # enough to tell one wrong password from many, and of no use for finding one
_MASKED_TYPES = ("http", "file", "rpc")


def without_secrets(table: FlowTable, events: Events) -> Events:
    """Masked as for output. Each feature that the masks would change is kept, as a `measured` event."""
    masked = {name: _masked(name, part) for name, part in events.items() if name in _MASKED_TYPES}
    changed = [name for name, part in masked.items() if not part.equals(events[name])]
    kept = events | masked | ({"login": _with_vague_passwords(events["login"])} if "login" in events else {})
    measured = [_changed_features(table, name, events[name], masked[name]) for name in changed]
    measured += _hidden_injections(events["http"], masked["http"]) if "http" in changed else []
    if any(measured):
        kept["measured"] = pa.concat_tables(measured)
    return kept


def _masked(event_type: str, events: pa.Table) -> pa.Table:
    shown = redacted(event_type, events)
    columns = [
        shown[field.name] if field.name in shown.column_names else pa.nulls(len(events), field.type)
        for field in events.schema
    ]
    return pa.Table.from_arrays(columns, schema=events.schema)


def _changed_features(table: FlowTable, event_type: str, sent: pa.Table, masked: pa.Table) -> pa.Table:
    flows, firsts = np.unique(flow_rows(sent), return_index=True)
    flows, firsts = flows[flows != MISSING], firsts[flows != MISSING]
    true, seen = (
        protocol_features(*take_flows(table, {event_type: part}, flows, flowless=False)) for part in (sent, masked)
    )
    rows, features = np.nonzero(true != seen)
    names = from_texts([feature.name for feature in PROTOCOL_FEATURES]).take(from_numpy(features))
    return _measured(sent, firsts[rows], names, true[rows, features])


def _hidden_injections(sent: pa.Table, masked: pa.Table) -> list[pa.Table]:
    """So that a finding can still say which requests held one. The feature is `COLUMN:KIND`."""
    hidden = []
    for column in ("uri", "request_body"):
        rows = np.flatnonzero(is_present(sent[column]) & ~is_true(pc.equal(sent[column], masked[column])))
        for kind, holds in injections(Texts.of(take(sent[column], rows))).items() if len(rows) else ():
            names = from_texts([f"{column}:{kind}"] * np.count_nonzero(holds))
            hidden.append(_measured(sent, rows[holds], names, np.ones(len(names))))
    return hidden


def _measured(events: pa.Table, rows: np.ndarray, features: pa.Array, codes: np.ndarray) -> pa.Table:
    """With the times and connections of these rows of `events`."""
    columns = {name: take(events[name], rows) for name in COMMON_COLUMNS}
    columns |= {"feature": features, "code": from_numpy(codes.astype(np.int32))}
    return with_flows(event_table("measured", columns), flow_rows(events)[rows])


def _with_vague_passwords(logins: pa.Table) -> pa.Table:
    """Only a refused password has a number: its bucket, and its place among the client's others in that bucket."""
    numbers = to_numpy(logins["password_number"], np.int64, MISSING)
    refused = is_present(logins["password_number"]) & (to_numpy(logins["success"], np.int8, 1) == 0)
    rows = np.flatnonzero(refused)
    key = [*as_hosts(logins["src_ip"])[rows].view(np.int64).T, numbers[rows] % _PASSWORD_BUCKETS]
    order = sorted_rows([*key, numbers[rows]], len(rows))
    rank = np.cumsum(run_starts(order, [*key, numbers[rows]]))
    place = rank - np.maximum.accumulate(rank * run_starts(order, key))
    numbers[rows[order]] = key[-1][order] + _PASSWORD_BUCKETS * place
    column = from_numpy(numbers, refused)
    return logins.set_column(logins.column_names.index("password_number"), "password_number", column)
