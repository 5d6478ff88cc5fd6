"""What goes on around each flow, from seconds to a day before and after it: the CONTEXT_FEATURES of the catalog."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nidscli.features.booleans import is_set, subnets
from nidscli.features.catalog import CONTEXT_FEATURES
from nidscli.features.corrections import dithered_starts, with_rotating_sources_joined
from nidscli.features.protocols.marks import flow_marks
from nidscli.features.sliding import (
    GAP,
    JITTER,
    MEAN,
    SHARE,
    SPREAD,
    TOTAL,
    Group,
    code_sums,
    code_tally,
    follows_mark,
    join_keys,
    log_code,
    number_keys,
    running_totals,
    scatter,
)
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable
from nidscli.flows.workers import usable_cores

_DISTINCT = {"servers", "subnets", "clients", "ports", "client_ports"}
_TOTALS = {"packets", "open", "dns", "smb", "rpc", "rpc_sent", "directory", "tls"}
_SHARES = {"failed", "empty", "reflected", "named"}
_SUMS = {"gap": GAP, "jitter": JITTER} | dict.fromkeys(_TOTALS, TOTAL) | dict.fromkeys(_SHARES, SHARE)
_LOOKUP_MS = 1_000
_FLOWS_WORTH_THREADS = 20_000
_MOST_THREADS = 4  # each holds some 60 bytes a flow


def service_keys(table: FlowTable) -> np.ndarray:
    return (table["protocol"].astype(np.int32) & 255) << 16 | np.maximum(table["dst_port"], 0)


def channel_keys(table: FlowTable) -> np.ndarray:
    """A number for each channel: the flows from one client to one service of one server."""
    return join_keys(join_keys(known_hosts(table, "src_ip"), known_hosts(table, "dst_ip")), service_keys(table))


def measure_context(table: FlowTable, booleans: np.ndarray, protocol: np.ndarray | None = None) -> np.ndarray:
    """One-byte codes of shape [CONTEXT_FEATURES, flows], for a table in time order whose sources are the clients."""
    if (times := dithered_starts(table)) is not None:
        order = np.argsort(times, kind="stable")
        exact = table.with_columns(**{FIRST_SEEN: times, LAST_SEEN: times + table.duration_ms}).take(order)
        codes = _measure_context(exact, booleans[:, order], None if protocol is None else protocol[order])
        return codes.take(np.argsort(order), axis=1)
    return _measure_context(table, booleans, protocol)


def _measure_context(table: FlowTable, booleans: np.ndarray, protocol: np.ndarray | None) -> np.ndarray:
    codes = np.zeros((len(CONTEXT_FEATURES), len(table)), np.uint8)
    if not len(table) or not len(table.hosts):
        return codes
    table = with_rotating_sources_joined(table, booleans)
    client, server, times = known_hosts(table, "src_ip"), known_hosts(table, "dst_ip"), table[FIRST_SEEN]
    service, values = service_keys(table), _flow_values(table, booleans, client, server)
    marks = {} if protocol is None else flow_marks(booleans, protocol)

    def fill(name: str, group: Group, counted: Group | None = None) -> None:
        reach = None
        for index, feature in enumerate(CONTEXT_FEATURES):
            if feature.group == name and (feature.mark is None or feature.mark in marks):
                if feature.reach != reach:
                    reach = feature.reach
                    low, high = (counted or group).windows(reach, around=group)
                if feature.mark:
                    marked = marks[feature.mark]
                    ordered = _measure_marked(feature.measure, counted or group, marked, server, low, high)
                else:
                    ordered = _measure(feature.measure, group, values, low, high)
                scatter(ordered, group.order, codes[index])

    def fill_hosts() -> None:
        clients, servers = Group(client, times), Group(server, times)
        fill("client", clients)
        fill("server", servers)
        fill("server_out", servers, counted=clients)
        fill("client_in", clients, counted=servers)

    def fill_pairs() -> None:
        pair = join_keys(np.minimum(client, server), np.maximum(client, server)) * 2 + (client > server)
        pairs = Group(pair, times)
        fill("pair", pairs)
        fill("callback", Group(pair ^ 1, times), counted=pairs)

    jobs: list[Callable[[], None]] = [
        lambda: fill("channel", Group(channel_keys(table), times)),
        fill_hosts,
        fill_pairs,
        lambda: fill("outreach", Group(join_keys(client, service), times)),
        lambda: fill("service", Group(join_keys(server, service), times)),
    ]
    run_jobs(jobs, len(table))
    return codes


def run_jobs(jobs: list[Callable[[], None]], flows: int) -> None:
    """Side by side, if there are enough flows."""
    if flows < _FLOWS_WORTH_THREADS:
        for job in jobs:
            job()
    else:
        with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
            list(pool.map(lambda job: job(), jobs))


def known_hosts(table: FlowTable, end: str) -> np.ndarray:
    """Host numbers, with a host of its own for each missing address."""
    hosts = table[end]
    missing = hosts == MISSING
    return np.where(missing, len(table.hosts) + np.cumsum(missing, dtype=np.int32), hosts) if missing.any() else hosts


def _flow_values(
    table: FlowTable, booleans: np.ndarray, client: np.ndarray, server: np.ndarray
) -> dict[str, np.ndarray]:
    packets, duration = table["src2dst_packets"], table.duration_ms
    sent, received = log_code(table["src2dst_bytes"]), log_code(table["dst2src_bytes"])
    shape = (sent >> 1).astype(np.int32) << 9 | (received >> 1).astype(np.int32) << 2 | table["protocol"] & 3
    return {
        "clients": client,
        "servers": server,
        "subnets": number_keys(subnets(table.hosts)).take(server, mode="clip"),
        "ports": np.maximum(table["dst_port"], 0).astype(np.uint16),
        "client_ports": np.maximum(table["src_port"], 0).astype(np.uint16),
        "alike": shape.astype(np.uint16),
        "packets": np.clip(packets * table.count_factor, 0, 1 << 30).astype(np.int32),
        "open": np.clip(duration // 100, 0, 1200).astype(np.int16),
        "sent": sent,
        "received": received,
        "sent_size": log_code(table["src2dst_bytes"] / np.maximum(packets, 1)),
        "duration": log_code(duration),
        "rpc_sent": np.clip(table["src2dst_bytes"] >> 6, 0, 255).astype(np.uint8) * is_set(booleans, "to_rpc"),
        "named": _named(client, table[FIRST_SEEN], is_set(booleans, "to_dns")),
        "reflected": is_set(booleans, "from_service_port"),
        **{name: is_set(booleans, name) for name in ("failed", "empty")},
        **{name: is_set(booleans, f"to_{name}") for name in ("dns", "smb", "rpc", "directory", "tls")},
    }


def _named(client: np.ndarray, times: np.ndarray, dns: np.ndarray) -> np.ndarray:
    """Flows that come right after a DNS question, and the questions that such a flow follows."""
    backwards = follows_mark(client[::-1].copy(), -times[::-1], 1 - dns[::-1], _LOOKUP_MS)
    return follows_mark(client, times, dns, _LOOKUP_MS) | backwards[::-1]


def _measure(
    measure: str, group: Group, values: dict[str, np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Counts and times as log codes, shares out of 255, and typical values as the mean of their log codes."""
    if measure == "flows":
        return log_code(high - low)
    if measure == "span":
        return log_code(group.times.take(high - 1) - group.times.take(low))
    codes = np.empty(len(low), np.uint8)
    if measure in ("pauses", "beats"):
        totals = running_totals(getattr(group, measure))
        code_sums(TOTAL, totals, totals, low, high, codes)
        return codes
    if measure in ("gap", "jitter"):
        column = group.gaps if measure == "gap" else np.abs(np.diff(group.gaps, prepend=np.int32(0)))
    else:
        column = group.ordered(values[measure.removesuffix("_spread")])
    if measure in _DISTINCT or measure == "alike":
        code_tally(column, low, high, np.zeros(column.max() + 1, np.int32), measure == "alike", codes)
        return codes
    how, totals = SPREAD if measure.endswith("_spread") else _SUMS.get(measure, MEAN), running_totals(column)
    code_sums(how, totals, running_totals(column, squared=True) if how == SPREAD else totals, low, high, codes)
    return codes


def _measure_marked(
    measure: str, group: Group, marked: np.ndarray, server: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The number of marked flows in each window, their share, or their distinct servers."""
    codes, column = np.empty(len(low), np.uint8), group.ordered(marked)
    if measure != "servers":
        totals = running_totals(column)
        code_sums(SHARE if measure == "share" else TOTAL, totals, totals, low, high, codes)
        return codes
    servers = (group.ordered(server) + 1) * column
    tally = np.zeros(servers.max() + 1, np.int32)
    tally[0] = 1  # so the unmarked flows never count as a new server
    code_tally(servers, low, high, tally, False, codes)
    codes[(high - low == 1) & (column == 0)] = 0
    return codes
