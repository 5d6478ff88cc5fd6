"""The one set of repairs for flow records, whichever file format or collector they came through.

Readers pass records on as they were written. Each repair undoes one habit of exporters or collectors.
"""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.addresses import PRIVATE_NETWORKS, in_networks, is_ipv4
from nidscli.flows.conversations import (
    ARBITRARY,
    COUNTERS,
    DESTINATION,
    SOURCE,
    conversation_key,
    detail,
    endpoints,
    fingerprints,
    has_sent,
    only_columns,
    packet_total,
    rows_among,
    run_starts,
    turned,
    viewpoint,
    with_details,
    with_own_hosts,
)
from nidscli.flows.surveys import Origins
from nidscli.flows.table import (
    ACK,
    ACTIVE_TIMEOUT_MS,
    DIRECTIONS,
    FIRST_SEEN,
    ICMP,
    ICMPV6,
    IDLE_TIMEOUT_MS,
    LAST_SEEN,
    MISSING,
    PORT_PROTOCOLS,
    SYN,
    TCP,
    UDP,
    FlowTable,
    concatenate,
    sorted_rows,
)

BACKWARDS = "records that end before they start"
TRANSLATED = "destinations replaced by their address after NAT"
_HIGHEST_ICMP_CODE = 15
_ECHO_REQUESTS = ((ICMP, 0, 8), (ICMPV6, 129, 128))  # protocol, reply, request
_LINK_MULTICAST = 0xFF02
_LONGEST_TCP_HEADERS = 100
_SHORTEST_ACTIVE_TIMEOUT_MS = 120_000  # CICFlowMeter's

Repaired = dict[str, np.ndarray]  # by reason, which rows


# Signs of an exporter's habits. One record anywhere in its input is enough.
_ANSWERS_DIFFER, _UNFLAGGED_DATA, _FLAGS, _HIGHER_ADDRESS_FIRST, _ANSWER_FIRST = range(5)
Signs = dict[int, list[int]]  # for each, the exporters that show it


def repair_exported(rows: FlowTable) -> tuple[FlowTable, Signs]:
    """The repairs that an exporter's record needs whatever the others say, and what these records show."""
    rows = _with_unsent_counts_missing(_with_firewall_events_read(rows))
    packets, size, out_packets, out_size = (rows[name] for name in COUNTERS)
    flags, is_tcp = rows["src2dst_tcp_flags"], rows["protocol"] == TCP
    opening = [rows[f"{direction}_tcp_flags"] & (SYN | ACK) == SYN for direction in DIRECTIONS]
    biflows = has_sent(rows, "dst2src") & (detail(rows, "initiator") == MISSING)
    has_data = size + out_size > _LONGEST_TCP_HEADERS * np.maximum(packet_total(rows), 1)
    signs = {
        _ANSWERS_DIFFER: _may_be_mirrored(rows) & ((packets != out_packets) | (size != out_size)),
        _UNFLAGGED_DATA: is_tcp & (flags == 0) & has_data,
        _FLAGS: is_tcp & (flags > 0),
        _HIGHER_ADDRESS_FIRST: biflows & (rows["src_ip"] > rows["dst_ip"]),
        _ANSWER_FIRST: biflows & (~has_sent(rows, "src2dst") | (opening[1] & ~opening[0])),
    }
    exporters = detail(rows, "exporter").astype(np.uint32)
    return _with_listener_reports_as_icmp(rows), {
        sign: np.unique(exporters[shown]).tolist() for sign, shown in signs.items()
    }


def repair_pieces(rows: FlowTable, origins: Origins) -> tuple[FlowTable, Repaired]:
    """The other repairs that keep each record in its row."""
    exported = origins.exported[rows.columns["input"]]
    if exported.any():
        rows = _without_unreported_flags(_without_mirrored_answers(rows, exported, origins), exported, origins)
    first, last = rows[FIRST_SEEN], rows[LAST_SEEN]
    backwards = (last < first) & (last != MISSING)
    if FIRST_SEEN in rows:
        rows = rows.with_columns(**{FIRST_SEEN: np.where(backwards, last, first), LAST_SEEN: np.maximum(first, last)})
    return with_plain_ports(rows), {BACKWARDS: backwards}


