"""Batches of columns as CSV, Parquet or JSON Lines."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import BinaryIO, Literal

import pyarrow as pa

from nidscli.flows.threads import made_ahead
from nidscli.tasks.runner import Tasks, usable_cores

OutputFormat = Literal["csv", "parquet", "jsonl"]
Batches = Iterator[dict[str, pa.Array]]  # at least one, all with the same columns
_MOST_THREADS = 4
_TEXT_ROWS = 1 << 14  # at once; their memory is used again, where a whole batch would need fresh pages
_OUR_OWN_TEXT = ("src_ip", "dst_ip", "community_id")  # these seldom repeat


def write_batches(batches: Batches, destination: BinaryIO, format: OutputFormat, metadata: dict[str, str]) -> None:
    """Only Parquet has a place for `metadata`."""
    if format == "parquet":
        _write_parquet(batches, destination, metadata)
        return
    from nidscli.flows import text_lines

    first = next(batches)
    if format == "csv":
        destination.write(",".join(first).encode() + b"\n")
    with ThreadPoolExecutor(count := min(usable_cores(), _MOST_THREADS)) as threads:
        make_lines = text_lines.csv_lines if format == "csv" else text_lines.json_lines
        for lines in Tasks(threads.submit, count).map(make_lines, _in_slices(chain([first], batches))):
            destination.write(lines)


def _in_slices(batches: Batches) -> Batches:
    for batch in batches:
        for start in range(0, len(next(iter(batch.values()))), _TEXT_ROWS):
            yield {name: column[start : start + _TEXT_ROWS] for name, column in batch.items()}


def _write_parquet(batches: Batches, destination: BinaryIO, metadata: dict[str, str]) -> None:
    import pyarrow.parquet as pq

    tables = (pa.Table.from_arrays(list(map(_decoded, batch.values())), list(batch)) for batch in batches)
    first = next(tables)
    schema = first.schema.with_metadata(metadata)
    repeating = [field.name for field in schema if field.type == pa.string() and field.name not in _OUR_OWN_TEXT]
    times = [name for name in schema.names if name.endswith(("_seen_ms", "time_ms"))]
    with pq.ParquetWriter(destination, schema, use_dictionary=repeating, write_statistics=times) as writer:
        for table in chain([first], made_ahead(tables, 1)):
            writer.write_table(table)


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column
