"""The readers' chunks to one flow table in time order, with its events."""

from dataclasses import replace
from typing import TYPE_CHECKING

from nidscli.arrow import from_numpy
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.readers import Chunk, LogRows
from nidscli.flows.table import FlowTable, concatenate
from nidscli.protocols.events import Events

if TYPE_CHECKING:
    from nidscli.flows.events import FlowFinder


def assemble(chunks: list[Chunk], accounts: list[InputAccount], options: ReadOptions) -> tuple[FlowTable, Events]:
    """Empties `chunks`, so that no flow is held for longer than it is needed."""
    chunks[:] = [chunk for chunk in chunks if not (chunk.account and chunk.account.failed)]
    table = _all_flows(chunks, accounts)
    batches = [chunk.events for chunk in chunks if chunk.events]
    log_rows = [(chunk.account, chunk.log_rows) for chunk in chunks if chunk.account and chunk.log_rows]
    chunks.clear()
    table = _sort_in_place(table)
    if not (batches or log_rows or "service" in table.texts):
        return table, {}
    return _with_events(table, batches, log_rows, options)


def _with_events(
    table: FlowTable, batches: list[Events], log_rows: list[tuple[InputAccount, LogRows]], options: ReadOptions
) -> tuple[FlowTable, Events]:
    from nidscli.flows.events import FlowFinder, in_time_order, stack_events
    from nidscli.flows.naming import with_names

    finder = FlowFinder(table)
    batches[:] = [{name: finder.with_flows(part, finder.find(part))} for name, part in stack_events(batches).items()]
    if log_rows:
        batches += _log_events(log_rows, finder, options)
    events = stack_events(batches)
    batches.clear()
    events = in_time_order(table, events)
    return with_names(finder, events), events


def _log_events(parts: list[tuple[InputAccount, LogRows]], finder: "FlowFinder", options: ReadOptions) -> list[Events]:
    from nidscli.flows.log_events import ProtocolLogs

    logs = ProtocolLogs(parts, finder)
    parts.clear()
    if options.flows_needed:
        logs.report_rows_without_flows()
    return list(logs.events()) if options.events else []


def _all_flows(chunks: list[Chunk], accounts: list[InputAccount]) -> FlowTable:
    metered = concatenate([chunk.flows for chunk in chunks if chunk.flows is not None])
    if not (parts := [(chunk.account, chunk.records) for chunk in chunks if chunk.account and chunk.records]):
        return metered
    from nidscli.flows.records import Records, assemble_flows

    if capture := next((account for account in accounts if account.meter), None):
        parts.insert(0, (capture, Records(metered, one_way=False, captured=True)))
    return assemble_flows(parts)


def _sort_in_place(table: FlowTable) -> FlowTable:
    order = table.time_order()
    for columns in (table.columns, table.own, table.names):
        for name, column in columns.items():  # one at a time, so that the table is never held twice
            columns[name] = column[order]
    texts = {name: column.take(from_numpy(order)) for name, column in table.texts.items()}
    return replace(table, texts=texts, labels=None if table.labels is None else table.labels[order])
