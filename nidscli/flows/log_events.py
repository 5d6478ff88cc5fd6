"""Rows of Zeek's and Suricata's protocol logs to events, and a check that their connections are among the flows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_numpy, is_present, to_numpy, whole
from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import as_hosts
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.events import FlowFinder, flow_rows, times_of
from nidscli.flows.matching import pairs
from nidscli.flows.readers import Chunk, LogRows
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable, sorted_rows
from nidscli.protocols.events import COMMON_COLUMNS, FLOW, Events
from nidscli.protocols.logs.registry import Dialect, log_of
from nidscli.protocols.logs.rows import AGAINST_FLOW, Rows, first_item
from nidscli.text import clock

_SAID_TWICE = "rows that another input has too"
_TIMELESS = "protocol rows without a readable time"
_ADVICE = "Add Zeek's conn log, or EVE's flow events,"
_LAST_MS = 253_402_214_400_000  # the end of the year 9999
_OPEN_MS = 600_000  # a connection is logged when it ends, which Zeek and Suricata notice within this time
_USUAL_OPEN_SHARE = 0.05
_FEW_ROWS = 10


def wanted_fields(dialect: Dialect, kind: str) -> dict[str, pa.DataType]:
    """What to cut from the rows of one log (Zeek's path, or EVE's event_type). A slash leads into a JSON object."""
    return log_of(dialect, kind).fields


def protocol_chunk(dialect: Dialect, kind: str, columns: dict[str, pa.Array], account: InputAccount) -> Chunk:
    """A batch of such rows, with the wanted fields and the events' common columns."""
    if uids := log_of(dialect, kind).uids:
        columns = columns | {"uid": pc.coalesce(columns["uid"], first_item(whole(columns[uids])))}
    names = list(_types(dialect, kind))
    rows = pa.Table.from_arrays([columns[name] for name in names], names)
    times = times_of(rows)
    if not (timed := (times >= 0) & (times < _LAST_MS)).all():
        account.lose(_TIMELESS, int((~timed).sum()))
        rows = rows.filter(from_numpy(timed))
    account.protocol_rows += len(rows)
    return Chunk(account=account, log_rows=LogRows(dialect, kind, rows))


def _types(dialect: Dialect, kind: str) -> dict[str, pa.DataType]:
    wanted = wanted_fields(dialect, kind)
    return COMMON_COLUMNS | {name: pa.int64() if pa.types.is_timestamp(one) else one for name, one in wanted.items()}


@dataclass
class _Log:
    """All rows of one kind."""

    dialect: Dialect
    kind: str
    rows: pa.Table
    inputs: np.ndarray  # each row's, among the accounts


class ProtocolLogs:
    """The logs of all inputs together, since a row may need one from another file."""

    def __init__(self, parts: Sequence[tuple[InputAccount, LogRows]], finder: FlowFinder) -> None:
        numbers = {id(account): account for account, _ in parts}
        self._accounts, self._table = list(numbers.values()), finder.table
        places = {key: place for place, key in enumerate(numbers)}
        by_kind: dict[tuple[Dialect, str], list[tuple[int, pa.Table]]] = {}
        for account, (dialect, kind, rows) in parts:
            by_kind.setdefault((dialect, kind), []).append((places[id(account)], rows))
        self._logs = [self._stacked(*key, batches) for key, batches in sorted(by_kind.items())]
        flows = finder.find(pa.concat_tables([log.rows.select(list(COMMON_COLUMNS)) for log in self._logs]))
        for log in self._logs:
            rows, flows = np.split(flows, [len(log.rows)])
            order = sorted_rows([times_of(log.rows), rows], len(rows))
            log.rows, log.inputs = finder.with_flows(log.rows.take(from_numpy(order)), rows[order]), log.inputs[order]

    def _stacked(self, dialect: Dialect, kind: str, batches: list[tuple[int, pa.Table]]) -> _Log:
        rows = pa.concat_tables([table for _, table in batches])
        inputs = np.repeat([place for place, _ in batches], [len(table) for _, table in batches])
        if len(rows) and inputs.min() < inputs.max() and (repeated := _in_an_earlier_input(rows, inputs)).any():
            for account, count in zip(self._accounts, np.bincount(inputs[repeated]).tolist(), strict=False):
                account.protocol_rows -= count
                account.skip_duplicates(_SAID_TWICE, count)
            rows, inputs = rows.filter(from_numpy(~repeated)), inputs[~repeated]
        return _Log(dialect, kind, rows, inputs)

    def events(self) -> Iterator[Events]:
        """With their flows."""
        rows = {(log.dialect, log.kind): _as_rows(log.rows, log.dialect, self._table) for log in self._logs}
        for log in self._logs:
            if len(log.rows) and (to_events := log_of(log.dialect, log.kind).to_events):
                for event_type, events in to_events(rows[log.dialect, log.kind], partial(_other, rows, log.dialect)):
                    yield {event_type: events}

    def report_rows_without_flows(self) -> None:
        """They are traffic that is not judged. A few are usual, since a connection is logged only when it has ended."""
        times, inputs, total = [], [], 0
        for log in self._logs:
            of_connection = is_present(log.rows["uid"]) | is_present(log.rows["dst_port"])
            lacking = of_connection & (flow_rows(log.rows) == MISSING)
            times.append(times_of(log.rows)[lacking])
            inputs.append(log.inputs[lacking])
            total += int(of_connection.sum())
        if sum(map(len, times)):
            account = self._accounts[np.bincount(np.concatenate(inputs)).argmax()]
            report_rows_without_flows(np.concatenate(times), total, self._table, account)


