"""What the scan says of each flow, a part of the input at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from nidscli.findings.incident import Incident
from nidscli.flows.table import MISSING
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    """On the flows of `store`."""

    store: Store
    scores: Scores
    in_period: np.ndarray
    finding: np.ndarray  # an index of the scan's findings, or MISSING

    def __iter__(self) -> Iterator["Verdicts"]:
        yield self

    def map(self, function: Callable[["Verdicts"], Result]) -> Iterator[Result]:
        yield function(self)


class AllVerdicts(Protocol):
    """In the order of the flows. Those of an input that is held whole are one part."""

    def __iter__(self) -> Iterator[Verdicts]: ...

    def map(self, function: Callable[[Verdicts], Result]) -> Iterator[Result]:
        """As tasks."""


def holder_of_flows(incidents: Sequence[Incident], flows: int) -> np.ndarray:
    """For each flow, the index of its incident, or MISSING."""
    holder = np.full(flows, MISSING, np.int32)
    for number, incident in enumerate(incidents):
        holder[incident.rows] = number
    return holder
