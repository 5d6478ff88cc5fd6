"""From a flow table to the raw inputs of a network."""

from dataclasses import dataclass

import numpy as np

from nidscli.features.booleans import boolean_features
from nidscli.features.catalog import BOOLEAN_FEATURES, CONTEXT_INPUT, FLOW_FIELDS
from nidscli.features.context import measure_context
from nidscli.features.orientation import began_at_server, turn
from nidscli.flows.table import FlowTable

Rows = np.ndarray | slice


@dataclass(frozen=True, kw_only=True)
class Features:
    """A byte or a bit for each feature; `flow` and `context` widen the rows asked for."""

    table: FlowTable  # turned, so that each source is the client
    turned: np.ndarray
    booleans: np.ndarray  # [8, flows]
    context_codes: np.ndarray  # [CONTEXT_FEATURES, flows]

    def __len__(self) -> int:
        return len(self.turned)

    def take(self, rows: Rows) -> "Features":
        return Features(
            table=self.table.take(rows),
            turned=self.turned[rows],
            booleans=self.booleans[:, rows],
            context_codes=self.context_codes[:, rows],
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
        """The CONTEXT_INPUT: booleans as 0 or 1, then the codes of the context features."""
        booleans = np.ascontiguousarray(self.booleans[:, rows].T)
        context = np.empty((len(booleans), len(CONTEXT_INPUT)), np.uint8)
        context[:, : len(BOOLEAN_FEATURES)] = np.unpackbits(
            booleans, axis=1, count=len(BOOLEAN_FEATURES), bitorder="little"
        )
        context[:, len(BOOLEAN_FEATURES) :] = self.context_codes[:, rows].T
        return context.astype(np.float32)


def extract_features(table: FlowTable) -> Features:
    """The features of a table in time order."""
    turned = began_at_server(table)
    table = turn(table, turned)
    booleans = boolean_features(table)
    return Features(table=table, turned=turned, booleans=booleans, context_codes=measure_context(table, booleans))
