"""Flow records as exporters write them, and their joining into the two-way flows that a meter would give."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.accounting import InputAccount
from nidscli.flows.table import (
    ACK,
    ACTIVE_TIMEOUT_MS,
    FIN,
    FIRST_SEEN,
    ICMP,
    ICMPV6,
    IDLE_TIMEOUT_MS,
    LAST_SEEN,
    MISSING,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    FlowTable,
    concatenate,
)

_WITH_PORTS = (TCP, UDP, 33, 132, 136, MISSING)  # with DCCP, SCTP and UDP-Lite
_ICMP_REQUESTS, _ICMPV6_REQUESTS = (8, 10, 13, 15, 17), (128, 133, 135)
_HIGHEST_ICMP_CODE = 15
_FTP_DATA, _WELL_KNOWN_PORTS = 20, 1024


@dataclass(frozen=True)
class Records:
    """Rows that a reader found. With `one_way`, they are pieces of flows, which `join_records` puts together.

    A piece may count the answers too (a biflow); otherwise its dst2src columns are missing or zero.
    """

    table: FlowTable
    one_way: bool
    exported: bool = False  # a NetFlow or IPFIX exporter's records, with its habits
    captured: bool = False  # metered from packets
    details: dict[str, np.ndarray] = field(default_factory=dict)  # some of DETAILS, as integers; MISSING if unknown


DETAILS = (
    *("exporter", "in_interface", "out_interface", "egress"),
    *("event_ms", "received_ms", "nat_dst_ip", "nat_dst_port", "is_total", "initiator"),
)


def assemble_flows(parts: Sequence[tuple[InputAccount, Records]]) -> FlowTable:
    """The flows of all parts, in no particular order."""
    table, counts = join_records([records for _, records in parts])
    for (account, records), count in zip(parts, counts.tolist(), strict=True):
        account.flows += 0 if records.captured else count
    return table


def join_records(parts: Sequence[Records]) -> tuple[FlowTable, np.ndarray]:
    """The flows of all parts, in no particular order, and the number of flows that began in each part."""
    tables = [part.table for part in parts if not part.one_way]
    began = np.array([0 if part.one_way else len(part.table) for part in parts], np.int64)
    if pieces := [part.table for part in parts if part.one_way and len(part.table)]:
        flows, openers = _join(with_plain_ports(_with_forward_times(concatenate(pieces))))
        ends = np.cumsum([len(part.table) * part.one_way for part in parts])
        began += np.bincount(np.searchsorted(ends, openers, side="right"), minlength=len(parts))
        tables.append(flows)
    return concatenate(tables), began


def _with_forward_times(records: FlowTable) -> FlowTable:
    if FIRST_SEEN not in records:
        return records
    first, last = records[FIRST_SEEN], records[LAST_SEEN]
    earlier = np.where(last == MISSING, first, np.minimum(first, last))
    return records.with_columns(**{FIRST_SEEN: earlier, LAST_SEEN: np.maximum(first, last)})


def with_plain_ports(records: FlowTable) -> FlowTable:
    """Exporters put ICMP's type and code in the ports: both in the destination port, or one in each."""
    protocol, src_port, dst_port = records["protocol"], records["src_port"], records["dst_port"]
    is_icmp = (protocol == ICMP) | (protocol == ICMPV6)
    apart = (src_port > 0) & (src_port < 256) & (dst_port >= 0) & (dst_port <= _HIGHEST_ICMP_CODE)
    packed = np.where(apart, src_port << 8 | dst_port, dst_port)
    in_ports = (records["icmp_type"] == MISSING) & (packed > 0) & (packed & 255 <= _HIGHEST_ICMP_CODE)
    has_ports = np.isin(protocol, _WITH_PORTS)
    return records.with_columns(
        src_port=np.where(has_ports, src_port, 0),
        dst_port=np.where(has_ports, dst_port, 0),
        icmp_type=np.where(is_icmp, np.where(in_ports, packed >> 8, records["icmp_type"]), MISSING),
        icmp_code=np.where(is_icmp, np.where(in_ports, packed & 255, records["icmp_code"]), MISSING),
    )


def _join(records: FlowTable) -> tuple[FlowTable, np.ndarray]:
    """The flows, and the record that opens each."""
    order, opens, is_answer = _arrange(records)
    starts = np.flatnonzero(opens)
    joined = {}
    if LAST_SEEN in records:
        joined[LAST_SEEN] = np.maximum.reduceat(records[LAST_SEEN][order], starts)
    for name, combine in (("packets", np.add), ("bytes", np.add), ("tcp_flags", np.bitwise_or)):
        if f"src2dst_{name}" not in records:
            continue
        sent, received = records[f"src2dst_{name}"][order], records[f"dst2src_{name}"][order]
        for direction, own, other in (("src2dst", sent, received), ("dst2src", received, sent)):
            values = np.where(is_answer, other, own)
            known = np.logical_or.reduceat(values != MISSING, starts)
            joined[f"{direction}_{name}"] = np.where(known, combine.reduceat(np.maximum(values, 0), starts), MISSING)
    flows = records.take(order[starts]).with_columns(**joined)
    return _with_silence_as_zero(flows), order[starts]


