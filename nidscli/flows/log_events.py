"""Rows of Zeek's and Suricata's protocol logs to events, and a check that their connections are among the flows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from functools import cache, partial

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
from nidscli.flows.segments import with_flows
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
    inputs: np.ndarray  # each row's


@dataclass
class LogTally:
    said_twice: Counter[int]  # rows, by input
    of_connections: int
    flowless: Counter[int]  # of those, by input
    flowless_seconds: Counter[int]  # and by time
    marks: np.ndarray  # enough of the times at which flows begin or end to tell whether any is near a given time

    def __add__(self, other: "LogTally") -> "LogTally":
        counts = (getattr(self, one.name) + getattr(other, one.name) for one in fields(self)[:-1])
        return LogTally(*counts, marks=_thinned(np.append(self.marks, other.marks)))  # type: ignore[misc]

    def write(self, accounts: Sequence[InputAccount], flows_needed: bool) -> None:
        """Rows without flows are traffic that is not judged. A few are usual, since only an ended one is logged."""
        for number, count in self.said_twice.items():
            accounts[number].protocol_rows -= count
            accounts[number].skip_duplicates(_SAID_TWICE, count)
        if not flows_needed or not (count := self.flowless.total()):
            return
        account, total = accounts[max(sorted(self.flowless), key=self.flowless.__getitem__)], self.of_connections
        said = f"{count:,} of the {total:,} rows of protocol logs tell of connections that are not among the flows"
        seconds, counts = np.array(sorted(self.flowless_seconds.items())).T
        # Where no flow began or ended near a row, the flows of that time are missing.
        before, after = np.searchsorted(self.marks, [1000 * seconds - _OPEN_MS, 1000 * seconds + _OPEN_MS])
        usual = _USUAL_OPEN_SHARE * total
        if counts[before == after].sum() > min(_FEW_ROWS, usual):
            first, last = (
                clock(datetime.fromtimestamp(one, UTC)) for one in seconds[before == after][[0, -1]].tolist()
            )
            account.problems.append(f"{said}. {_ADVICE} from {first} to {last}.")
        elif count > max(_FEW_ROWS, usual):
            account.problems.append(f"{said}. {_ADVICE} for them.")
        else:
            account.notes.append(f"{said}, as when they were still open at the log's end.")


class ProtocolLogs:
    """The rows of some conversations from all inputs, since a row may need one from another file."""

    def __init__(self, parts: Sequence[tuple[int, LogRows]], looked_up: Sequence[LogRows], finder: FlowFinder) -> None:
        """`looked_up` are rows of other conversations, which give no events here."""
        self._table, self._said_twice = finder.table, Counter[int]()
        self._logs = [self._stacked(*key, batches) for key, batches in _by_kind(parts)]
        flows = finder.find(pa.concat_tables([log.rows.select(list(COMMON_COLUMNS)) for log in self._logs]))
        for log in self._logs:
            rows, flows = np.split(flows, [len(log.rows)])
            order = sorted_rows([times_of(log.rows), rows], len(rows))
            log.rows, log.inputs = finder.with_flows(log.rows.take(from_numpy(order)), rows[order]), log.inputs[order]
        self._others = {(log.dialect, log.kind): log.rows for log in self._logs}
        for key, batches in _by_kind([(0, part) for part in looked_up]):
            others = pa.concat_tables([table for _, table in batches])
            others = others.take(from_numpy(np.argsort(times_of(others), kind="stable")))
            others = with_flows(others, np.full(len(others), MISSING))
            self._others[key] = pa.concat_tables([self._others[key], others]) if key in self._others else others

    def _stacked(self, dialect: Dialect, kind: str, batches: list[tuple[int, pa.Table]]) -> _Log:
        batches.sort(key=lambda batch: batch[0])
        rows = pa.concat_tables([table for _, table in batches])
        inputs = np.repeat([number for number, _ in batches], [len(table) for _, table in batches])
        if len(rows) and inputs.min() < inputs.max() and (repeated := _in_an_earlier_input(rows, inputs)).any():
            self._said_twice += _counted(inputs[repeated])
            rows, inputs = rows.filter(from_numpy(~repeated)), inputs[~repeated]
        return _Log(dialect, kind, rows, inputs)

    def events(self) -> Iterator[Events]:
        """With their flows."""
        other = cache(self._other)
        for log in self._logs:
            if len(log.rows) and (to_events := log_of(log.dialect, log.kind).to_events):
                rows = _as_rows(log.rows, log.dialect, self._table)
                for event_type, events in to_events(rows, partial(other, log.dialect)):
                    yield {event_type: events}

    def _other(self, dialect: Dialect, kind: str) -> Rows:
        if len(rows := self._others.get((dialect, kind), ())):
            return _as_rows(rows, dialect, self._table)
        types = _types(dialect, kind) | {FLOW: pa.int64(), AGAINST_FLOW: pa.bool_()}
        return Rows({name: pa.nulls(0, one) for name, one in types.items()})

    def tally(self) -> LogTally:
        tally = LogTally(self._said_twice, 0, Counter(), Counter(), _marks(self._table))
        for log in self._logs:
            of_connection = is_present(log.rows["uid"]) | is_present(log.rows["dst_port"])
            lacking = of_connection & (flow_rows(log.rows) == MISSING)
            tally.of_connections += int(of_connection.sum())
            tally.flowless += _counted(log.inputs[lacking])
            tally.flowless_seconds += _counted(times_of(log.rows)[lacking] // 1000)
        return tally


def report_rows_without_flows(times: np.ndarray, total: int, table: FlowTable, account: InputAccount) -> None:
    """`times` are of those rows, among a `total` that tell of connections."""
    LogTally(Counter(), total, Counter({0: len(times)}), _counted(times // 1000), _marks(table)).write([account], True)


def _marks(table: FlowTable) -> np.ndarray:
    return _thinned(np.concatenate([table[FIRST_SEEN], table[LAST_SEEN]]))


def _by_kind(parts: Sequence[tuple[int, LogRows]]) -> list[tuple[tuple[Dialect, str], list[tuple[int, pa.Table]]]]:
    by_kind: dict[tuple[Dialect, str], list[tuple[int, pa.Table]]] = {}
    for number, (dialect, kind, rows) in parts:
        by_kind.setdefault((dialect, kind), []).append((number, rows))
    return sorted(by_kind.items())


def _counted(values: np.ndarray) -> Counter[int]:
    return Counter(dict(zip(*(column.tolist() for column in np.unique_counts(values)), strict=True)))


def _thinned(marks: np.ndarray) -> np.ndarray:
    """In order, the first and the last of each period."""
    marks = np.sort(marks)
    opens = np.diff(marks // _OPEN_MS, prepend=-2) != 0
    return marks[opens | np.roll(opens, -1)]


def _in_an_earlier_input(rows: pa.Table, inputs: np.ndarray) -> np.ndarray:
    """As when a folder has dns.log and dns.log.gz."""
    keys = Numbering().add(pairs(distinct(rows["uid"])[1], times_of(rows)))
    first = np.empty(keys.max() + 1, inputs.dtype)
    first[keys[::-1]] = inputs[::-1]
    return (first[keys] != inputs) & is_present(rows["uid"])


def _as_rows(rows: pa.Table, dialect: Dialect, table: FlowTable) -> Rows:
    columns = {name: whole(rows[name]) for name in rows.column_names}
    flows, against = flow_rows(rows), np.zeros(len(rows), bool)
    if dialect == "eve" and (found := flows != MISSING).any():
        sources = as_hosts(rows["src_ip"])[found] == table.hosts[table["src_ip"][flows[found]]]
        ports = to_numpy(rows["src_port"], np.int32, 0)[found] == table["src_port"][flows[found]]
        against[found] = ~(sources.all(axis=1) & ports)
    return Rows(columns | {AGAINST_FLOW: from_numpy(against, flows != MISSING)})