def with_destinations_after_nat(rows: FlowTable) -> tuple[FlowTable, Repaired]:
    """A router reports answers as sent to its own address. Before NAT a source is real, and after it a destination."""
    if "nat_dst_ip" not in rows or not len(rows.hosts):
        return rows, {}
    before, after, port = rows["dst_ip"], detail(rows, "nat_dst_ip"), detail(rows, "nat_dst_port")
    is_v4, is_private = is_ipv4(rows.hosts), in_networks(rows.hosts, PRIVATE_NETWORKS)
    is_zero = (rows.hosts[:, 0] == 0) & (rows.hosts[:, 1] << np.uint64(32) == 0)
    usable = (after >= 0) & (before >= 0) & ~is_zero[after] & (is_v4[before] == is_v4[after])
    # Cisco's firewalls name the real address first, and the one that outsiders use as its translation.
    usable &= ~((detail(rows, "event_ms") > 0) & is_private[before] & ~is_private[after])
    host = np.where(usable, after, before)
    has_port = usable & (port > 0) & (port < 1 << 16) & np.isin(rows["protocol"], PORT_PROTOCOLS)
    rows = rows.with_columns(dst_ip=host, dst_port=np.where(has_port, port, rows["dst_port"]))
    del rows.columns["nat_dst_ip"]
    return with_own_hosts(rows), {TRANSLATED: host != before}


def with_plain_ports(records: FlowTable) -> FlowTable:
    """Exporters put ICMP's type and code in the ports: both in the destination port, or one in each."""
    protocol, src_port, dst_port = records["protocol"], records["src_port"], records["dst_port"]
    is_icmp = (protocol == ICMP) | (protocol == ICMPV6)
    apart = (src_port > 0) & (src_port < 256) & (dst_port >= 0) & (dst_port <= _HIGHEST_ICMP_CODE)
    packed = np.where(apart, src_port << 8 | dst_port, dst_port)
    in_ports = (records["icmp_type"] == MISSING) & (packed > 0) & (packed & 255 <= _HIGHEST_ICMP_CODE)
    has_ports = np.isin(protocol, PORT_PROTOCOLS)
    return records.with_columns(
        src_port=np.where(has_ports, src_port, 0),
        dst_port=np.where(has_ports, dst_port, 0),
        icmp_type=np.where(is_icmp, np.where(in_ports, packed >> 8, records["icmp_type"]), MISSING),
        icmp_code=np.where(is_icmp, np.where(in_ports, packed & 255, records["icmp_code"]), MISSING),
    )


def _with_firewall_events_read(rows: FlowTable) -> FlowTable:
    """A firewall's event has a time of its own and counts payload. nfdump writes zero for the end that it lacks."""
    start, end, event = rows[FIRST_SEEN], rows[LAST_SEEN], detail(rows, "event_ms")
    flags, stated = rows["src2dst_tcp_flags"], detail(rows, "is_payload")
    is_event = (stated == MISSING) & (flags <= 0) & ((end == 0) | ((end == event) & (end > 0)))
    is_payload = (stated == 1) | (is_event & ((start > 0) | (event > 0)))
    repaired: dict[str, np.ndarray] = {}
    if ((start == 0) | (end == 0)).any():
        choices = (end, event, start, detail(rows, "received_ms"))
        end = np.select([time > 0 for time in choices], choices, end)
        repaired |= {FIRST_SEEN: np.where(start <= 0, end, start), LAST_SEEN: end}
    if is_event.any():
        repaired["src2dst_tcp_flags"] = np.where(is_event, MISSING, flags)
    if is_payload.any():
        ip_header = np.where(np.append(is_ipv4(rows.hosts), True)[rows["src_ip"]], 20, 40)
        headers = is_payload * (ip_header + np.where(rows["protocol"] == TCP, 20, 8))
        for direction in DIRECTIONS:
            size, packets = rows[f"{direction}_bytes"], np.maximum(rows[f"{direction}_packets"], 0)
            repaired[f"{direction}_bytes"] = np.where(size >= 0, size + headers * packets, size)
        rows = with_details(rows, initiator=np.where(is_payload, SOURCE, detail(rows, "initiator")))
    return rows.with_columns(**repaired)


