"""Hosts as 64-bit hashes of their addresses, which unlike their numbers are the same in every segment."""

import numpy as np
import pyarrow as pa

from nidscli.arrow import is_present
from nidscli.flows.addresses import as_hosts
from nidscli.flows.table import MISSING, FlowTable
from nidscli.tasks.keyed import mix

NOBODY = np.uint64(0)  # an event's missing address


def host_keys(hosts: np.ndarray) -> np.ndarray:
    return mix(hosts[:, 0], hosts[:, 1])


def address_keys(addresses: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Of an event's address column."""
    return np.where(is_present(addresses), host_keys(as_hosts(addresses)), NOBODY)


def end_keys(table: FlowTable, first_id: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Of each flow's source and destination. A missing address is a host of its own, named by its flow's id."""
    by_host, ends = np.append(host_keys(table.hosts), NOBODY), []
    for side, end in enumerate(("src_ip", "dst_ip")):
        ends.append(by_host[table[end]])
        if len(missing := np.flatnonzero(table[end] == MISSING)):
            ends[side][missing] = mix(2 * (first_id + missing) + side)
    return ends[0], ends[1]
