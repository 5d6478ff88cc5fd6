"""The readers' chunks to one flow table in time order, with its events."""

from dataclasses import replace

from nidscli.arrow import from_numpy
from nidscli.flows.readers import Chunk
from nidscli.flows.table import FlowTable, concatenate
from nidscli.protocols.events import Events


def assemble(chunks: list[Chunk]) -> tuple[FlowTable, Events]:
    """Empties `chunks`, so that no flow is held for longer than it is needed."""
    chunks[:] = [chunk for chunk in chunks if not (chunk.account and chunk.account.failed)]
    table = concatenate([*(chunk.flows for chunk in chunks if chunk.flows is not None), *_joined_records(chunks)])
    chunks.clear()
    return _sort_in_place(table), {}


def _joined_records(chunks: list[Chunk]) -> list[FlowTable]:
    if not (parts := [(chunk.account, chunk.records) for chunk in chunks if chunk.account and chunk.records]):
        return []
    from nidscli.flows.records import join_records

    table, counts = join_records([records for _, records in parts])
    for (account, _), count in zip(parts, counts.tolist(), strict=True):
        account.flows += count
    return [table]


def _sort_in_place(table: FlowTable) -> FlowTable:
    order = table.time_order()
    for columns in (table.columns, table.own, table.names):
        for name, column in columns.items():  # one at a time, so that the table is never held twice
            columns[name] = column[order]
    texts = {name: column.take(from_numpy(order)) for name, column in table.texts.items()}
    return replace(table, texts=texts, labels=None if table.labels is None else table.labels[order])
