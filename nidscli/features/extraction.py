"""From flows and their events to the raw inputs of a network."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nidscli.features.booleans import boolean_features
from nidscli.features.catalog import BOOLEAN_FEATURES, CONTEXT_FEATURES, CONTEXT_INPUT, FLOW_FIELDS, PROTOCOL_FEATURES
from nidscli.features.context import measure_context
from nidscli.features.orientation import began_at_server, turn
from nidscli.flows.table import FlowTable

if TYPE_CHECKING:
    from nidscli.protocols.events import Events

Rows = np.ndarray | slice
_FIRST_CONTEXT, _FIRST_PROTOCOL = len(BOOLEAN_FEATURES), len(BOOLEAN_FEATURES) + len(CONTEXT_FEATURES)


@dataclass(frozen=True, kw_only=True)
class Features:
    """A byte or a bit for each feature; `flow` and `context` widen the rows asked for."""

    table: FlowTable  # turned, so that each source is the client
    turned: np.ndarray
    booleans: np.ndarray  # [8, flows]
    context_codes: np.ndarray  # [CONTEXT_FEATURES, flows]
    protocol: np.ndarray  # [flows, PROTOCOL_FEATURES]

    def __len__(self) -> int:
        return len(self.turned)

    def take(self, rows: Rows) -> "Features":
        return Features(
            table=self.table.take(rows),
            turned=self.turned[rows],
            booleans=self.booleans[:, rows],
            context_codes=self.context_codes[:, rows],
            protocol=self.protocol[rows],
        )

    def flow(self, rows: Rows = slice(None)) -> np.ndarray:
        """The FLOW_FIELDS, with NaN where missing. Sampled counts are scaled up to estimates of the real ones."""
        part = FlowTable(columns=self.table.columns).take(rows)
        fields = np.empty((len(FLOW_FIELDS), len(self.turned[rows])), np.float32)
        fields[0] = part.duration_ms
        for index, field in enumerate(FLOW_FIELDS[1:], 1):
            fields[index] = part[field.name]
        if "sampling_rate" in part:
            fields[1:5] *= part.count_factor
        fields[fields < 0] = np.nan
        return np.ascontiguousarray(fields.T)

    def context(self, rows: Rows = slice(None)) -> np.ndarray:
        """The CONTEXT_INPUT: booleans as 0 or 1, then the codes of the context and of the protocols."""
        booleans = np.ascontiguousarray(self.booleans[:, rows].T)
        context = np.empty((len(booleans), len(CONTEXT_INPUT)), np.uint8)
        context[:, :_FIRST_CONTEXT] = np.unpackbits(booleans, axis=1, count=_FIRST_CONTEXT, bitorder="little")
        context[:, _FIRST_CONTEXT:_FIRST_PROTOCOL] = self.context_codes[:, rows].T
        context[:, _FIRST_PROTOCOL:] = self.protocol[rows]
        return context.astype(np.float32)


def extract_features(
    table: FlowTable,
    events: "Events | None" = None,
    protocol: np.ndarray | None = None,
    turned: np.ndarray | None = None,
) -> Features:
    """The features of a table in time order.

    `protocol` stands in for the events, as `protocol_features` gives it. With `turned`, those flows of the table have
    been turned already.
    """
    if turned is None:
        table = turn(table, turned := began_at_server(table))
    if events:
        protocol = _measure_protocols(table, events)
    booleans = boolean_features(table)
    return Features(
        table=table,
        turned=turned,
        booleans=booleans,
        context_codes=measure_context(table, booleans, protocol),
        protocol=_nothing_known(table) if protocol is None else protocol,
    )


def protocol_features(table: FlowTable, events: "Events") -> np.ndarray:
    """Bytes of shape [flows, PROTOCOL_FEATURES]. A row of zeros says that nothing is known of what the flow carried."""
    return _measure_protocols(turn(table, began_at_server(table)), events)


def _measure_protocols(table: FlowTable, events: "Events") -> np.ndarray:
    if not events or not len(table):
        return _nothing_known(table)
    from nidscli.features.protocols.extraction import protocol_codes  # it loads Arrow and the lists of domains

    return protocol_codes(table, events)


def _nothing_known(table: FlowTable) -> np.ndarray:
    return np.zeros((len(table), len(PROTOCOL_FEATURES)), np.uint8)
