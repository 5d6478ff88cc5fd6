"""Protocol features that stay with their flows while a table is thinned, shifted or merged with others.

They are measured once, from the events, and travel among the table's own columns. Context features are then measured
on the changed table.
"""

from dataclasses import replace

import numpy as np

from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.features.extraction import Features, extract_features, protocol_features
from nidscli.flows.table import FlowTable
from nidscli.protocols.events import Events

PINNED = "protocol features"  # a bytes object for each flow; None for one from a table without any
_NOTHING_KNOWN = bytes(len(PROTOCOL_FEATURES))


def pin(table: FlowTable, protocol: np.ndarray) -> FlowTable:
    """`protocol` is what `protocol_features` gives. The table loses its text columns, which have served."""
    table = replace(table, names={}, texts={})
    if not protocol.any():
        return unpin(table)
    rows = np.ascontiguousarray(protocol).view(f"V{len(PROTOCOL_FEATURES)}")[:, 0]
    return replace(table, own=table.own | {PINNED: rows.astype(object)})


def unpin(table: FlowTable) -> FlowTable:
    """As a source without protocol metadata would give it."""
    return replace(table, own={name: column for name, column in table.own.items() if name != PINNED})


def pinned_features(table: FlowTable) -> Features:
    return extract_features(table, protocol=_pinned_codes(table) if PINNED in table.own else None)


def mixed_protocol_features(table: FlowTable, events: Events) -> np.ndarray:
    """The pinned features of the flows that have them, and for the others those that the events give."""
    measured = protocol_features(table, events)
    if PINNED not in table.own:
        return measured
    return np.where(table.own[PINNED].astype(bool)[:, None], _pinned_codes(table), measured)


def _pinned_codes(table: FlowTable) -> np.ndarray:
    rows = bytearray().join([row or _NOTHING_KNOWN for row in table.own[PINNED].tolist()])
    return np.frombuffer(rows, np.uint8).reshape(len(table), len(PROTOCOL_FEATURES))
