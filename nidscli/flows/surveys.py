"""What must be judged on the inputs as a whole, so that every partition of their records is treated alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

Verdict = TypeVar("Verdict")

SURVEYED_RECORDS = 1 << 19  # of more, a sample of whole conversations is surveyed


@dataclass
class Survey:
    """Verdicts on which inputs are copies, which are parallel sensors, and which ports have many peers.

    They are made while one partition is assembled. Once the survey is closed, all others take them as they are.
    """

    verdicts: dict[tuple[str, str], Any] = field(default_factory=dict)
    closed: bool = False


@dataclass(frozen=True)
class Origins:
    """What is known of each input. A row's "input" is its index here, and among equals the lowest is preferred."""

    kinds: np.ndarray  # a number for its format
    captured: np.ndarray
    exported: np.ndarray
    labelled: np.ndarray
    verbatim: np.ndarray  # a capture's flows, a stored flow table or a dataset, whose rows are not to be altered
    coarse: np.ndarray  # its times are whole seconds, or missing
    habits: dict[int, list[int]]  # by the signs in repairs.py, the exporters that show them
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(0))  # in rows, as read, of this partition
    survey: Survey = field(default_factory=Survey)
    stage: str = ""  # pieces of flows and whole ones are judged apart

    def verdict(self, question: str, judge: Callable[[], Verdict], unasked: Verdict) -> Verdict:
        if not self.survey.closed:
            self.survey.verdicts[self.stage, question] = judge()
        return self.survey.verdicts.get((self.stage, question), unasked)
