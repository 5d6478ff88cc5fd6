"""Sorts the rows of one file by layout and kind, so that each is used or counted."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, matches
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.readers import Chunk
from nidscli.flows.records import Records
from nidscli.flows.tables.convert import to_records
from nidscli.flows.tables.layout import Layout, is_among, known_layouts
from nidscli.flows.tables.lines import other_messages, split_lines
from nidscli.flows.tables.rows import Rows, columns_of, reject
from nidscli.flows.tables.sources import RowBatch, excerpt
from nidscli.flows.tables.times import Clock

OTHER_KIND, OTHER_MESSAGE = "not a flow record", "not a message about traffic"
_MAX_KINDS = 256  # in one batch; a column with more is not what the layout takes it for
_JOURNAL_MARK = "-- (?:Logs begin|Journal begins|Boot|Reboot|No entries)[^=]*--$"
_NOISE = rf"^(?:[\s,;|\"]*$|```|# |// |sep=.$|{_JOURNAL_MARK}|CWL CONTROL MESSAGE: )"  # the last is CloudWatch's


class Sorter:
    def __init__(self, account: InputAccount, options: ReadOptions, written: date | None) -> None:
        self.account, self.options, self.written = account, options, written
        self.rows: dict[Layout, Rows] = {}  # in the order in which they were met
        self.events: list[Chunk] = []
        self.unknown_names: list[str] = []  # of the first record that fits no layout
        self.other_kind = self.alert_kind = ""  # the first of each that was met

    def add(self, batch: RowBatch) -> None:
        self.account.units += batch.rows + batch.bad_rows
        if not (layout := batch.layout):
            self.unknown_names = self.unknown_names or list(batch.names.values())
            if batch.odd_from_program and (batch.kind or batch.odd_lines):
                self.other_kind = self.other_kind or batch.kind or "unknown"
        elif layout not in self.rows:
            clock = Clock(self.account.path, layout, self.options.timezone, self.written)
            self.rows[layout] = Rows(layout, self.account, self.options, clock)
        reject(self.account, batch.bad_rows, batch.fault)
        if batch.odd_lines:
            self._count_odd_lines(batch)
        if layout and batch.rows:
            for kind, part in _by_kind(batch, layout):
                self._add_kind(part, layout, kind)

    def _add_kind(self, batch: RowBatch, layout: Layout, kind: str) -> None:
        account, rows = self.account, self.rows[layout]
        if layout.is_flow(kind):
            rows.add(batch)
        elif is_among(kind, layout.lost_kinds):
            account.lose(f"{kind} row", batch.rows, "Such a row stands for traffic that was left out of the log.")
        elif is_among(kind, layout.other_kinds):
            account.skip(OTHER_KIND, batch.rows)
            self.other_kind = self.other_kind or kind
        elif is_among(kind, layout.alert_kinds):
            account.skip(OTHER_KIND, batch.rows)
            self.alert_kind = self.alert_kind or kind
        elif layout.dialect and (kind in layout.signatures or next(columns_of("src_ip", layout, batch), None)):
            from nidscli.flows.tables.protocol_rows import read_protocol_rows

            self.events.append(read_protocol_rows(batch, layout, kind, rows.clock, account))
        else:
            reject(account, batch.rows, f"the kind of record is {excerpt(kind)}, which {layout.format} does not have")

    def _count_odd_lines(self, batch: RowBatch) -> None:
        lines = split_lines(batch.odd_lines)
        lines = lines.filter(from_numpy(~matches(lines, _NOISE)))
        harmless = other_messages(lines, self.rows, batch.odd_from_program)
        if batch.odd_from_program and not batch.layout:  # a Zeek log that is known only by its name
            harmless |= any(is_among(batch.kind, one.other_kinds) for one in known_layouts() if one.dialect == "zeek")
        harmless[-1:] &= batch.odd_lines.endswith(b"\n")  # else it is only the beginning of a message
        self.account.units += len(lines)
        self.account.skip(OTHER_MESSAGE, int(harmless.sum()))
        if not harmless.all():
            line = lines[int(harmless.argmin())].as_py()
            reject(self.account, int((~harmless).sum()), f"{excerpt(line)} {batch.odd_fault}")

    def finish(self) -> list[Records]:
        found = [to_records(rows) for rows in self.rows.values() if rows.count]
        for rows in self.rows.values():
            self.account.notes += sorted(rows.clock.notes - set(self.account.notes))
            self.account.zone_unknown |= rows.clock.zone_unknown
        found = [records for records in found if len(records.table)]
        self.account.records += sum(len(records.table) for records in found)
        return found


def _by_kind(batch: RowBatch, layout: Layout) -> Iterator[tuple[str, RowBatch]]:
    _, cells = next(columns_of("kind", layout, batch), ("", None))
    if cells is None:
        yield batch.kind, batch
        return
    texts, index = distinct(cells)
    named = ["" if text.strip() == "-" else text.strip() for text in texts]
    kinds = ["" if layout.is_flow(kind or batch.kind) else kind or batch.kind for kind in named]
    groups = list(dict.fromkeys(kinds))[:_MAX_KINDS]
    group = np.array([groups.index(kind) if kind in groups else len(groups) for kind in kinds])[index]
    for number in np.flatnonzero(np.bincount(group)):
        kind, chosen = [*groups, "one of too many"][number], group == number
        columns = batch.columns if chosen.all() else _Chosen(batch.columns, from_numpy(chosen))
        open_cell = batch.open_cell if chosen[-1] else None
        yield kind, replace(batch, rows=int(chosen.sum()), columns=columns, open_cell=open_cell)


class _Chosen(Mapping[str, pa.Array]):
    def __init__(self, columns: Mapping[str, pa.Array], chosen: pa.Array) -> None:
        self.columns, self.chosen = columns, chosen

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name].filter(self.chosen)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)
