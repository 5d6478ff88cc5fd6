"""Parquet files as batches of rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from nidscli.arrow import whole
from nidscli.errors import InputError
from nidscli.flows.streams import Stream
from nidscli.flows.tables.layout import FORMAT_VERSION, FORMAT_VERSION_KEY, Layout, key
from nidscli.flows.tables.sources import RowBatch, wanted_keys

MAGIC = b"PAR1"
_BATCH_ROWS = 1 << 16
_READ_BYTES = 1 << 20  # of one column at a time


def open_parquet(stream: Stream) -> tuple[Any, list[str]]:
    """The file and its columns' names. Its index is at its end, so a pipe or a compressed one is held whole."""
    import pyarrow.parquet as pq

    try:
        content = pa.BufferReader(stream.read()) if stream.compression or stream.size is None else stream.stored
        file = pq.ParquetFile(content, buffer_size=_READ_BYTES, pre_buffer=False)
        schema = file.schema_arrow
        names = list(_leaves(schema))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(stream.path, "the Parquet file is damaged or cut short") from error
    version = (schema.metadata or {}).get(FORMAT_VERSION_KEY.encode(), b"%d" % FORMAT_VERSION)
    if version != b"%d" % FORMAT_VERSION:
        raise InputError(
            stream.path, f"a newer nids wrote it; this one reads version {FORMAT_VERSION} of the flow table"
        )
    return file, names


def _leaves(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, f"{prefix}{field.name}.")
        elif not pa.types.is_nested(field.type):
            yield prefix + field.name


def read_parquet(file: Any, names: list[str], layout: Layout, kind: str, all_columns: bool) -> Iterator[RowBatch]:
    spelled = {key(name): name for name in reversed(names)}
    wanted = {name: spelled[name] for name in wanted_keys(layout, kind, dict.fromkeys(map(key, names)), all_columns)}
    yield RowBatch(layout=layout)
    for batch in file.iter_batches(_BATCH_ROWS, columns=list(wanted.values()), use_threads=False):
        batch.validate(full=True)
        table = pa.Table.from_batches([batch])
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        columns = {
            key(name): _plain(whole(cells)) for name, cells in zip(table.schema.names, table.columns, strict=True)
        }
        yield RowBatch(
            layout=layout,
            rows=len(batch),
            columns=columns,
            names=wanted,
            kind=kind,
            count_blank_rows=partial(len, batch),
        )


def _plain(cells: pa.Array) -> pa.Array:
    """As numbers, times or text."""
    kind = cells.type
    kept = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind)
    return cells if kept else cells.cast(pa.string())
