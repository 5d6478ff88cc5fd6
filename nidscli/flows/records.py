"""Flow records from all inputs, made into one table of flows: repaired, joined, and with all traffic counted once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_present, is_true, to_numpy
from nidscli.flows import duplicates, repairs
from nidscli.flows.accounting import InputAccount
from nidscli.flows.conversations import DESTINATION, detail, packet_total, turned, with_details
from nidscli.flows.joining import join_pieces
from nidscli.flows.surveys import Origins, Survey
from nidscli.flows.table import COLUMNS, FIRST_SEEN, MISSING, UNKNOWN, FlowTable, concatenate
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
_LOGGED_WHOLE = "one-way record of a flow that is also logged whole"
_OUR_FORMAT = "nids"


@dataclass(frozen=True)
class Records:
    """Rows that a reader found. With `one_way`, they are pieces of flows, which are joined across all inputs.

    A piece may count the answers too (a biflow); otherwise its dst2src columns are missing or zero.
    """

    table: FlowTable
    one_way: bool
    exported: bool = False  # a NetFlow or IPFIX exporter's records, with its habits
    details: dict[str, np.ndarray] = field(default_factory=dict)  # some of DETAILS; MISSING where unknown


class Summary(NamedTuple):
    """What is known of some Records before they are divided."""

    rows: int
    one_way: bool
    exported: bool
    labelled: bool
    timed: bool
    coarse: bool
    signs: repairs.Signs


Part = tuple[int, bool, FlowTable]  # an input's place among all, whether the rows are one-way, and those rows


def prepared(records: Records, account: InputAccount) -> tuple[FlowTable, Summary]:
    """With their details among the columns, and with the repairs that need no other record."""
    details = {name: column.astype(DETAILS[name], copy=False) for name, column in records.details.items()}
    rows, repaired = repairs.with_destinations_after_nat(with_details(records.table, **details))
    account.repaired += {reason: int(chosen.sum()) for reason, chosen in repaired.items()}
    account.in_pieces |= records.one_way
    starts, signs = rows[FIRST_SEEN], repairs.Signs()
    timed, coarse = bool((starts != MISSING).any()), not (np.maximum(starts, 0) % 1000).any()
    if not records.one_way:
        rows = turned(rows, detail(rows, "initiator") == DESTINATION)
    elif records.exported:
        rows, signs = repairs.repair_exported(rows)
    return rows, Summary(len(rows), records.one_way, records.exported, rows.labels is not None, timed, coarse, signs)


class RecordTally:
    """Counts for each input."""

    def __init__(self, inputs: int) -> None:
        reasons = (repairs.BACKWARDS, DUPLICATES, SNAPSHOTS, _LOGGED_WHOLE, "flows", "dropped rows", "dropped packets")
        self.counts = {reason: np.zeros(inputs, np.int64) for reason in reasons}

    def __add__(self, other: "RecordTally") -> "RecordTally":
        total = RecordTally(0)
        total.counts = {reason: counts + other.counts[reason] for reason, counts in self.counts.items()}
        return total

    def count(self, reason: str, inputs: np.ndarray, each: np.ndarray | None = None) -> None:
        self.counts[reason] += np.bincount(inputs, each, len(self.counts[reason])).astype(np.int64)

    def write(self, accounts: Sequence[InputAccount], origins: Origins) -> None:
        for number, (account, is_captured) in enumerate(zip(accounts, origins.captured, strict=True)):
            *repaired, whole, flows, rows, packets = ((key, int(counts[number])) for key, counts in self.counts.items())
            account.repaired += dict(repaired)
            account.records -= whole[1]
            account.skip_duplicates(*whole)
            account.flows = max(account.flows - rows[1], 0) if is_captured else account.flows + flows[1]
            if rows[1]:
                account.duplicates += 0 if is_captured else rows[1]
                dropped = f"{amount(rows[1], 'flow' if is_captured else 'record')} with {amount(packets[1], 'packet')}"
                account.notes.append(f"Traffic that was given twice is counted once, which leaves out {dropped} here.")


@dataclass(frozen=True)
class RecordInputs:
    """The inputs in an order by what they are, never by how they were named. All captures count as one, the first."""

    numbers: list[int]  # their places among all inputs
    origins: Origins

    @classmethod
    def of(
        cls, summaries: Sequence[tuple[int, Summary]], accounts: Sequence[InputAccount], capture: int | None
    ) -> "RecordInputs":
        held: dict[int, list[Summary]] = {} if capture is None else {capture: []}
        for number, summary in summaries:
            held.setdefault(number, []).append(summary)
        coarse = {number: bool(own) and all(one.coarse for one in own) for number, own in held.items()}
        numbers = sorted(held, key=lambda number: (number != capture, coarse[number], accounts[number].path))
        formats, habits = [accounts[number].format for number in numbers], dict[int, list[int]]()
        for place, number in enumerate(numbers):
            for sign, exporters in (shown for summary in held[number] for shown in summary.signs.items()):
                habits.setdefault(sign, []).extend(place << 32 | exporter for exporter in exporters)
        captured, kinds = np.array(numbers) == capture, list(dict.fromkeys(formats))
        labelled = np.array([any(one.labelled for one in held[number]) for number in numbers])
        origins = Origins(
            kinds=np.array([kinds.index(name) for name in formats], np.int8),
            captured=captured,
            exported=np.array([any(one.exported for one in held[number]) for number in numbers]),
            labelled=labelled,
            verbatim=captured | labelled | [name == _OUR_FORMAT for name in formats],
            coarse=np.array([coarse[number] for number in numbers]),
            habits={sign: sorted(set(exporters)) for sign, exporters in habits.items()},
        )
        return cls(numbers, origins)

    def assemble(self, captured: FlowTable, parts: list[Part], survey: Survey) -> tuple[FlowTable, RecordTally]:
        """The flows of all records of some conversations, in no particular order. It empties `parts`."""
        places, tally = {number: place for place, number in enumerate(self.numbers)}, RecordTally(len(self.numbers))
        parts[:] = sorted(((places[number], one_way, rows) for number, one_way, rows in parts), key=itemgetter(0))
        parts[:0] = [(0, False, captured)] if captured.columns else []
        sizes = np.bincount([place for place, _, _ in parts], [len(rows) for _, _, rows in parts], len(places))
        origins = replace(self.origins, sizes=sizes, survey=survey)
        whole, pieces = _numbered(parts, origins, tally)
        if pieces:
            whole.append(_join(pieces, replace(origins, stage="pieces"), tally))
        flows = concatenate(whole)
        del whole
        if len(flows):
            flows = _without(duplicates.find_snapshots, flows, SNAPSHOTS, origins, tally)
            flows = _without(duplicates.find_copies, flows, DUPLICATES, origins, tally)
            flows = _without(duplicates.find_second_views, flows, DUPLICATES, origins, tally)
            flows = repairs.with_clients_kept(flows, origins)
            tally.count("flows", flows.columns["input"])
        return _with_only(flows), tally


def _numbered(parts: list[Part], origins: Origins, tally: RecordTally) -> tuple[list[FlowTable], list[FlowTable]]:
    """The whole flows and the pieces, with their input and its kind among the columns."""
    uids: dict[int, list[pa.Array]] = {}
    for place, one_way, rows in parts:
        if not one_way and "uid" in rows.texts:
            uids.setdefault(place, []).append(rows.texts["uid"])
    tables: tuple[list[FlowTable], list[FlowTable]] = [], []
    for (place, one_way), group in groupby(parts, lambda part: part[:2]):
        found = [rows for _, _, rows in group]
        if one_way and place in uids:  # Suricata can log a flow twice over: whole, and as a record for each direction
            rows = concatenate(found)
            repeated = is_true(pc.is_in(rows.text("uid"), pa.concat_arrays(uids[place]))) & is_present(rows.text("uid"))
            tally.counts[_LOGGED_WHOLE][place] += repeated.sum()
            found = [rows.take(~repeated)]
        tables[one_way].extend(
            with_details(rows, input=np.full(len(rows), place, np.int32), kind=np.full(len(rows), origins.kinds[place]))
            for rows in found
        )
    parts.clear()
    return tables


def _join(pieces: list[FlowTable], origins: Origins, tally: RecordTally) -> FlowTable:
    rows = concatenate(pieces)
    pieces.clear()
    if not len(rows):
        return _with_only(rows, "input")
    rows, repaired = repairs.repair_pieces(with_details(rows, records=np.ones(len(rows), np.int8)), origins)
    for reason, chosen in repaired.items():
        tally.count(reason, rows.columns["input"][chosen])
    rows = _without(duplicates.find_copies, rows, DUPLICATES, origins, tally)
    rows = repairs.with_initiators_first(repairs.with_totals_as_deltas(rows), origins)
    rows = _without(duplicates.find_second_views, rows, DUPLICATES, origins, tally)
    flows = join_pieces(_with_only(rows, "input", "records", "exporter"), origins)
    return with_details(_with_only(flows, "input", "records"), kind=np.full(len(flows), duplicates.JOINED, np.int8))


def _with_only(rows: FlowTable, *details: str) -> FlowTable:
    return replace(rows, columns={name: rows.columns[name] for name in (*COLUMNS, *details) if name in rows})


def _without(
    find: Callable[[FlowTable, Origins], np.ndarray], rows: FlowTable, reason: str, origins: Origins, tally: RecordTally
) -> FlowTable:
    keeper = find(rows, origins)
    if not len(dropped := np.flatnonzero(keeper != duplicates.KEPT)):
        return rows
    inputs, records = rows.columns["input"][dropped], np.abs(detail(rows, "records")[dropped])  # 1 if it was not joined
    tally.count(reason, inputs, records)
    if reason == DUPLICATES:
        tally.count("dropped rows", inputs, records)
        tally.count("dropped packets", inputs, packet_total(rows)[dropped])
    return _with_inheritance(rows, dropped, keeper[dropped]).take(keeper == duplicates.KEPT)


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
