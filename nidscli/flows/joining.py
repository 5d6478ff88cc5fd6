"""Pieces of flows, joined into the two-way flows that a meter would give."""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.addresses import is_ipv4
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.conversations import conversation_key, detail, endpoints, has_sent, run_starts, with_details
from nidscli.flows.host_keys import host_keys
from nidscli.flows.matching import pairs
from nidscli.flows.surveys import Origins
from nidscli.flows.table import (
    ACK,
    ACTIVE_TIMEOUT_MS,
    FIN,
    FIRST_SEEN,
    ICMP,
    IDLE_TIMEOUT_MS,
    LAST_SEEN,
    MISSING,
    PSH,
    RST,
    SYN,
    TCP,
    FlowTable,
    sorted_rows,
)

_ICMP_REQUESTS, _ICMPV6_REQUESTS = (8, 10, 13, 15, 17), (128, 133, 135)
_FTP_DATA, _WELL_KNOWN_PORTS, _EPHEMERAL_PORTS = 20, 1024, 32768
_PROBE_PACKETS = 2  # a SYN and a reset
_CLOCKS_APART_MS = 1000  # two exporters' times say nothing of what came first within this
_VAGUE_MS = 60_000  # nor do those of samples, or of cloud logs, which give each direction's window


def join_pieces(records: FlowTable, origins: Origins) -> FlowTable:
    """A flow has the sums of its pieces, and all else from the piece that opens it."""
    order, opens, is_answer = _arrange(records, origins)
    starts = np.flatnonzero(opens)
    merges = {FIRST_SEEN: np.minimum} | dict.fromkeys((LAST_SEEN, "estimated_split", "time_resolution_ms"), np.maximum)
    joined = {name: merge.reduceat(records[name][order], starts) for name, merge in merges.items() if name in records}
    for name, combine in (("packets", np.add), ("bytes", np.add), ("tcp_flags", np.bitwise_or)):
        if f"src2dst_{name}" not in records:
            continue
        sent, received = records[f"src2dst_{name}"][order], records[f"dst2src_{name}"][order]
        for direction, same_way, other_way in (("src2dst", sent, received), ("dst2src", received, sent)):
            values = np.where(is_answer, other_way, same_way)
            known = np.logical_or.reduceat(values != MISSING, starts)
            joined[f"{direction}_{name}"] = np.where(known, combine.reduceat(np.maximum(values, 0), starts), MISSING)
    flows = _with_silence_as_zero(records.take(order[starts]).with_columns(**joined))
    return with_details(flows, records=np.add.reduceat(records.columns["records"][order], starts, dtype=np.int32))


def _arrange(records: FlowTable, origins: Origins) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The records' order, flow by flow; and in that order, which open a flow and which run against it."""
    # Counts at different sampling rates cannot be added.
    key = [*conversation_key(records), np.maximum(records["sampling_rate"], 1)]
    order = sorted_rows([*key, records[FIRST_SEEN]], len(records))
    is_new_key = run_starts(order, key)
    del key
    initiative = _initiative(records, order, is_new_key, origins)
    is_vague = (origins.coarse & ~origins.exported)[records.columns["input"]] | (records["sampling_rate"] > 1)
    times = records[FIRST_SEEN], records[LAST_SEEN], is_vague, detail(records, "exporter").astype(np.int32)
    opens, is_answer = np.empty(len(order), bool), np.empty(len(order), bool)
    _mark_flows(order, is_new_key, endpoints(records)[0], initiative, *times, opens, is_answer)
    return order, opens, is_answer