def _arrange(records: FlowTable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The records' order, flow by flow; and in that order, which open a flow and which run against it."""
    # The VLAN is not in the key, since a router sees the two directions on different ones. The sampling rate is,
    # since counts at different rates cannot be added.
    source = (records["src_ip"].astype(np.int64) + 1) << 16 | records["src_port"] & 0xFFFF
    target = (records["dst_ip"].astype(np.int64) + 1) << 16 | records["dst_port"] & 0xFFFF
    rate = np.unique_inverse(np.maximum(records["sampling_rate"], 1)).inverse_indices
    low = np.minimum(source, target) << 9 | records["protocol"] & 0x1FF
    high = np.maximum(source, target) << 15 | rate & 0x7FFF
    order = np.lexsort((records[FIRST_SEEN], high, low))
    is_new_key = np.append(True, (np.diff(low[order]) != 0) | (np.diff(high[order]) != 0))
    del low, high, rate
    each_key = order[is_new_key]
    endpoints, peers = np.unique_counts(np.append(source[each_key], target[each_key]))
    initiative = _initiative(records, peers[np.searchsorted(endpoints, source)])
    opens, is_answer = np.empty(len(order), bool), np.empty(len(order), bool)
    _mark_flows(order, is_new_key, source, initiative, records[FIRST_SEEN], records[LAST_SEEN], opens, is_answer)
    return order, opens, is_answer


def _initiative(records: FlowTable, peers: np.ndarray) -> np.ndarray:
    """How much each record looks like the opening side, for directions that start in the same millisecond.

    Flags and ICMP types speak first. Then the server is the side with a well-known port, or whose port has more
    `peers`, or with the lower port. What is still tied goes to the record exported first.
    """
    protocol, flags, port = records["protocol"], records["src2dst_tcp_flags"], records["src_port"]
    flags = np.where(protocol == TCP, np.maximum(flags, 0), 0)
    is_request = np.where(
        protocol == ICMP, np.isin(records["icmp_type"], _ICMP_REQUESTS), np.isin(records["icmp_type"], _ICMPV6_REQUESTS)
    )
    ranks = (
        ((records["dst2src_packets"] > 0) | (records["dst2src_bytes"] > 0), 5),  # a biflow names its initiator
        (is_request | (flags & (SYN | ACK) == SYN), 4),
        ((flags & SYN > 0) & (port == _FTP_DATA), 3),
        (flags & SYN > 0, 2),
        (flags & (RST | PSH | FIN) == RST, 0),
    )
    rank = np.select([holds for holds, _ in ranks], [np.int32(rank) for _, rank in ranks], np.int32(1))
    return (
        rank.astype(np.int64) << 50 | (port >= _WELL_KNOWN_PORTS) * (1 << 49) | (1 << 32) - peers << 16 | port & 0xFFFF
    )


@lean_kernel
def _mark_flows(
    order: np.ndarray,
    is_new_key: np.ndarray,
    source: np.ndarray,
    initiative: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    opens: np.ndarray,
    is_answer: np.ndarray,
) -> None:
    """Fill `opens` and `is_answer`, and move each flow's opening record to its front in `order`."""
    opener, latest = 0, 0
    for at in range(len(order)):
        start = first[order[at]]
        opens[at] = is_new_key[at] or start - latest >= IDLE_TIMEOUT_MS or start - first[opener] >= ACTIVE_TIMEOUT_MS
        if opens[at]:
            best = rival = at
            while (rival := rival + 1) < len(order) and not is_new_key[rival] and first[order[rival]] == start:
                if initiative[order[rival]] > initiative[order[best]]:
                    best = rival
            order[at], order[best] = order[best], order[at]
            opener, latest = order[at], start
        latest = max(latest, last[order[at]])
        is_answer[at] = source[order[at]] != source[opener]


def _with_silence_as_zero(flows: FlowTable) -> FlowTable:
    """A direction that no record tells of sent nothing, provided that the source reports such things at all."""
    filled = {}
    for direction, other in (("src2dst", "dst2src"), ("dst2src", "src2dst")):
        silent = (flows[f"{direction}_packets"] <= 0) & (flows[f"{direction}_bytes"] <= 0)
        for name in ("packets", "bytes", "tcp_flags"):
            if (column := f"{direction}_{name}") in flows:
                is_zero = silent & (flows[column] == MISSING) & (flows[f"{other}_{name}"] != MISSING)
                if name == "tcp_flags":
                    is_zero |= flows["protocol"] != TCP
                filled[column] = np.where(is_zero, 0, flows[column])
    return flows.with_columns(**filled)
