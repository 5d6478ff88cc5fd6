"""Events beside the flow table: each knows its flow's row, in the column `flow`, and stays with it."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_present, is_true, take, to_numpy, whole
from nidscli.flows.addresses import as_addresses
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.conversations import conversation_key
from nidscli.flows.host_keys import text_keys
from nidscli.flows.lots import event_hashes
from nidscli.flows.matching import HostFinder, latest_before, pairs
from nidscli.flows.segments import with_flows
from nidscli.flows.shuffle import ICMP_LIKE_PORTS
from nidscli.flows.table import (
    FIRST_SEEN,
    ICMP,
    ICMPV6,
    IDLE_TIMEOUT_MS,
    LAST_SEEN,
    MISSING,
    TCP,
    UDP,
    FlowTable,
    sorted_rows,
)
from nidscli.protocols.events import COMMON_COLUMNS, EVENT_COLUMNS, FLOW, Events

_EARLY_MS = 2000  # how far an event may precede its flow, whose time another tool took or rounded


def flow_rows(events: pa.Table) -> np.ndarray:
    return to_numpy(events[FLOW], np.int64, MISSING)


def times_of(events: pa.Table) -> np.ndarray:
    return to_numpy(events["time_ms"], np.int64, MISSING)


def take_flows(
    table: FlowTable, events: Events, rows: np.ndarray | slice, *, flowless: bool = True
) -> tuple[FlowTable, Events]:
    """`table.take(rows)` with its events. A flow that is taken twice has them twice.

    Events that have no flow, such as ARP's, are kept if `flowless`.
    """
    taken = np.arange(len(table))[rows]
    by_old_row = np.argsort(taken, kind="stable")
    copies = np.append(np.bincount(taken, minlength=len(table)), int(flowless))  # the last is for MISSING
    firsts, new_rows = np.cumsum(copies) - copies, np.append(by_old_row, MISSING)
    kept = {}
    for event_type, part in events.items():
        old = flow_rows(part)
        counts = copies[old]
        if len(chosen := np.repeat(np.arange(len(part)), counts)):
            copy_number = np.arange(len(chosen)) - (np.cumsum(counts) - counts)[chosen]
            part = part if (counts == 1).all() else part.take(from_numpy(chosen))
            kept[event_type] = with_flows(part, new_rows[firsts[old[chosen]] + copy_number])
    return table.take(rows), kept


def stack_events(batches: Iterable[Events]) -> Events:
    tables: dict[str, list[pa.Table]] = {event_type: [] for event_type in EVENT_COLUMNS}
    for batch in batches:
        for event_type, part in batch.items():
            tables[event_type] += [part] if len(part) else []
    return {event_type: pa.concat_tables(parts) for event_type, parts in tables.items() if parts}


def in_time_order(table: FlowTable, events: Events) -> Events:
    """Each transaction once. Empties `events`, so that they are never held twice."""
    ordered = {}
    for event_type in list(events):
        part = events.pop(event_type)
        ordered[event_type] = in_event_order(part, _from_best_source(part, table))
    return ordered


def in_event_order(events: pa.Table, wanted: np.ndarray | None = None) -> pa.Table:
    """By time and flow. Rows without a flow go by their connection, so that no partition decides."""
    flows = flow_rows(events)
    keys = [times_of(events), flows]
    if len(flowless := np.flatnonzero(flows == MISSING)):
        ends = events.select(list(COMMON_COLUMNS)).take(from_numpy(flowless))
        keys.append(np.zeros(len(events), np.int64))
        keys[-1][flowless] = (event_hashes(ends) ^ text_keys(ends["uid"])) >> np.uint64(24)
    order = sorted_rows(keys, len(events))
    order = order if wanted is None else order[wanted[order]]
    if len(order) == len(events) and (np.diff(order) > 0).all():
        return events.combine_chunks()
    return events.take(from_numpy(order))


class FlowFinder:
    """Finds the flow of a row with the events' common columns: by uid, or else by five-tuple and time."""

    def __init__(self, table: FlowTable) -> None:
        self.table = table
        self._first = table[FIRST_SEEN]

    def find(self, events: pa.Table) -> np.ndarray:
        """Each row's flow, or MISSING."""
        times, rows = times_of(events), np.full(len(events), MISSING, np.int64)
        if not len(self.table):
            return rows
        if "uid" in self.table.texts and events["uid"].null_count < len(events):
            rows = self._by_uid(events["uid"], times)
        in_ip = is_present(events["protocol"]) | is_present(events["dst_port"])  # ARP has addresses too
        if len(lacking := np.flatnonzero((rows == MISSING) & in_ip)):
            rows[lacking] = self._by_ends(events, lacking, times[lacking])
        return rows

    def with_flows(self, events: pa.Table, rows: np.ndarray) -> pa.Table:
        """The events with the column FLOW, and with what they left out of the five-tuple."""
        for name in ("src_ip", "src_port", "dst_ip", "dst_port", "protocol"):
            if (lacking := ~is_present(events[name]) & (rows != MISSING)).any():
                values = np.where(lacking, self.table[name][rows], MISSING).astype(np.int32)
                known = from_numpy(values, values != MISSING)
                known = as_addresses(self.table.hosts).take(known) if name.endswith("_ip") else known
                filled = pc.coalesce(whole(events[name]), known)
                events = events.set_column(events.column_names.index(name), name, filled)
        return with_flows(events, rows)

    def earlier_parts(self, flows: np.ndarray, among: np.ndarray) -> np.ndarray:
        """For each of `flows`, the latest earlier flow of its five-tuple that is in the mask `among`, or MISSING."""
        keys = Numbering().add(_five_tuples(self.table, self.table["protocol"]))
        return latest_before(np.where(among, keys, MISSING), self._first, keys[flows], self._first[flows])

    def _by_uid(self, uids: pa.ChunkedArray, times: np.ndarray) -> np.ndarray:
        # A uid has several flows where Suricata reports a connection again after a timeout.
        firsts = to_numpy(pc.index_in(uids, value_set=self.table.texts["uid"], skip_nulls=True), np.int64, MISSING)
        if self._uid_firsts is None:
            return firsts
        latest = latest_before(self._uid_firsts, self._first, firsts, times)
        return np.where(latest == MISSING, firsts, latest)

    @cached_property
    def _uid_firsts(self) -> np.ndarray | None:
        """For each flow, the first with its uid; None if no two have the same."""
        uids = self.table.texts["uid"]
        firsts = to_numpy(pc.index_in(uids, value_set=uids, skip_nulls=True), np.int64, MISSING)
        return firsts if ((firsts != np.arange(len(uids))) & (firsts != MISSING)).any() else None

    def _by_ends(self, events: pa.Table, chosen: np.ndarray, times: np.ndarray) -> np.ndarray:
        ends = {end: self._hosts.rows(events[end])[chosen] for end in ("src_ip", "dst_ip")}
        ends |= {port: to_numpy(events[port], np.int32, 0)[chosen] for port in ("src_port", "dst_port")}
        protocol = to_numpy(events["protocol"], np.int32, MISSING)[chosen]
        involved = np.zeros(len(self.table.hosts) + 1, bool)
        involved[ends["src_ip"]] = involved[ends["dst_ip"]] = True
        involved[MISSING] = False
        flows = np.flatnonzero(involved[self.table["src_ip"]] & involved[self.table["dst_ip"]])
        candidates = {name: self.table[name][flows] for name in (*ends, "protocol", FIRST_SEEN, LAST_SEEN)}
        numbering = Numbering()
        keys = numbering.add(_five_tuples(candidates, candidates["protocol"]))
        rows = np.full(len(chosen), MISSING, np.int64)
        has_ports = np.maximum(ends["src_port"], ends["dst_port"]) >= ICMP_LIKE_PORTS
        for guess in (TCP, UDP, ICMP, ICMPV6) if (protocol == MISSING).any() else (MISSING,):  # many logs do not say
            asked = numbering.find(_five_tuples(ends, np.where(protocol == MISSING, guess, protocol)))
            asked[has_ports & (guess in (ICMP, ICMPV6))] = MISSING
            if len(found := np.flatnonzero((asked != MISSING) & (rows == MISSING))):
                rows[found] = _at_times(candidates, keys, asked[found], times[found])
        return np.append(flows, MISSING)[rows]

    @cached_property
    def _hosts(self) -> HostFinder:
        return HostFinder(self.table.hosts)


