"""A log's rows as typed columns, and what each protocol's logs.py needs to make events of them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_numpy, is_among, is_present, is_true, map_texts, scalar, take, to_numpy, whole
from nidscli.protocols.events import ADDRESS, COMMON_COLUMNS, EVENT_COLUMNS, FLOW, event_table

AGAINST_FLOW = "against_flow"  # whether the row's source is its flow's destination; null without a flow
Cells: TypeAlias = pa.Array | np.ndarray | str | bool
Made = Iterator[tuple[str, pa.Table]]  # events by type, with their flows
OtherLog = Callable[[str], "Rows"]  # by kind; it has no rows if it was not among the inputs

_TYPES = {
    "text": pa.string(),
    "texts": pa.list_(pa.string()),
    "number": pa.float64(),
    "flag": pa.bool_(),
    "time": pa.timestamp("ms"),
    "address": ADDRESS,
}


@dataclass(frozen=True)
class Log:
    """One of Zeek's logs, or one of EVE's event types."""

    fields: dict[str, pa.DataType]  # besides the time, the five-tuple and the uid
    to_events: Callable[["Rows", OtherLog], Made] | None = None  # None: other logs only look things up in it
    uids: str | None = None  # the field that lists a row's connections, where it has no uid


def fields(under: str = "", **names: str) -> dict[str, pa.DataType]:
    """`fields("dns/", text="rrname rrtype", number="id")`"""
    return {under + name: _TYPES[kind] for kind, listed in names.items() for name in listed.split()}


class Rows:
    """In time order. Besides a log's fields, they have the events' common columns, FLOW and AGAINST_FLOW."""

    def __init__(self, columns: dict[str, pa.Array]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(self["time_ms"])

    def __getitem__(self, name: str) -> pa.Array:
        return self._columns[name]

    def having(self, **columns: pa.Array) -> "Rows":
        return Rows(self._columns | columns)

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows({name: take(column, rows) for name, column in self._columns.items()})

    def where(self, wanted: np.ndarray) -> "Rows":
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def has(self, name: str) -> np.ndarray:
        return is_present(self[name])

    def among(self, name: str, texts: Collection[str]) -> np.ndarray:
        return is_among(self[name], texts)

    def numbers(self, name: str) -> np.ndarray:
        """NaN where there is none."""
        return to_numpy(self[name], np.float64, np.nan)

    def from_server(self) -> np.ndarray:
        """For rows that Suricata writes in their packet's direction."""
        by_ports = self.numbers("src_port") < self.numbers("dst_port")
        return np.where(self.has(AGAINST_FLOW), is_true(self[AGAINST_FLOW]), by_ports)

    def turned(self, wanted: np.ndarray) -> "Rows":
        flags, ends = from_numpy(wanted), (("src_ip", "dst_ip"), ("src_port", "dst_port"))
        pairs = (*ends, *(pair[::-1] for pair in ends))
        return self.having(**{name: pc.if_else(flags, self[other], self[name]) for name, other in pairs})

    def keys(self, *names: str) -> pa.Array:
        """One text for each row's connection and these of its fields."""
        parts = [self[name].cast(pa.string()) for name in ("uid", *names)]
        return pc.binary_join_element_wise(*parts, scalar("\t"), null_handling="replace")

    def latest(self, others: "Rows", *names: str) -> np.ndarray:
        """For each row, the last of `others` up to its time with the same connection and fields, or -1."""
        if not len(others) or not len(self):
            return np.full(len(self), -1)
        keys = distinct(pa.concat_arrays([others.keys(*names), self.keys(*names)]))[1]
        order = np.lexsort((np.append(others.numbers("time_ms"), self.numbers("time_ms")), keys))
        before = order[np.maximum.accumulate(np.where(order < len(others), np.arange(len(order)), 0))]
        found = np.empty(len(order), np.int64)
        found[order] = np.where((before < len(others)) & (keys[before] == keys[order]), before, -1)
        return found[len(others) :]

    def firsts(self, *names: str) -> "Rows":
        """The first row for each connection and values of these fields."""
        return self.take(np.sort(np.unique(distinct(self.keys(*names))[1], return_index=True)[1]))

    def events(self, event_type: str, **columns: Cells) -> tuple[str, pa.Table]:
        types = EVENT_COLUMNS[event_type]
        typed = {name: _typed(cells, types[name], len(self)) for name, cells in columns.items()}
        table = event_table(event_type, {name: self[name] for name in COMMON_COLUMNS} | typed)
        return event_type, pa.Table.from_arrays([*table.columns, self[FLOW]], [*table.column_names, FLOW])


def _typed(cells: Cells, kind: pa.DataType, count: int) -> pa.Array:
    if isinstance(cells, str):
        return pa.repeat(scalar(cells), count)
    if isinstance(cells, bool):
        return from_numpy(np.full(count, cells))
    if not pa.types.is_integer(kind):
        return from_numpy(cells) if isinstance(cells, np.ndarray) else whole(cells).cast(kind)
    values = cells if isinstance(cells, np.ndarray) else to_numpy(cells, np.float64, np.nan)
    fits = np.abs(values) < 2.0 ** (kind.bit_width - 1)
    return from_numpy(np.where(fits, values, 0).astype(f"i{kind.bit_width // 8}"), fits)


def verdict(yes: np.ndarray, no: np.ndarray) -> pa.Array:
    """Null where it is neither."""
    return from_numpy(yes, yes | no)


def only(cells: pa.Array, wanted: np.ndarray) -> pa.Array:
    """Null where not wanted."""
    return take(cells, np.where(wanted, np.arange(len(cells)), -1))


def without(cells: pa.Array, *placeholders: str) -> pa.Array:
    """Null for a log's own words for "not known"."""
    return map_texts(cells, lambda text: None if text in placeholders else text)


def look_up(wanted: pa.Array, keys: pa.Array) -> np.ndarray:
    """Where each wanted text first stands in `keys`, or -1."""
    return to_numpy(pc.index_in(wanted, value_set=keys, skip_nulls=True), np.int64, -1)


def first_item(lists: pa.Array) -> pa.Array:
    lengths = to_numpy(pc.list_value_length(lists), np.int64, 0)
    return take(lists.flatten(), np.where(lengths > 0, np.cumsum(lengths) - lengths, -1))


def gathered(rows: np.ndarray, texts: pa.Array, present: np.ndarray) -> pa.Array:
    """The opposite of `list_items`. A list that is not `present` is null, and null items are left out."""
    order = np.argsort(rows, kind="stable")
    order = order[is_present(texts)[order]]
    offsets = np.append(0, np.cumsum(np.bincount(rows[order], minlength=len(present)))).astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), take(texts, order), mask=from_numpy(~present))
