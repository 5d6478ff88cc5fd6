"""What goes on around each flow, from seconds to a day before and after it: the SURROUNDINGS of the catalog."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np

from nidscli.features.catalog import REACH_MS, SURROUNDINGS
from nidscli.features.facts import has_fact, subnets
from nidscli.features.sliding import (
    follows_mark,
    log_code,
    number_keys,
    order_by_group,
    window_bounds,
    window_sums,
    window_tally,
)
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable

_DISTINCT = {"servers", "subnets", "clients", "ports", "client_ports"}
_TOTALS = {"packets", "open", "dns", "smb", "rpc", "rpc_sent", "directory", "tls"}
_SHARES = {"failed", "empty", "reflected", "named"}
_LOOKUP_MS = 1_000
_FLOWS_WORTH_THREADS = 20_000
_MOST_THREADS = 4  # each holds some 60 bytes a flow


def join_keys(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """A number for each distinct pair of two non-negative 32-bit columns."""
    return number_keys(major.astype(np.int64) << 32 | minor)


def service_keys(table: FlowTable) -> np.ndarray:
    return (table["protocol"].astype(np.int32) & 255) << 16 | np.maximum(table["dst_port"], 0)


class Group:
    """The flows, laid out by one key and then by time."""

    def __init__(self, keys: np.ndarray, times: np.ndarray) -> None:
        sizes = np.bincount(keys)
        self.order = order_by_group(keys, np.cumsum(sizes) - sizes)
        self.keys, self.times = keys.take(self.order), times.take(self.order)

    def windows(self, reach: str, around: "Group") -> tuple[np.ndarray, np.ndarray]:
        return window_bounds(self.keys, self.times, around.keys, around.times, REACH_MS[reach])

    @cached_property
    def gaps(self) -> np.ndarray:
        """The code of the time since the group's previous flow."""
        return log_code(np.diff(self.times, prepend=self.times[:1])).astype(np.int32)


def measure_surroundings(table: FlowTable, facts: np.ndarray) -> np.ndarray:
    """One-byte codes of shape [SURROUNDINGS, flows], for a table in time order whose sources are the clients."""
    codes = np.zeros((len(SURROUNDINGS), len(table)), np.uint8)
    if not len(table) or not len(table.hosts):
        return codes
    client, server, times = known_hosts(table, "src_ip"), known_hosts(table, "dst_ip"), table[FIRST_SEEN]
    service, values = service_keys(table), _flow_values(table, facts, client, server)

    def fill(name: str, group: Group, counted: Group | None = None) -> None:
        ordered: dict[str, np.ndarray] = {}

        def column(measure: str) -> np.ndarray:
            if measure not in ordered:
                ordered[measure] = values[measure].take(group.order)
            return ordered[measure]

        reach = None
        for index, feature in enumerate(SURROUNDINGS):
            if feature.group == name:
                if feature.reach != reach:
                    reach = feature.reach
                    low, high = (counted or group).windows(reach, around=group)
                codes[index].put(group.order, _measure(feature.measure, group, column, low, high))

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
        lambda: fill("channel", Group(join_keys(join_keys(client, server), service), times)),
        fill_hosts,
        fill_pairs,
        lambda: fill("outreach", Group(join_keys(client, service), times)),
        lambda: fill("service", Group(join_keys(server, service), times)),
    ]
    if len(table) < _FLOWS_WORTH_THREADS:
        for job in jobs:
            job()
    else:
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            list(pool.map(lambda job: job(), jobs))
    return codes


def known_hosts(table: FlowTable, end: str) -> np.ndarray:
    """Host numbers, with a host of its own for each missing address."""
    hosts = table[end]
    missing = hosts == MISSING
    return np.where(missing, len(table.hosts) + np.cumsum(missing, dtype=np.int32), hosts) if missing.any() else hosts


def _flow_values(table: FlowTable, facts: np.ndarray, client: np.ndarray, server: np.ndarray) -> dict[str, np.ndarray]:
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
        "rpc_sent": np.clip(table["src2dst_bytes"] >> 6, 0, 255).astype(np.uint8) * has_fact(facts, "to_rpc"),
        "named": _named(client, table[FIRST_SEEN], has_fact(facts, "to_dns")),
        "reflected": has_fact(facts, "from_service_port"),
        **{name: has_fact(facts, name) for name in ("failed", "empty")},
        **{name: has_fact(facts, f"to_{name}") for name in ("dns", "smb", "rpc", "directory", "tls")},
    }


def _named(client: np.ndarray, times: np.ndarray, dns: np.ndarray) -> np.ndarray:
    """Flows that come right after a DNS question, and the questions that such a flow follows."""
    backwards = follows_mark(client[::-1].copy(), -times[::-1], 1 - dns[::-1], _LOOKUP_MS)
    return follows_mark(client, times, dns, _LOOKUP_MS) | backwards[::-1]


def _measure(
    measure: str, group: Group, column: Callable[[str], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Counts and times as log codes, shares out of 255, and typical values as the mean of their log codes."""
    flows = high - low
    if measure == "flows":
        return log_code(flows)
    if measure == "span":
        return log_code(group.times.take(high - 1) - group.times.take(low))
    if measure in ("gap", "jitter"):
        # The window's first flow has no gap inside it, and its first two have no change of gap.
        steps, skipped = (group.gaps, 1) if measure == "gap" else (np.abs(np.diff(group.gaps, prepend=np.int32(0))), 2)
        start = np.minimum(low + np.int32(skipped), high)
        mean = window_sums(steps, start, high) / np.maximum(high - start, 1).astype(np.float32)
        return _byte(mean) if measure == "gap" else np.where(start < high, _byte(32 * np.sqrt(mean)), np.uint8(160))
    values = column(measure.removesuffix("_spread")).astype(np.int32, copy=False)
    if measure in _DISTINCT or measure == "alike":
        counts = window_tally(values, low, high, np.zeros(values.max() + 1, np.int32), measure == "alike")
        return (
            _byte(np.float32(255) * (counts - 1).astype(np.float32) / flows) if measure == "alike" else log_code(counts)
        )
    sums = window_sums(values, low, high)
    if measure in _TOTALS:
        return log_code(sums)
    count = flows.astype(np.float32)
    mean = sums / count
    if measure.endswith("_spread"):
        variance = np.maximum(window_sums(values * values, low, high) / count - mean * mean, 0)
        return _byte(32 * np.sqrt(np.sqrt(np.where(variance < 0.01, 0, variance))))
    return _byte(255 * mean if measure in _SHARES else mean)


def _byte(values: np.ndarray) -> np.ndarray:
    return np.minimum(values + 0.5, 255).astype(np.uint8)