def _initiative(records: FlowTable, order: np.ndarray, is_new_key: np.ndarray, origins: Origins) -> np.ndarray:
    """How much each record looks like the opening side, for directions whose times do not tell.

    Flags and ICMP types speak first. Then the server is the side with a well-known port, or whose port has more
    peers, or with the lower port. What is still tied goes to the record exported first.
    """

    def in_conversations_with(chosen: np.ndarray) -> np.ndarray:
        found = np.empty(len(order), bool)
        found[order] = np.logical_or.reduceat(chosen[order], np.flatnonzero(is_new_key))[np.cumsum(is_new_key) - 1]
        return found

    port, is_sampled = records["src_port"], records["sampling_rate"] > 1
    score = _flag_rank(records, is_sampled | in_conversations_with(records["src2dst_tcp_flags"] == MISSING))
    # A scanner's one port has the most peers too. Its target answers from a service's port, or with a bare reset.
    is_probe = (records["protocol"] == TCP) & ~in_conversations_with(records["src2dst_packets"] > _PROBE_PACKETS)
    is_probe &= ~is_sampled
    bare_headers = np.where(np.append(is_ipv4(records.hosts), True)[records["src_ip"]], 40, 60)
    is_bare = (records["src2dst_packets"] == 1) & (records["src2dst_bytes"] == bare_headers)
    for is_client in (port >= _WELL_KNOWN_PORTS, is_probe & (port >= _EPHEMERAL_PORTS), is_probe & ~is_bare):
        score = score << 1 | is_client
    score = score << 33 | (1 << 32) - _peers(records, order[is_new_key], origins)
    return score << 16 | port & 0xFFFF


def _peers(records: FlowTable, each_conversation: np.ndarray, origins: Origins) -> np.ndarray:
    """How many conversations each record's source address and port has."""
    by_host = np.append(host_keys(records.hosts), np.uint64(0)).view(np.int64)
    source, target = (pairs(by_host[records[f"{end}_ip"]], records[f"{end}_port"] & 0xFFFF) for end in ("src", "dst"))

    def count() -> tuple[np.ndarray, np.ndarray]:
        ends = Numbering()
        counts = np.bincount(ends.add(np.concatenate([source[each_conversation], target[each_conversation]])))
        return ends.keys[counts > 1], counts[counts > 1]

    (busy, counts), known = origins.verdict("peers", count, (source[:0], np.zeros(0, np.int64))), Numbering()
    known.add(np.array(busy))
    return np.append(counts, 1)[known.find(source)]


def _flag_rank(records: FlowTable, may_lack_syn: np.ndarray) -> np.ndarray:
    protocol, kind = records["protocol"], records["icmp_type"]
    flags = np.where(protocol == TCP, np.maximum(records["src2dst_tcp_flags"], 0), 0)
    is_request = np.where(protocol == ICMP, np.isin(kind, _ICMP_REQUESTS), np.isin(kind, _ICMPV6_REQUESTS))
    ranks = (
        (has_sent(records, "dst2src"), 5),  # a biflow names its initiator
        (is_request | (flags & (SYN | ACK) == SYN), 4),
        ((flags & SYN > 0) & (records["src_port"] == _FTP_DATA), 3),
        ((flags & SYN > 0) & ~may_lack_syn, 2),
        (flags & (RST | PSH | FIN) == RST, 0),
    )
    return np.select([holds for holds, _ in ranks], [np.int64(rank) for _, rank in ranks], np.int64(1))


@lean_kernel
def _mark_flows(
    order: np.ndarray,
    is_new_key: np.ndarray,
    source: np.ndarray,
    initiative: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    is_vague: np.ndarray,
    exporter: np.ndarray,
    opens: np.ndarray,
    is_answer: np.ndarray,
) -> None:
    """Fill `opens` and `is_answer`, and move each flow's opening record to its front in `order`."""
    opener, began, latest = 0, 0, 0
    for at in range(len(order)):
        row = order[at]
        opens[at] = is_new_key[at] or first[row] - latest >= IDLE_TIMEOUT_MS or first[row] - began >= ACTIVE_TIMEOUT_MS
        if opens[at]:
            began = latest = first[row]
            best = rival = at
            reach = _VAGUE_MS if is_vague[row] else _CLOCKS_APART_MS
            while (rival := rival + 1) < len(order) and not is_new_key[rival] and first[order[rival]] - began <= reach:
                other = order[rival]
                is_tied = first[other] == began or (
                    source[other] != source[row] and (is_vague[row] or exporter[other] != exporter[row])
                )
                if is_tied and initiative[other] > initiative[order[best]]:
                    best = rival
            order[at], order[best] = order[best], row
            opener = order[at]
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
