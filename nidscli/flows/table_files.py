"""Batches of columns as CSV, Parquet or JSON Lines. Text stays text in a spreadsheet and a terminal."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from typing import BinaryIO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import map_matching, scalar, to_numpy
from nidscli.tasks.runner import Tasks, usable_cores
from nidscli.text import spreadsheet_text

OutputFormat = Literal["csv", "parquet", "jsonl"]
Batches = Iterator[dict[str, pa.Array]]  # at least one, all with the same columns
_MOST_THREADS = 4
_EXACT_FLOATS = 1 << 24
_OUR_OWN_TEXT = ("src_ip", "dst_ip", "community_id")  # these never need quotes


def write_batches(batches: Batches, destination: BinaryIO, format: OutputFormat, metadata: dict[str, str]) -> None:
    """Only Parquet has a place for `metadata`."""
    if format == "parquet":
        _write_parquet(batches, destination, metadata)
        return
    first = next(batches)
    if format == "csv":
        destination.write(",".join(first).encode() + b"\n")
    with ThreadPoolExecutor(count := min(usable_cores(), _MOST_THREADS)) as threads:
        make_lines = _csv_lines if format == "csv" else _json_lines
        for lines in Tasks(threads.submit, count).map(make_lines, chain([first], batches)):
            destination.write(lines)


def _write_parquet(batches: Batches, destination: BinaryIO, metadata: dict[str, str]) -> None:
    import pyarrow.parquet as pq

    tables = (pa.Table.from_arrays(list(map(_decoded, batch.values())), list(batch)) for batch in batches)
    first = next(tables)
    schema = first.schema.with_metadata(metadata)
    repeating = [field.name for field in schema if field.type == pa.string() and field.name not in _OUR_OWN_TEXT]
    times = [name for name in schema.names if name.endswith(("_seen_ms", "time_ms"))]
    with pq.ParquetWriter(destination, schema, use_dictionary=repeating, write_statistics=times) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _csv_lines(batch: dict[str, pa.Array]) -> bytes | pa.Buffer:
    # Arrow's own writer puts every address in quotes, which gets in the way of cut, grep and awk.
    *cells, last = (column if name in _OUR_OWN_TEXT else _csv_cells(column) for name, column in batch.items())
    return _lines([*cells, _joined([last, scalar("\n")], "", "")], ",", "")


def _csv_cells(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ListArray):
        column = pc.binary_join(column, scalar(","))
    return _cells(column, _csv_texts)


def _csv_texts(texts: pa.Array) -> pa.Array:
    texts = map_matching(texts, r'[^ -~]|(^|;)[ "]*[=+\-@]', spreadsheet_text)
    quoted = _in_quotes(pc.replace_substring(texts, '"', '""'))
    return pc.if_else(pc.match_substring_regex(texts, '[",;]'), quoted, texts)


def _json_lines(batch: dict[str, pa.Array]) -> bytes | pa.Buffer:
    pieces: list[pa.Array | str] = []
    for name, column in batch.items():
        cells = _in_quotes(column) if name in _OUR_OWN_TEXT else _json_cells(column)
        pieces += [("," if pieces else "{") + json.dumps(name) + ":", cells]
    return _lines([*pieces, "}\n"], "", "null")


def _json_cells(column: pa.Array) -> pa.Array:
    if not isinstance(column, pa.ListArray):
        return _cells(column, _json_texts)
    column = pa.concat_arrays([column])  # a slice would bring the items of all other rows
    items = pa.ListArray.from_arrays(column.offsets, _json_cells(column.values), mask=column.is_null())
    return pc.binary_join_element_wise(scalar("["), pc.binary_join(items, scalar(",")), scalar("]"), scalar(""))


def _json_texts(texts: pa.Array) -> pa.Array:
    return _in_quotes(map_matching(texts, r'[^ -~]|["\\]', lambda text: json.dumps(text)[1:-1]))


def _cells(column: pa.Array, escape: Callable[[pa.Array], pa.Array]) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    if isinstance(column, pa.DictionaryArray) and len(column.dictionary) <= len(column):
        return escape(column.dictionary).take(column.indices)
    if (column := _decoded(column)).type != pa.string():
        return _numerals(column)
    encoded = column.dictionary_encode()
    return escape(encoded.dictionary).take(encoded.indices)


def _numerals(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):  # most are sizes, and Arrow writes an integer several times faster
        values = to_numpy(column, np.float64, 0)
        if (np.abs(values) < _EXACT_FLOATS).all() and (values == np.floor(values)).all():
            column = column.cast(pa.int32(), safe=False)
    return column.cast(pa.string())


def _in_quotes(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(scalar('"'), texts, scalar('"'), scalar(""))


def _joined(pieces: list[pa.Array | pa.Scalar], separator: str, null: str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, scalar(separator), null_handling="replace", null_replacement=null)


def _lines(pieces: list[pa.Array | str], separator: str, null: str) -> bytes | pa.Buffer:
    """Joining costs the same for an empty cell as for a full one, so neighbours that never change become one piece."""
    count = next(len(piece) for piece in pieces if not isinstance(piece, str))
    plain = (piece if isinstance(piece, str) or piece.null_count < count else null for piece in pieces)
    merged: list[pa.Array | pa.Scalar] = []
    for constant, run in groupby(plain, lambda piece: isinstance(piece, str)):
        neighbours = list(run)
        merged += [scalar(separator.join(neighbours))] if constant else neighbours
    if isinstance(lines := _joined(merged, separator, null), pa.Scalar):
        return lines.as_py().encode() * count
    _, offsets, characters = lines.buffers()
    return characters[: np.frombuffer(offsets, np.int32)[count]]
