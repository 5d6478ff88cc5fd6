"""Parquet files as batches of rows."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from nidscli.errors import InputError
from nidscli.flows.streams import Stream
from nidscli.flows.tables.layout import FORMAT_VERSION, FORMAT_VERSION_KEY
from nidscli.flows.tables.sources import Batch, Wanted

MAGIC = b"PAR1"
_BATCH_ROWS = 1 << 16


def open_parquet(stream: Stream) -> tuple[Any, list[str]]:
    """The file and its columns' names. Its index is at its end, so all of it is held, still compressed."""
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(stream.read()))
        schema = file.schema_arrow
        names = schema.names
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(stream.path, "the Parquet file is damaged or cut short") from error
    version = (schema.metadata or {}).get(FORMAT_VERSION_KEY.encode(), b"%d" % FORMAT_VERSION)
    if version != b"%d" % FORMAT_VERSION:
        raise InputError(
            stream.path, f"a newer nids wrote it; this one reads version {FORMAT_VERSION} of the flow table"
        )
    return file, names


def read_parquet(file: Any, wanted: Wanted) -> Iterator[Batch]:
    names = [field.name for field in file.schema_arrow if wanted(field.name) and not pa.types.is_nested(field.type)]
    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
        batch.validate(full=True)
        yield Batch({name: _plain(cells) for name, cells in zip(batch.schema.names, batch.columns, strict=True)})


def _plain(cells: pa.Array) -> pa.Array:
    """As numbers, times or text."""
    kind = cells.type
    kept = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind)
    return cells if kept else cells.cast(pa.string())
