"""Hosts as 64-bit hashes of their addresses, which unlike their numbers are the same in every segment."""

import numpy as np
import pyarrow as pa

from nidscli.arrow import is_present, whole
from nidscli.compiled import lean_kernel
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


def text_keys(cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The same for texts. Null is not the empty text."""
    texts, hashes = whole(cells), np.zeros(len(cells), np.uint64)
    if texts.null_count < len(texts):
        _, offsets, characters = texts.buffers()
        starts = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset).astype(np.int64)
        _hash_texts(starts, np.frombuffer(memoryview(characters or b"").toreadonly(), np.uint8), hashes)
    return mix(hashes * is_present(texts))


@lean_kernel
def _hash_texts(offsets: np.ndarray, data: np.ndarray, hashes: np.ndarray) -> None:
    """FNV-1a."""
    for row in range(hashes.size):
        state = np.uint64(0xCBF29CE484222325)
        for byte in data[offsets[row] : offsets[row + 1]]:
            state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[row] = state
