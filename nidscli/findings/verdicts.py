"""What the scan says of each flow, a part of the input at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from nidscli.findings.incident import Incident
from nidscli.flows.table import MISSING
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store
from nidscli.tasks.runner import INLINE, Tasks
from nidscli.tasks.spill import Spill

Result = TypeVar("Result")
_ONLY_ITEM = itemgetter(0)


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    """On the flows of `store`."""

    store: Store
    scores: Scores
    in_period: np.ndarray
    finding: np.ndarray  # an index of the scan's findings, or MISSING


@dataclass(frozen=True)
class AllVerdicts:
    """In the order of the flows. Those of an input that is held whole are one part."""

    make: Callable[[Any], Verdicts]
    parts: Sequence[Any]  # what each is made from
    tasks: Tasks = INLINE

    @classmethod
    def of(cls, whole: Verdicts) -> "AllVerdicts":
        return cls(_ONLY_ITEM, [[whole]])

    def left_in(self, spill: Spill) -> "AllVerdicts":
        """Small enough to hand to another process."""
        if self.make is not _ONLY_ITEM:
            return AllVerdicts(self.make, self.parts)
        flows = (replace(part, store=Store.holding(part.store.flows(), part.store.turned())) for part in self)
        return AllVerdicts(self.make, [spill.keep(flows)])

    def __iter__(self) -> Iterator[Verdicts]:
        return map(self.make, self.parts)

    def map(self, function: Callable[[Verdicts], Result]) -> Iterator[Result]:
        return self.tasks.map(partial(_applied, function, self.make), self.parts)


def _applied(function: Callable[[Verdicts], Result], make: Callable[[Any], Verdicts], part: Any) -> Result:
    return function(make(part))


def holder_of_flows(incidents: Sequence[Incident], flows: int) -> np.ndarray:
    """For each flow, the index of its incident, or MISSING."""
    holder = np.full(flows, MISSING, np.int32)
    for number, incident in enumerate(incidents):
        holder[incident.rows] = number
    return holder
