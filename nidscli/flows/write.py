"""The flow table as CSV, Parquet or JSON Lines, under nfstream's column names."""

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, from_texts
from nidscli.flows.addresses import host_texts, is_ipv4
from nidscli.flows.table import COLUMNS, DIRECTIONS, MISSING, TEXT_COLUMNS, FlowTable
from nidscli.flows.table_files import OutputFormat, write_batches
from nidscli.flows.tables.layout import FORMAT_VERSION, FORMAT_VERSION_KEY, NAME_FIELDS
from nidscli.flows.tables.two_way import BYTES_ESTIMATED, ESTIMATED, PACKETS_ESTIMATED

Added = Mapping[str, np.ndarray | pa.Array]
_BATCH_ROWS = 1 << 17


def write_flows(
    table: FlowTable, destination: BinaryIO, format: OutputFormat, added: Added = MappingProxyType({})
) -> None:
    """Write every flow, with `added` columns after its own. The columns are the same whatever the source was."""
    write_flow_parts([(table, added)], destination, format)


def write_flow_parts(parts: Iterable[tuple[FlowTable, Added]], destination: BinaryIO, format: OutputFormat) -> None:
    """The same for tables that follow one another, such as segments. There is at least one."""
    batches = (batch for table, added in parts for batch in _batches(table, added))
    write_batches(batches, destination, format, {FORMAT_VERSION_KEY: str(FORMAT_VERSION)})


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
        return column
    if column.dtype.kind not in "OU":
        return from_numpy(column, np.isfinite(column))
    cells = column.tolist()
    texts = [text for text in dict.fromkeys(cells) if text]
    numbers = {text: number for number, text in enumerate(texts)} | dict.fromkeys((None, ""), MISSING)
    return from_texts(texts).take(_with_nulls(np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))))