def _with_unsent_counts_missing(rows: FlowTable) -> FlowTable:
    """No flow has no packets or no bytes: zero both ways stands for a count that was not sent."""
    repaired: dict[str, np.ndarray] = {}
    for count in ("packets", "bytes"):
        names = [f"{direction}_{count}" for direction in DIRECTIONS]
        if (unsent := np.maximum(rows[names[0]], rows[names[1]]) == 0).any():
            repaired |= {name: np.where(unsent, MISSING, rows[name]) for name in names}
    return rows.with_columns(**repaired)


def _with_listener_reports_as_icmp(rows: FlowTable) -> FlowTable:
    """Some exporters stop at IPv6's hop-by-hop header, protocol 0. To a link's multicast group, MLD follows it."""
    if not (stopped := rows["protocol"] == 0).any():
        return rows
    is_group = np.append(rows.hosts[:, 0] >> np.uint64(48) == _LINK_MULTICAST, False)
    return rows.with_columns(protocol=np.where(stopped & is_group[rows["dst_ip"]], ICMPV6, rows["protocol"]))


def _of_exporters_with(rows: FlowTable, sign: int, origins: Origins) -> np.ndarray:
    """Habits are judged input by input, since the numbers of two files' exporters may agree by chance."""
    exporters = rows.columns["input"].astype(np.int64) << 32 | detail(rows, "exporter").astype(np.uint32)
    return np.isin(exporters, np.array(origins.habits.get(sign, []), np.int64))


def _may_be_mirrored(rows: FlowTable) -> np.ndarray:
    return (detail(rows, "is_out") != 0) & (rows["dst2src_bytes"] > 0)


def _without_mirrored_answers(rows: FlowTable, exported: np.ndarray, origins: Origins) -> FlowTable:
    """The "out" counters are the answers, unless all of an exporter's repeat its "in" counters, as FortiGate's do."""
    if not (doubtful := exported & _may_be_mirrored(rows)).any():
        return rows
    mirrored = doubtful & ~_of_exporters_with(rows, _ANSWERS_DIFFER, origins)
    return rows.with_columns(**{name: np.where(mirrored, MISSING, rows[name]) for name in COUNTERS[2:]})


def _without_unreported_flags(rows: FlowTable, exported: np.ndarray, origins: Origins) -> FlowTable:
    """Some exporters write zero for all TCP flags, even of flows with data. That is not a null scan."""
    if not origins.habits.get(_UNFLAGGED_DATA):
        return rows
    silent = _of_exporters_with(rows, _UNFLAGGED_DATA, origins) & ~_of_exporters_with(rows, _FLAGS, origins)
    silent &= exported & (rows["protocol"] == TCP)
    names = (f"{direction}_tcp_flags" for direction in DIRECTIONS)
    return rows.with_columns(**{name: np.where(silent, MISSING, rows[name]) for name in names if name in rows})


def with_totals_as_deltas(rows: FlowTable) -> FlowTable:
    """A count since the flow began repeats what the flow's earlier records have told."""
    is_total = detail(rows, "is_total") == 1
    if not is_total.any():
        return rows
    keys = [rows[FIRST_SEEN], *endpoints(rows), rows["protocol"], rows["icmp_type"], *viewpoint(rows)]
    order = sorted_rows([*keys, rows[LAST_SEEN], is_total.view(np.int8)], len(rows))
    opens, counts = run_starts(order, keys), {name: rows[name].copy() for name in COUNTERS}
    for column in counts.values():
        _subtract_told(column, order, opens, is_total)
    return rows.with_columns(**counts)


@lean_kernel
def _subtract_told(counts: np.ndarray, order: np.ndarray, opens: np.ndarray, is_total: np.ndarray) -> None:
    told = 0
    for position, row in enumerate(order):
        if opens[position]:
            told = 0
        if counts[row] > 0:
            if is_total[row]:
                counts[row] = max(counts[row] - told, 0)
            told += counts[row]


