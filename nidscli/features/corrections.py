"""What would mislead the context features: times that a log rounded, and a prober that changes its IPv6 address."""

import numpy as np

from nidscli.features.booleans import is_set, subnets
from nidscli.features.sliding import distinct_near, log_code, number_keys, pairs
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable

_COARSE_MS = 2_000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROTATING_ADDRESSES = 16  # of one /64 that probe one server within the hour, each with a single port


def dithered_starts(table: FlowTable) -> np.ndarray | None:
    """Starts spread within the interval to which they were rounded, or None if none was.

    Left as they are, they would look like bursts in a perfect rhythm. A flow's content alone decides its place.
    """
    if "time_resolution_ms" not in table or (resolution := table["time_resolution_ms"]).max(initial=0) < _COARSE_MS:
        return None
    mixed = np.zeros(len(table), np.uint64)
    for name in (FIRST_SEEN, "src_port", "dst_port", "src2dst_bytes", "dst2src_bytes"):
        mixed = (mixed ^ mixed >> np.uint64(29) ^ table[name].astype(np.uint64)) * _GOLDEN
    offsets = (mixed >> np.uint64(32)).astype(np.int64) % np.maximum(resolution, 1)
    return table[FIRST_SEEN] + offsets * ((resolution >= _COARSE_MS) & (table[FIRST_SEEN] != MISSING))


def with_rotating_sources_joined(table: FlowTable, booleans: np.ndarray) -> FlowTable:
    """One host may use any address of its /64, so probes that never use an address twice are given one source."""
    rows = np.flatnonzero(is_set(booleans, "ipv6") & (is_set(booleans, "failed") | is_set(booleans, "empty")))
    if len(rows) < _ROTATING_ADDRESSES:
        return table
    client, times, ports = table["src_ip"][rows], table[FIRST_SEEN][rows], table["dst_port"][rows]
    network = number_keys(subnets(table.hosts[client]))
    route, (one, many) = pairs(network, table["dst_ip"][rows]), log_code(np.array([1, _ROTATING_ADDRESSES]))
    rotates = (distinct_near(client, times, ports, "1h") == one) & (distinct_near(route, times, client, "1h") >= many)
    rotates &= distinct_near(route, times, ports, "1h") >= many  # or they are a site's desks, calling a dead service
    stand_in = np.zeros(len(rows), np.int32)
    stand_in[network[rotates]] = client[rotates]
    sources = table["src_ip"].copy()
    sources[rows[rotates]] = stand_in[network[rotates]]
    return table.with_columns(src_ip=sources)
