"""The cells of Zeek's and Suricata's protocol rows, in the types that events are made from."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_present, is_true, map_matching, scalar, take, to_numpy
from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import parse_addresses
from nidscli.flows.log_events import Dialect, protocol_chunk, wanted_fields
from nidscli.flows.readers import Chunk
from nidscli.flows.tables import words
from nidscli.flows.tables.cells import each_distinct, numbers
from nidscli.flows.tables.layout import Layout, key
from nidscli.flows.tables.rows import columns_of
from nidscli.flows.tables.sources import REDUCED, RowBatch
from nidscli.flows.tables.times import Clock
from nidscli.protocols.events import ADDRESS

_TIME_COLUMNS = {"zeek": "ts", "eve": "timestamp"}
_TIME = pa.timestamp("ms")
_ZEEK_ESCAPE = re.compile(r"\\(?:x([2-6][0-9a-f]|7[0-9a-e])|\\)")  # of printable ASCII
_EMPTY = "(empty)"


def read_protocol_rows(batch: RowBatch, layout: Layout, kind: str, clock: Clock, account: InputAccount) -> Chunk:
    dialect: Dialect = "zeek" if layout.dialect == "zeek" else "eve"
    kind = kind.removesuffix(REDUCED)

    def cells(name: str, target: pa.DataType) -> pa.Array:
        return _typed(batch.columns.get(key(name), pa.nulls(batch.rows, pa.string())), target, batch, clock)

    def field(name: str) -> pa.Array:
        return next(columns_of(name, layout, batch), ("", pa.nulls(batch.rows, pa.string())))[1]

    columns = {name: cells(name, target) for name, target in wanted_fields(dialect, kind).items()}
    columns["time_ms"] = cells(_TIME_COLUMNS[dialect], _TIME)
    columns["uid"] = field("uid").cast(pa.string())
    columns["protocol"] = _whole_numbers(each_distinct(field("protocol"), words.protocol), np.int32, 255)
    for end in ("src", "dst"):
        columns[f"{end}_ip"] = parse_addresses(field(f"{end}_ip"))
        columns[f"{end}_port"] = _whole_numbers(numbers(field(f"{end}_port"), False, whole=True), np.int32, 65535)
    return protocol_chunk(dialect, kind, columns, account)


def _whole_numbers(values: np.ndarray, kind: type[np.integer], largest: float) -> pa.Array:
    known = (values >= 0) & (values <= largest)
    return from_numpy(np.where(known, values, 0).astype(kind), known)


def _typed(cells: pa.Array, target: pa.DataType, batch: RowBatch, clock: Clock) -> pa.Array:
    if pa.types.is_list(target):
        return _as_lists(cells, batch.delimited)
    if pa.types.is_list(cells.type):
        offsets = to_numpy(cells.offsets, np.int64, 0)
        first = take(cells.values, np.where(np.diff(offsets) > 0, offsets[:-1], -1))
        cells = pc.binary_join(cells, scalar(",")) if target == pa.string() else first
    if target == _TIME:
        times = clock.settle(clock.read(cells, batch.decimal_comma))
        return _whole_numbers(np.floor(times + 5e-4), np.int64, 1 << 53)
    if target == pa.float64():
        values = numbers(cells, batch.decimal_comma)
        return from_numpy(values, np.isfinite(values))
    cells = cells.cast(pa.string())
    if target == ADDRESS:
        return parse_addresses(cells)
    if target == pa.bool_():
        truth = each_distinct(cells, lambda text: {"t": 1, "true": 1, "f": 0, "false": 0}.get(text.lower(), np.nan))
        return from_numpy(truth == 1, ~np.isnan(truth))
    return _unescaped(cells) if batch.delimited else cells


def _as_lists(cells: pa.Array, delimited: bool) -> pa.Array:
    if pa.types.is_list(cells.type):
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), pa.list_(pa.string()))
    cells, present = cells.cast(pa.string()), is_present(cells)
    filled = present & ~is_true(pc.equal(cells, scalar(_EMPTY)))
    values, lengths = cells.filter(from_numpy(filled)), filled.astype(np.int32)
    if delimited:
        split = pc.split_pattern(values, ",")
        values, lengths[filled] = _unescaped(split.flatten()), to_numpy(pc.list_value_length(split), np.int32, 0)
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(from_numpy(offsets), values, mask=from_numpy(~present))


def _unescaped(cells: pa.Array) -> pa.Array:
    """Zeek's tab-separated logs escape the separators, which its JSON leaves as they are."""
    if (empty := pc.equal(cells, scalar(_EMPTY))).true_count:
        cells = pc.if_else(empty, scalar(""), cells)
    if b"\\" not in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
        return cells
    return map_matching(cells, r"\\", lambda text: _ZEEK_ESCAPE.sub(lambda found: chr(int(found[1] or "5c", 16)), text))