def with_initiators_first(rows: FlowTable, origins: Origins) -> FlowTable:
    """Turn the biflows that say their destination began. Split those in arbitrary order, for joining to judge."""
    answered, initiator = has_sent(rows, "dst2src"), detail(rows, "initiator")
    arbitrary = answered & (initiator == ARBITRARY)
    if (unstated := answered & (initiator == MISSING) & origins.exported[rows.columns["input"]]).any():
        arbitrary |= unstated & _has_arbitrary_exporter(rows, origins)
    rows = _turned_biflows(rows, initiator == DESTINATION)
    if not arbitrary.any():
        return rows
    answers = rows.take(arbitrary)
    unanswered = {name: np.full(len(answers), MISSING) for name in (*COUNTERS[2:], "dst2src_tcp_flags")}
    answers = _turned_biflows(answers, np.ones(len(answers), bool)).with_columns(**unanswered)
    has_question = has_sent(rows, "src2dst")
    answers = with_details(answers, records=answers.columns["records"] * ~has_question[arbitrary])
    questions = rows.with_columns(**{name: np.where(arbitrary, MISSING, rows[name]) for name in unanswered})
    return concatenate([questions.take(has_question | ~arbitrary), answers])


def _has_arbitrary_exporter(rows: FlowTable, origins: Origins) -> np.ndarray:
    """softflowd puts the lower address first, and others the inside one. Some record then shows that it is so."""
    return ~_of_exporters_with(rows, _HIGHER_ADDRESS_FIRST, origins) | _of_exporters_with(rows, _ANSWER_FIRST, origins)


def _turned_biflows(rows: FlowTable, chosen: np.ndarray) -> FlowTable:
    if not chosen.any():
        return rows
    packed, is_icmp = detail(rows, "reverse_icmp").astype(np.int32), np.isin(rows["protocol"], (ICMP, ICMPV6))
    for protocol, reply, request in _ECHO_REQUESTS:
        is_reply = (rows["protocol"] == protocol) & (rows["icmp_type"] == reply)
        packed = np.where((packed == MISSING) & is_reply, request << 8, packed)
    return turned(rows, chosen).with_columns(
        icmp_type=np.where(chosen & is_icmp, packed >> 8, rows["icmp_type"]),
        icmp_code=np.where(chosen & is_icmp, np.where(packed >= 0, packed & 255, MISSING), rows["icmp_code"]),
    )


def with_clients_kept(flows: FlowTable, origins: Origins) -> FlowTable:
    """A flow that an active timeout cut from a long connection has that connection's source, whoever spoke next."""
    is_long = (flows.duration_ms >= _SHORTEST_ACTIVE_TIMEOUT_MS // 2) & ~origins.verbatim[flows.columns["input"]]
    if not is_long.any() or FIRST_SEEN not in flows or "src_ip" not in flows:
        return flows
    prints = fingerprints(conversation_key(flows))
    chosen = rows_among(prints, prints[is_long])
    rows = only_columns(flows, chosen)
    key, first, last = conversation_key(rows), rows[FIRST_SEEN], rows[LAST_SEEN]
    order = sorted_rows([*key, first], len(rows))
    before, after = order[:-1], order[1:]
    has_syn = (rows["src2dst_tcp_flags"] > 0) & (rows["src2dst_tcp_flags"] & SYN > 0)
    midstream = np.isin(rows["protocol"], (TCP, UDP)) & ~has_syn
    timeout = np.where(midstream[after], _SHORTEST_ACTIVE_TIMEOUT_MS, ACTIVE_TIMEOUT_MS)
    continues = (first[after] - last[before] < IDLE_TIMEOUT_MS) & (first[after] - first[before] >= timeout)
    continues &= ~origins.verbatim[rows.columns["input"][after]]
    opens = run_starts(order, key) | np.append(True, ~continues)
    source, opener = endpoints(rows)[0], order[opens][np.cumsum(opens) - 1]
    is_turned = np.zeros(len(flows), bool)
    is_turned[chosen[order]] = source[order] != source[opener]
    return _turned_biflows(flows, is_turned)
