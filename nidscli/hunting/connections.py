"""Connections, which a meter's timeouts may have cut into several flows."""

from dataclasses import dataclass

import numpy as np

from nidscli.flows.table import FIRST_SEEN, IDLE_TIMEOUT_MS, LAST_SEEN, MISSING, SYN, TCP
from nidscli.hunting.groups import first_rows, largest, numbered
from nidscli.store.memory import Store

_SHORTEST_ACTIVE_TIMEOUT_MS = 50_000  # routers are often set to a minute


@dataclass(frozen=True)
class Connections:
    """For each flow."""

    duration_ms: np.ndarray  # of its whole connection
    is_cut_off: np.ndarray  # it began only because a timeout ended the flow before it, and no pause did


def join_connections(store: Store) -> Connections:
    first, last = store.column(FIRST_SEEN), store.column(LAST_SEEN)
    duration_ms, is_cut_off = store.flows().duration_ms, np.zeros(len(store), bool)
    ends = [
        store.column(f"{end}_ip").astype(np.int64) << 16 | store.column(f"{end}_port") & 0xFFFF
        for end in ("src", "dst")
    ]
    tuples = numbered(ends[0], ends[1] << 8 | store.column("protocol") & 0xFF)
    flows = np.flatnonzero((np.bincount(tuples)[tuples] > 1) & (first != MISSING))
    flows = flows[np.lexsort([first[flows], tuples[flows]])]
    earlier, later = flows[:-1], flows[1:]
    flags, is_tcp = store.column("src2dst_tcp_flags", later), store.column("protocol", later) == TCP
    flagged = is_tcp & (flags > 0)
    soon = first[later] - last[earlier] < IDLE_TIMEOUT_MS
    goes_on = (tuples[earlier] == tuples[later]) & np.where(flagged, flags & SYN == 0, soon)
    is_cut_off[later] = goes_on & soon & (duration_ms[earlier] >= _SHORTEST_ACTIVE_TIMEOUT_MS)

    connections = np.cumsum(np.append(False, ~goes_on))[: len(flows)]
    starts = first[flows[first_rows(connections)]]
    duration_ms[flows] = (largest(connections, np.maximum(first, last)[flows], len(starts)) - starts)[connections]
    return Connections(duration_ms, is_cut_off)
