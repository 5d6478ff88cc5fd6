"""What repairs, joining and the search for duplicates share: rows by conversation, and where each row came from.

A conversation is all traffic between two endpoints (address and port) in one protocol, whichever of them sends.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nidscli.flows.addresses import unique_hosts
from nidscli.flows.table import DIRECTIONS, MISSING, FlowTable, concatenate

SOURCE, DESTINATION, ARBITRARY = 1, 2, 0  # values of "initiator", as of RFC 5103's biflowDirection
COUNTERS = ("src2dst_packets", "src2dst_bytes", "dst2src_packets", "dst2src_bytes")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def detail(rows: FlowTable, name: str) -> np.ndarray:
    """One of `records.DETAILS`, which travel among the columns until the flows are made."""
    return rows.columns[name] if name in rows else np.broadcast_to(np.int8(MISSING), len(rows))


def viewpoint(rows: FlowTable) -> list[np.ndarray]:
    """Where each row's packets were counted: the kind of input, the exporter, and the interface and side.

    Packets that came in by one interface and left by two were routed differently, not counted twice.
    """
    egress = detail(rows, "egress")
    way_out = np.where(egress == 1, detail(rows, "out_interface"), MISSING)
    return [*(detail(rows, name) for name in ("kind", "exporter", "in_interface")), egress, way_out]


def with_details(rows: FlowTable, **details: np.ndarray) -> FlowTable:
    return replace(rows, columns=rows.columns | details)


def concatenate_records(tables: Sequence[FlowTable]) -> FlowTable:
    """`concatenate` for tables with a third column of hosts."""
    if len(tables) > 1 and any("nat_dst_ip" in table for table in tables):
        numbers = unique_hosts(np.concatenate([table.hosts for table in tables]))[1]
        renumbered = np.split(numbers, np.cumsum([len(table.hosts) for table in tables])[:-1])
        tables = [
            with_details(table, nat_dst_ip=np.append(number, np.int32(MISSING))[detail(table, "nat_dst_ip")])
            for table, number in zip(tables, renumbered, strict=True)
        ]
    return concatenate(tables)


def with_own_hosts(rows: FlowTable) -> FlowTable:
    """Without the hosts that none of its rows names."""
    names = [name for name in ("src_ip", "dst_ip", "nat_dst_ip") if name in rows]
    is_used = np.zeros(len(rows.hosts) + 1, bool)  # the last is for MISSING
    for name in names:
        is_used[rows.columns[name]] = True
    numbers = np.append(np.cumsum(is_used[:-1], dtype=np.int32) - 1, np.int32(MISSING))
    renumbered = {name: numbers[rows.columns[name]] for name in names}
    return with_details(replace(rows, hosts=rows.hosts[is_used[:-1]]), **renumbered)


def endpoints(rows: FlowTable) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's source and for its destination."""
    source, target = (
        (rows[f"{end}_ip"].astype(np.int64) + 1) << 16 | rows[f"{end}_port"] & 0xFFFF for end in ("src", "dst")
    )
    return source, target


def conversation_key(rows: FlowTable) -> tuple[np.ndarray, np.ndarray]:
    """Two columns. The VLAN is not in them, since a router sees the two directions on different ones."""
    source, target = endpoints(rows)
    return np.minimum(source, target), np.maximum(source, target) << 9 | rows["protocol"] & 0x1FF


def packet_total(rows: FlowTable) -> np.ndarray:
    return np.maximum(rows["src2dst_packets"], 0) + np.maximum(rows["dst2src_packets"], 0)


def has_sent(rows: FlowTable, direction: str) -> np.ndarray:
    return (rows[f"{direction}_packets"] > 0) | (rows[f"{direction}_bytes"] > 0)


def run_starts(order: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """For each place in `order`, whether its row differs from the one before in any of `columns`."""
    opens = np.zeros(len(order), bool)
    opens[:1] = True
    for column in columns:
        ordered = column[order]
        opens[1:] |= ordered[1:] != ordered[:-1]
    return opens


def fingerprints(columns: Iterable[np.ndarray]) -> np.ndarray:
    """Equal for equal rows and seldom for others, to pick out the few rows that are worth sorting."""
    mixed = np.zeros(1, np.uint64)
    for column in columns:
        mixed = (mixed ^ mixed >> np.uint64(29) ^ column.astype(np.uint64)) * _MIXER
    return mixed


def rows_among(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The rows whose fingerprint is in `wanted`, and a few others."""
    bits = len(wanted).bit_length() + 4
    is_wanted = np.zeros(1 << bits, bool)
    is_wanted[wanted >> np.uint64(64 - bits)] = True
    return np.flatnonzero(is_wanted[values >> np.uint64(64 - bits)])


def repeated_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    """The rows that equal another in all of `columns`, and a few others."""
    values = fingerprints(columns)
    ordered = np.sort(values)
    return rows_among(values, ordered[1:][ordered[1:] == ordered[:-1]])


def only_columns(rows: FlowTable, chosen: np.ndarray) -> FlowTable:
    return FlowTable(columns=rows.columns).take(chosen)


def turned(rows: FlowTable, chosen: np.ndarray) -> FlowTable:
    """The same rows, with source and destination exchanged in the `chosen` ones."""
    if not chosen.any():
        return rows
    swapped: dict[str, np.ndarray] = {}
    for one, other in (("src_", "dst_"), DIRECTIONS):
        for name in sorted({name[len(one) :] for name in rows.columns if name.startswith((one, other))}):
            ours, theirs = rows[one + name], rows[other + name]
            swapped |= {one + name: np.where(chosen, theirs, ours), other + name: np.where(chosen, ours, theirs)}
    return rows.with_columns(**swapped)
