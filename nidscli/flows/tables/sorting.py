"""Sorts the rows of one file by layout and kind, so that each is used or counted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from itertools import chain

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, matches
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.readers import Chunk
from nidscli.flows.tables.convert import Converter
from nidscli.flows.tables.layout import Layout, is_among, known_layouts
from nidscli.flows.tables.lines import other_messages, split_lines
from nidscli.flows.tables.rows import RowLot, Rows, columns_of, reject
from nidscli.flows.tables.sources import RowBatch, excerpt
from nidscli.flows.tables.times import Clock
from nidscli.tasks.spill import Kept

OTHER_KIND, OTHER_MESSAGE = "not a flow record", "not a message about traffic"
LOT_ROWS = 1 << 18
_MAX_KINDS = 256  # in one batch; a column with more is not what the layout takes it for
_JOURNAL_MARK = "-- (?:Logs begin|Journal begins|Boot|Reboot|No entries)[^=]*--$"
_NOISE = rf"^(?:[\s,;|\"]*$|```|# |// |sep=.$|{_JOURNAL_MARK}|CWL CONTROL MESSAGE: )"  # the last is CloudWatch's


class Sorter:
    def __init__(self, account: InputAccount, options: ReadOptions, written: date | None) -> None:
        self.account, self.options, self.written = account, options, written
        self.rows: dict[Layout, Rows] = {}  # in the order in which they were met
        self._converters: dict[Layout, Converter] = {}
        self._waiting: dict[Layout, list[Kept[RowLot]]] = defaultdict(list)  # for a date that tells how to read theirs
        self._events: list[Chunk] = []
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
            self._converters[layout] = Converter(self.rows[layout])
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

            self._events.append(read_protocol_rows(batch, layout, kind, rows.clock, account))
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

    def ready(self) -> Iterator[Chunk]:
        """What need not wait for more rows."""
        yield from self._events
        self._events = []
        for layout, rows in self.rows.items():
            refers_back = layout.columns.keys() & {"continued", "unordered"}  # see habits.py
            # Whether a dataset's own column is of numbers or words is judged on all of it.
            if rows.lot.count < LOT_ROWS * (4 if refers_back else 1) or self.options.keep_own_columns:
                continue
            if rows.clock.is_settled:
                yield from self._converted(layout)
            else:
                self._waiting[layout].append(self.options.tasks.spill.keep([rows.take_lot()]))

    def finish(self) -> Iterator[Chunk]:
        for layout, rows in self.rows.items():
            yield from self._converted(layout)
            self._converters[layout].close()
            self.account.notes += sorted(rows.clock.notes)
            self.account.zone_unknown |= rows.clock.zone_unknown

    def _converted(self, layout: Layout) -> Iterator[Chunk]:
        waiting = (kept.pop(0) for kept in self._waiting.pop(layout, []))
        for lot in chain(waiting, [self.rows[layout].take_lot()]):
            if lot.count and len((records := self._converters[layout].convert(lot)).table):
                self.account.records += len(records.table)
                yield Chunk(account=self.account, records=records)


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
