"""Telling rows apart by what they hold, never by where they stand in a file."""

import numpy as np

from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable

_ENDS = ("src_ip", "dst_ip")


def has_times(table: FlowTable) -> bool:
    return bool((table[FIRST_SEEN] != MISSING).any())


def hashed(values: np.ndarray) -> np.ndarray:
    from pandas.util import hash_array  # slow to import, and a scan needs it only for a table without times

    return hash_array(values)


def mix(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return hashed(hashes) ^ hashed(values)


def row_hashes(table: FlowTable) -> np.ndarray:
    """Equal for repeated rows, in this table or another. Labels play no part."""
    return mix(_measurement_hashes(table), _address_hashes(table))


def in_content_order(table: FlowTable) -> FlowTable:
    return table.take(content_order(table))


def content_order(table: FlowTable) -> np.ndarray:
    """Time order with every tie settled by content; without times, a shuffle that the content alone decides.

    Files without times are often sorted by class, and windows cut from them would give the labels away.
    """
    hashes = _measurement_hashes(table)
    labels = np.zeros(len(table)) if table.labels is None else hashed(table.labels)
    order = np.lexsort((labels, _address_hashes(table), hashes))
    if has_times(table):
        return order[table.take(order).time_order()]
    # Each copy of a repeated row gets its own place, or else some windows would hold nothing but that row.
    copy_number = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    return order[np.argsort(mix(hashes[order], copy_number))]


def _measurement_hashes(table: FlowTable) -> np.ndarray:
    hashes = np.zeros(len(table), np.uint64)
    for columns in (table.columns, table.own):
        for name in sorted(set(columns) - set(_ENDS)):
            hashes = mix(hashes, columns[name])
    return hashes


def _address_hashes(table: FlowTable) -> np.ndarray:
    by_host = np.append(
        mix(table.hosts[:, 0].copy(), table.hosts[:, 1].copy()), np.uint64(0)
    )  # the last is for MISSING
    return mix(by_host[table["src_ip"]], by_host[table["dst_ip"]])


def scattered_places(table: FlowTable) -> np.ndarray:
    """Keys for such a shuffle of a table that is too large to hold. `table` must have all repeats of its rows."""
    hashes = row_hashes(table)
    order, places = (
        np.lexsort((np.zeros(len(table)) if table.labels is None else hashed(table.labels), hashes)),
        hashes.copy(),
    )
    places[order] = mix(hashes[order], np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order]))
    return (places >> np.uint64(2)).astype(np.int64)
