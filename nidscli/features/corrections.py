"""What would mislead the context features: times that a log rounded, and a prober that changes its IPv6 address."""

from dataclasses import dataclass, replace

import numpy as np

from nidscli.features.booleans import is_set, subnets
from nidscli.features.sliding import distinct_near, log_code
from nidscli.flows.host_keys import end_keys
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable
from nidscli.tasks.keyed import Columns, Question, mix

_COARSE_MS = 2_000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROTATING_ADDRESSES = 16  # of one /64 that probe one server within the hour, each with a single port
_ASKED = ("ports of the prober", "probers of the network", "ports of the network")


@dataclass(frozen=True)
class Ends:
    """Who each flow is between, as keys, and when it is taken to begin."""

    client: np.ndarray
    server: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, table: FlowTable, first_id: int) -> "Ends":
        return cls(*end_keys(table, first_id), dithered_starts(table))


def dithered_starts(table: FlowTable) -> np.ndarray:
    """Starts spread within the interval to which they were rounded.

    Left as they are, they would look like bursts in a perfect rhythm. A flow's content alone decides its place.
    """
    if "time_resolution_ms" not in table or (resolution := table["time_resolution_ms"]).max(initial=0) < _COARSE_MS:
        return table[FIRST_SEEN]
    mixed = np.zeros(len(table), np.uint64)
    for name in (FIRST_SEEN, "src_port", "dst_port", "src2dst_bytes", "dst2src_bytes"):
        mixed = (mixed ^ mixed >> np.uint64(29) ^ table[name].astype(np.uint64)) * _GOLDEN
    offsets = (mixed >> np.uint64(32)).astype(np.int64) % np.maximum(resolution, 1)
    return table[FIRST_SEEN] + offsets * ((resolution >= _COARSE_MS) & (table[FIRST_SEEN] != MISSING))


def rotation_questions(table: FlowTable, ends: Ends, booleans: np.ndarray) -> dict[str, Question]:
    if not len(rows := _ipv6_probes(booleans)):
        return {}
    client, times, ports = ends.client[rows], ends.times[rows], table["dst_port"][rows]
    route = mix(subnets(table.hosts[table["src_ip"][rows]]), ends.server[rows])
    asked = (client, ports), (route, client), (route, ports)
    return {name: distinct_near(keys, times, values, "1h") for name, (keys, values) in zip(_ASKED, asked, strict=True)}


def with_rotating_sources_joined(table: FlowTable, ends: Ends, booleans: np.ndarray, answers: Columns) -> Ends:
    """One host may use any address of its /64, so probes that never use an address twice are given one source."""
    if not len(rows := _ipv6_probes(booleans)):
        return ends
    own_ports, addresses, ports = (answers[name][0] for name in _ASKED)
    one, many = log_code(np.array([1, _ROTATING_ADDRESSES]))
    # With few ports, they are a site's desks that call a dead service.
    rows, client = rows[(own_ports == one) & (addresses >= many) & (ports >= many)], ends.client.copy()
    client[rows] = mix(subnets(table.hosts[table["src_ip"][rows]]))
    return replace(ends, client=client)


def _ipv6_probes(booleans: np.ndarray) -> np.ndarray:
    return np.flatnonzero(is_set(booleans, "ipv6") & (is_set(booleans, "failed") | is_set(booleans, "empty")))