def report_rows_without_flows(times: np.ndarray, total: int, table: FlowTable, account: InputAccount) -> None:
    """`times` are of those rows, among a `total` that tell of connections."""
    said = f"{len(times):,} of the {total:,} rows of protocol logs tell of connections that are not among the flows"
    uncovered, usual = times[~_covered(times, table)], _USUAL_OPEN_SHARE * total
    if len(uncovered) > min(_FEW_ROWS, usual):
        first, last = (clock(datetime.fromtimestamp(ms / 1000, UTC)) for ms in (uncovered.min(), uncovered.max()))
        account.problems.append(f"{said}. {_ADVICE} from {first} to {last}.")
    elif len(times) > max(_FEW_ROWS, usual):
        account.problems.append(f"{said}. {_ADVICE} for them.")
    elif len(times):
        account.notes.append(f"{said}, as when they were still open at the log's end.")


def _in_an_earlier_input(rows: pa.Table, inputs: np.ndarray) -> np.ndarray:
    """As when a folder has dns.log and dns.log.gz."""
    keys = Numbering().add(pairs(distinct(rows["uid"])[1], times_of(rows)))
    first = np.empty(keys.max() + 1, inputs.dtype)
    first[keys[::-1]] = inputs[::-1]
    return (first[keys] != inputs) & is_present(rows["uid"])


def _covered(times: np.ndarray, table: FlowTable) -> np.ndarray:
    """Whether any flow began or ended near each time. If none did, the flows of that time are missing."""
    marks = np.sort(np.concatenate([table[FIRST_SEEN], table[LAST_SEEN]]))
    return np.searchsorted(marks, times - _OPEN_MS) < np.searchsorted(marks, times + _OPEN_MS)


def _as_rows(rows: pa.Table, dialect: Dialect, table: FlowTable) -> Rows:
    columns = {name: whole(rows[name]) for name in rows.column_names}
    flows, against = flow_rows(rows), np.zeros(len(rows), bool)
    if dialect == "eve" and (found := flows != MISSING).any():
        sources = as_hosts(rows["src_ip"])[found] == table.hosts[table["src_ip"][flows[found]]]
        ports = to_numpy(rows["src_port"], np.int32, 0)[found] == table["src_port"][flows[found]]
        against[found] = ~(sources.all(axis=1) & ports)
    return Rows(columns | {AGAINST_FLOW: from_numpy(against, flows != MISSING)})


def _other(rows: dict[tuple[Dialect, str], Rows], dialect: Dialect, kind: str) -> Rows:
    types = _types(dialect, kind) | {FLOW: pa.int64(), AGAINST_FLOW: pa.bool_()}
    return rows.get((dialect, kind)) or Rows({name: pa.nulls(0, one) for name, one in types.items()})