def _at_times(flows: dict[str, np.ndarray], keys: np.ndarray, asked: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The flow with each key that lasts over each time, or else nearly does."""
    first, last = flows[FIRST_SEEN], np.maximum(flows[FIRST_SEEN], flows[LAST_SEEN])
    rows = latest_before(keys, first, asked, times)
    if len(outside := np.flatnonzero((rows == MISSING) | (times > last[rows]))):
        near = latest_before(keys, first, asked[outside], times[outside] + _EARLY_MS)
        rows[outside] = np.where(times[outside] <= last[near] + IDLE_TIMEOUT_MS, near, MISSING)
    return rows


def _five_tuples(ends: FlowTable | dict[str, np.ndarray], protocol: np.ndarray) -> np.ndarray:
    """The same for both directions. Zeek writes ICMP's type and code as ports, and a flow has none."""
    port_bits = np.where((protocol == ICMP) | (protocol == ICMPV6), 0, 0xFFFF)
    columns = {name: ends[name] for name in ("src_ip", "dst_ip")}
    columns |= {name: ends[name] & port_bits for name in ("src_port", "dst_port")}
    return pairs(*conversation_key(FlowTable(columns=columns | {"protocol": protocol})))


def _from_best_source(events: pa.Table, table: FlowTable) -> np.ndarray:
    """Where a capture and logs tell of one flow, only one is kept: the capture, or else the flow's own log."""
    if events["uid"].null_count == len(events):
        return np.ones(len(events), bool)
    rows = flow_rows(events)
    of_other_log = ~is_true(pc.equal(events["uid"], take(table.text("uid"), rows)))
    rank = np.where(is_present(events["uid"]), 1 + of_other_log, 0)
    best = np.full(len(table) + 1, 2)
    np.minimum.at(best, rows, rank)
    return (rank == best[rows]) | (rows == MISSING)
