"""From a flow table to the raw inputs of a network."""

from dataclasses import dataclass

import numpy as np

from nidscli.features.catalog import CONTEXT, FACTS, FLOW_FIELDS
from nidscli.features.facts import flow_facts
from nidscli.features.orientation import began_at_server, turn
from nidscli.features.surroundings import measure_surroundings
from nidscli.flows.table import FlowTable

Rows = np.ndarray | slice


@dataclass(frozen=True, kw_only=True)
class Features:
    """A byte or a bit for each feature; `flow` and `context` widen the rows asked for."""

    table: FlowTable  # turned, so that each source is the client
    turned: np.ndarray
    facts: np.ndarray  # [8, flows]
    surroundings: np.ndarray  # [SURROUNDINGS, flows]

    def __len__(self) -> int:
        return len(self.turned)

    def take(self, rows: Rows) -> "Features":
        return Features(
            table=self.table.take(rows),
            turned=self.turned[rows],
            facts=self.facts[:, rows],
            surroundings=self.surroundings[:, rows],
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
        """The CONTEXT: facts as 0 or 1, then the codes of the surroundings."""
        facts = np.ascontiguousarray(self.facts[:, rows].T)
        context = np.empty((len(facts), len(CONTEXT)), np.uint8)
        context[:, : len(FACTS)] = np.unpackbits(facts, axis=1, count=len(FACTS), bitorder="little")
        context[:, len(FACTS) :] = self.surroundings[:, rows].T
        return context.astype(np.float32)


def extract_features(table: FlowTable) -> Features:
    """The features of a table in time order."""
    turned = began_at_server(table)
    table = turn(table, turned)
    facts = flow_facts(table)
    return Features(table=table, turned=turned, facts=facts, surroundings=measure_surroundings(table, facts))
