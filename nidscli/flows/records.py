"""Flow records from all inputs, made into one table of flows: repaired, joined, and with all traffic counted once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nidscli.arrow import from_numpy, to_numpy
from nidscli.flows import duplicates, repairs
from nidscli.flows.accounting import InputAccount
from nidscli.flows.conversations import DESTINATION, Origins, detail, packet_total, turned, with_details
from nidscli.flows.joining import join_pieces
from nidscli.flows.table import COLUMNS, FIRST_SEEN, UNKNOWN, FlowTable, concatenate
from nidscli.text import amount

# What a source may know of a record beside the flow table's columns.
DETAILS: dict[str, type[np.integer]] = {
    "exporter": np.int32,  # the device that saw it, with the same number in every file
    "in_interface": np.int32,
    "out_interface": np.int32,
    "egress": np.int8,  # 1 if it was metered on the way out
    "stream": np.int32,  # within one input, the same record in two streams is a copy
    "event_ms": np.int64,  # of a firewall's or NAT's event
    "received_ms": np.int64,  # by the collector
    "nat_dst_ip": np.int32,  # the destination after translation, as a row of the table's hosts
    "nat_dst_port": np.int32,
    "is_total": np.int8,  # 1 if it counts from the flow's start, so that a later record repeats it
    "is_payload": np.int8,  # 1 if its bytes are without headers
    "is_out": np.int8,  # 0 if its dst2src counts are known to be answers, and not v9's ambiguous OUT counters
    "initiator": np.int8,  # see conversations.py
    "reverse_icmp": np.int32,  # the type and code of a biflow's other direction
}
SNAPSHOTS = "running totals that a later record repeats"
DUPLICATES = "duplicates of traffic that another input, exporter or interface has"
_OUR_FORMAT = "nids"


@dataclass(frozen=True)
class Records:
    """Rows that a reader found. With `one_way`, they are pieces of flows, which are joined across all inputs.

    A piece may count the answers too (a biflow); otherwise its dst2src columns are missing or zero.
    """

    table: FlowTable
    one_way: bool
    exported: bool = False  # a NetFlow or IPFIX exporter's records, with its habits
    captured: bool = False  # metered from packets
    details: dict[str, np.ndarray] = field(default_factory=dict)  # some of DETAILS; MISSING where unknown


InputRecords = tuple[InputAccount, Records]


def assemble_flows(parts: Sequence[InputRecords]) -> FlowTable:
    """The flows of all parts, in no particular order. The accounts learn of each repair and each duplicate."""
    filled = [(account, records) for account, records in parts if len(records.table)]
    if not filled:
        return concatenate([records.table for _, records in parts])
    for account, records in filled:
        account.in_pieces |= records.one_way
    inputs = _Inputs(filled)
    whole = inputs.rows([part for part in filled if not part[1].one_way])
    if pieces := inputs.rows([part for part in filled if part[1].one_way]):
        whole.append(_join(pieces, inputs))
    flows = concatenate(whole)
    del whole
    flows = inputs.without(duplicates.find_snapshots, flows, SNAPSHOTS)
    flows = inputs.without(duplicates.find_copies, flows, DUPLICATES)
    flows = inputs.without(duplicates.find_second_views, flows, DUPLICATES)
    flows = repairs.with_clients_kept(flows, inputs.origins)
    inputs.close(flows)
    return _with_only(flows)


def _join(pieces: list[FlowTable], inputs: "_Inputs") -> FlowTable:
    rows = concatenate(pieces)
    pieces.clear()
    rows, repaired = repairs.repair_pieces(with_details(rows, records=np.ones(len(rows), np.int8)), inputs.origins)
    inputs.count_repairs(rows, repaired)
    rows = inputs.without(duplicates.find_copies, rows, DUPLICATES)
    rows = repairs.with_initiators_first(repairs.with_totals_as_deltas(rows), inputs.origins)
    rows = inputs.without(duplicates.find_second_views, rows, DUPLICATES)
    flows = join_pieces(_with_only(rows, "input", "records", "exporter"), inputs.origins)
    return with_details(_with_only(flows, "input", "records"), kind=np.full(len(flows), duplicates.JOINED, np.int8))


def _with_only(rows: FlowTable, *details: str) -> FlowTable:
    return replace(rows, columns={name: rows.columns[name] for name in (*COLUMNS, *details) if name in rows})


def _is_coarse(table: FlowTable) -> bool:
    return not (np.maximum(table[FIRST_SEEN], 0) % 1000).any()


class _Inputs:
    """Numbers the inputs by what they are, never by the order in which they were named, and keeps their accounts."""

    def __init__(self, parts: Sequence[InputRecords]) -> None:
        held: dict[int, list[InputRecords]] = {}
        for part in parts:
            held.setdefault(id(part[0]), []).append(part)
        coarse = {key: all(_is_coarse(records.table) for _, records in held[key]) for key in held}
        keys = sorted(held, key=lambda key: (not held[key][0][1].captured, coarse[key], held[key][0][0].path))
        self._numbers = {key: number for number, key in enumerate(keys)}
        self._accounts, records = [held[key][0][0] for key in keys], [held[key][0][1] for key in keys]
        self._kinds = list(dict.fromkeys(account.format for account in self._accounts))
        captured = np.array([one.captured for one in records])
        labelled = np.array([one.table.labels is not None for one in records])
        self.origins = Origins(
            sizes=np.array([sum(len(records.table) for _, records in held[key]) for key in keys]),
            captured=captured,
            exported=np.array([one.exported for one in records]),
            labelled=labelled,
            verbatim=captured | labelled | [account.format == _OUR_FORMAT for account in self._accounts],
            coarse=np.array([coarse[key] for key in keys]),
        )
        self._dropped = np.zeros((2, len(keys)))  # duplicate rows, and their packets

    def rows(self, parts: Sequence[InputRecords]) -> list[FlowTable]:
        """Each part's table, with its details, its input's number and its kind of input among the columns."""
        tables = []
        for account, records in sorted(parts, key=lambda part: self._numbers[id(part[0])]):
            rows = with_details(
                records.table,
                **{name: column.astype(DETAILS[name], copy=False) for name, column in records.details.items()},
                input=np.full(len(records.table), self._numbers[id(account)], np.int32),
                kind=np.full(len(records.table), self._kinds.index(account.format), np.int8),
            )
            rows, repaired = repairs.with_destinations_after_nat(rows)
            self.count_repairs(rows, repaired)
            tables.append(rows if records.one_way else turned(rows, detail(rows, "initiator") == DESTINATION))
        return tables

    def count_repairs(self, rows: FlowTable, repaired: repairs.Repaired) -> None:
        for reason, chosen in repaired.items():
            for number, count in zip(*np.unique_counts(rows.columns["input"][chosen]), strict=True):
                self._accounts[number].repaired[reason] += int(count)

    def without(self, find: Callable[[FlowTable, Origins], np.ndarray], rows: FlowTable, reason: str) -> FlowTable:
        keeper = find(rows, self.origins)
        if not len(dropped := np.flatnonzero(keeper != duplicates.KEPT)):
            return rows
        records = np.abs(detail(rows, "records")[dropped])  # one for a row that was not joined
        inputs, packets = rows.columns["input"][dropped], packet_total(rows)[dropped]
        counts = np.array([np.bincount(inputs, each, len(self._accounts)) for each in (records, packets)])
        for number in np.flatnonzero(counts[0]):
            self._accounts[number].repaired[reason] += int(counts[0, number])
        self._dropped += counts * (reason == DUPLICATES)
        return _with_inheritance(rows, dropped, keeper[dropped]).take(keeper == duplicates.KEPT)

    def close(self, flows: FlowTable) -> None:
        began = np.bincount(flows.columns["input"], minlength=len(self._accounts)).tolist()
        columns = self._accounts, self.origins.captured, began, *self._dropped.tolist()
        for account, is_captured, count, rows, packets in zip(*columns, strict=True):
            account.flows = max(account.flows - int(rows), 0) if is_captured else account.flows + count
            if rows:
                account.duplicates += 0 if is_captured else int(rows)
                dropped = f"{amount(rows, 'flow' if is_captured else 'record')} with {amount(packets, 'packet')}"
                account.notes.append(f"Traffic that was given twice is counted once, which leaves out {dropped} here.")


def _with_inheritance(rows: FlowTable, dropped: np.ndarray, heirs: np.ndarray) -> FlowTable:
    """A kept row takes the names and the label that only its duplicate has."""

    def donors(is_known: np.ndarray) -> np.ndarray:
        chosen, gives = np.arange(len(rows)), is_known[dropped] & ~is_known[heirs]
        chosen[heirs[gives]] = dropped[gives]
        return chosen

    texts = {
        name: column.take(from_numpy(donors(to_numpy(column.is_valid(), np.int8, 0) > 0)))
        for name, column in rows.texts.items()
    }
    labels = None if rows.labels is None else rows.labels[donors(rows.labels != UNKNOWN)]
    return replace(rows, texts=texts, labels=labels)
