"""All that a scan has learnt, down to each flow."""

from dataclasses import dataclass

import numpy as np

from nidscli.features.extraction import Features
from nidscli.features.orientation import turn
from nidscli.findings.allow import Hidden
from nidscli.findings.finding import Finding
from nidscli.flows.accounting import InputAccount
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.scoring.model import SavedModel
from nidscli.scoring.scores import Scores


@dataclass(frozen=True, kw_only=True)
class Scan:
    inputs: list[InputAccount]
    captures: list[Source]  # the inputs that hold packets
    model: SavedModel
    provider: str
    features: Features
    scores: Scores
    in_period: np.ndarray  # for each flow
    findings: list[Finding]  # worst first
    listed: int  # so many of them have reasons, a filter and edges
    rows: list[np.ndarray]  # each finding's flows
    hidden: list[Hidden]

    def finding_of_flow(self) -> np.ndarray:
        """An index into `findings`, or -1."""
        index = np.full(len(self.features), -1, np.int32)
        for number, rows in enumerate(self.rows):
            index[rows] = number
        return index


def flows_as_read(features: Features, rows: np.ndarray | slice = slice(None)) -> FlowTable:
    """With each flow's source the sender of its first packet again."""
    return turn(features.table.take(rows), features.turned[rows])
