"""Naming servers across partitions: flows and the answers of look-ups meet by the server's address."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, is_present
from nidscli.flows.conversations import with_details
from nidscli.flows.host_keys import address_keys, host_keys
from nidscli.flows.lookups import FLOW_COLUMNS, by_answered_address, may_begin_at_server
from nidscli.flows.lots import TableLot, flows_apart, keep_table, tables_of
from nidscli.flows.naming import LookedUp, looked_up, with_server_names
from nidscli.flows.segments import SEGMENT_ROWS
from nidscli.flows.shuffle import Partition, Shuffled, rows_by_group
from nidscli.flows.table import FlowTable, concatenate
from nidscli.protocols.events import Events
from nidscli.tasks.spill import Kept, Spill


class Asking(NamedTuple):
    """What one partition of the conversations brings."""

    flows: list[Shuffled[TableLot[FlowTable]]]  # those without a name, with the columns "asker" and "row"
    answers: list[Shuffled[TableLot[pa.Table]]]


def ask(table: FlowTable, events: Events, partition: Partition, spill: Spill) -> Asking:
    rows, nameless = np.arange(len(table), dtype=np.int32), ~is_present(table.text("server_name"))
    thin = FlowTable(columns={name: table[name] for name in FLOW_COLUMNS}, hosts=table.hosts)
    thin = with_details(thin, row=rows, asker=np.full_like(rows, partition.number))
    flows = [
        keep_table(flows_apart(thin, np.flatnonzero(chosen)), partial(_by_end, end), spill, partition.of)
        for chosen, end in ((nameless, "dst_ip"), (nameless & may_begin_at_server(thin), "src_ip"))
    ]
    dns = [by_answered_address(events["dns"])] if "dns" in events else []
    return Asking(flows, [keep_table(answers, _by_answer, spill, partition.of) for answers in dns])


def reply(askings: Sequence[Asking], spill: Spill, partition: Partition) -> Kept[LookedUp] | None:
    """For the servers in `partition`: an item for each of `askings`."""
    parts = [table for asking in askings for lot in asking.answers for table in tables_of(lot, partition)]
    if not sum(map(len, parts)):
        return None
    answers, askers, found = pa.concat_tables(parts).combine_chunks(), [], []
    for flows in _batches(askings, partition, max(SEGMENT_ROWS, len(answers))):
        names = looked_up(flows, np.arange(len(flows)), answers)
        askers.append(flows.columns["asker"][names.flows])
        found.append(names._replace(flows=flows.columns["row"][names.flows]))
    names = _joined(found)
    return spill.keep(_some(names, rows) for rows in rows_by_group(np.concatenate(askers), len(askings)))


def with_replies(table: FlowTable, replies: Sequence[LookedUp]) -> FlowTable:
    """A flow that was asked about at both its ends takes the better reply."""
    if not replies:
        return table
    names = _joined(replies)
    return with_server_names(table, _some(names, np.argsort(names.ranks, kind="stable")))


def _joined(parts: Sequence[LookedUp]) -> LookedUp:
    flows, ranks, queries = zip(*parts, strict=True)
    return LookedUp(np.concatenate(flows), np.concatenate(ranks), pa.concat_arrays(queries))


def _some(names: LookedUp, rows: np.ndarray) -> LookedUp:
    return LookedUp(names.flows[rows], names.ranks[rows], names.queries.take(from_numpy(rows)))


def _batches(askings: Sequence[Asking], partition: Partition, rows: int) -> Iterator[FlowTable]:
    """One server may have nearly all flows."""
    held: list[FlowTable] = []
    for asking in askings:
        held += [table for lot in asking.flows for table in tables_of(lot, partition)]
        if sum(map(len, held)) >= rows or asking is askings[-1]:
            yield concatenate(held)
            held = []


def _by_end(end: str, flows: FlowTable) -> np.ndarray:
    return np.append(host_keys(flows.hosts), np.uint64(0))[flows[end]]


def _by_answer(answers: pa.Table) -> np.ndarray:
    return address_keys(answers["address"])
