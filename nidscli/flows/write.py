"""The flow table as CSV, Parquet or JSON Lines, under nfstream's column names."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import BinaryIO, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_numpy, from_texts, scalar
from nidscli.flows.addresses import host_texts, is_ipv4
from nidscli.flows.table import COLUMNS, DIRECTIONS, MISSING, TEXT_COLUMNS, FlowTable
from nidscli.flows.tables.layout import FORMAT_VERSION, FORMAT_VERSION_KEY, NAME_FIELDS
from nidscli.flows.tables.two_way import BYTES_ESTIMATED, ESTIMATED, PACKETS_ESTIMATED
from nidscli.text import spreadsheet_text

OutputFormat = Literal["csv", "parquet", "jsonl"]
Added = Mapping[str, np.ndarray | pa.Array]
_BATCH_ROWS = 1 << 17


def write_flows(
    table: FlowTable, destination: BinaryIO, format: OutputFormat, added: Added = MappingProxyType({})
) -> None:
    """Write every flow, with `added` columns after its own. The columns are the same whatever the source was."""
    {"csv": _write_csv, "parquet": _write_parquet, "jsonl": _write_jsonl}[format](_batches(table, added), destination)


def _batches(table: FlowTable, added: Added) -> Iterator[dict[str, pa.Array]]:
    addresses = host_texts(table.hosts)
    versions = np.append(np.where(is_ipv4(table.hosts), 4, 6), MISSING).astype(np.int8)
    for start in range(0, max(len(table), 1), _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        part = table.take(rows)
        batch = {name: _with_nulls(column) for name, column in _numbers(part, versions).items()}
        batch |= {end: addresses.take(batch[end]) for end in ("src_ip", "dst_ip")}
        unseen = pa.nulls(len(part), pa.string())
        batch |= {name: _as_arrow(part.names[name]) if name in part.names else unseen for name in NAME_FIELDS}
        batch |= {name: _as_arrow(part.text(name)) for name in TEXT_COLUMNS}
        if part.labels is not None:
            batch["true_label" if "label" in added else "label"] = _as_arrow(part.labels)
        yield batch | {name: _as_arrow(column[rows]) for name, column in added.items()}


def _numbers(table: FlowTable, versions: np.ndarray) -> dict[str, np.ndarray]:
    numbers = {}
    for name in COLUMNS:
        numbers[name] = table[name]
        if name == "protocol":
            numbers["ip_version"] = versions[table["src_ip"]]
        elif name == "bidirectional_duration_ms":
            numbers[name] = table.duration_ms
            for count in ("packets", "bytes"):
                sent, received = (table[f"{direction}_{count}"] for direction in DIRECTIONS)
                known = (sent != MISSING) & (received != MISSING)
                numbers[f"bidirectional_{count}"] = np.where(known, sent + received, MISSING)
    # An estimate serves the detector, but is never written as if it had been measured.
    estimated = numbers.pop(ESTIMATED)
    for count, level in (("packets", PACKETS_ESTIMATED), ("bytes", BYTES_ESTIMATED)) if ESTIMATED in table else ():
        for direction in DIRECTIONS:
            numbers[f"{direction}_{count}"] = np.where(estimated >= level, MISSING, table[f"{direction}_{count}"])
    return numbers


def _with_nulls(column: np.ndarray) -> pa.Array:
    return from_numpy(column, np.isfinite(column) if column.dtype.kind == "f" else column != MISSING)


def _as_arrow(column: np.ndarray | pa.Array) -> pa.Array:
    if isinstance(column, pa.Array):
        return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column
    if column.dtype.kind not in "OU":
        return from_numpy(column, np.isfinite(column))
    cells = column.tolist()
    texts = [text for text in dict.fromkeys(cells) if text]
    numbers = {text: number for number, text in enumerate(texts)} | dict.fromkeys((None, ""), MISSING)
    return from_texts(texts).take(_with_nulls(np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))))


def _write_parquet(batches: Iterator[dict[str, pa.Array]], destination: BinaryIO) -> None:
    import pyarrow.parquet as pq

    first = pa.table(next(batches))
    schema = first.schema.with_metadata({FORMAT_VERSION_KEY: str(FORMAT_VERSION)})
    repeating = [field.name for field in schema if field.type == pa.string() and not field.name.endswith("_ip")]
    times = [name for name in schema.names if name.endswith("_seen_ms")]
    with pq.ParquetWriter(destination, schema, use_dictionary=repeating, write_statistics=times) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(pa.table(batch))


def _write_csv(batches: Iterator[dict[str, pa.Array]], destination: BinaryIO) -> None:
    # Arrow's own writer puts every address in quotes, which gets in the way of cut, grep and awk.
    for number, batch in enumerate(batches):
        if number == 0:
            destination.write(",".join(batch).encode() + b"\n")
        *cells, last = (_cells(name, column, _csv_text) for name, column in batch.items())
        _write_joined(destination, [*cells, _joined([last, scalar("\n")], "", "")], ",", "")


def _write_jsonl(batches: Iterator[dict[str, pa.Array]], destination: BinaryIO) -> None:
    for batch in batches:
        pieces: list[pa.Array | pa.Scalar] = []
        for name, column in batch.items():
            cells = _cells(name, column, json.dumps)
            if name.endswith("_ip"):
                cells = pc.binary_join_element_wise(scalar('"'), cells, scalar('"'), scalar(""))
            pieces += [scalar(("," if pieces else "{") + json.dumps(name) + ":"), cells]
        _write_joined(destination, [*pieces, scalar("}\n")], "", "null")


def _csv_text(text: str) -> str:
    text = spreadsheet_text(text)
    return '"' + text.replace('"', '""') + '"' if re.search('[",;]', text) else text


def _cells(name: str, column: pa.Array, quote: Callable[[str], str]) -> pa.Array:
    if column.type != pa.string() or name.endswith("_ip") or column.null_count == len(column):
        return column.cast(pa.string())
    texts, index = distinct(column)
    return from_texts([quote(text) for text in texts]).take(from_numpy(index, index < len(texts) - 1))


def _joined(pieces: list[pa.Array | pa.Scalar], separator: str, null: str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, scalar(separator), null_handling="replace", null_replacement=null)


def _write_joined(destination: BinaryIO, pieces: list[pa.Array | pa.Scalar], separator: str, null: str) -> None:
    lines = _joined(pieces, separator, null)
    if len(lines):
        _, offsets, characters = lines.buffers()
        destination.write(characters[: np.frombuffer(offsets, np.int32)[len(lines)]])
