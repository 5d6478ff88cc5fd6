"""How much it takes to make a finding; saved with a model."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field


class Calibration(BaseModel, frozen=True):
    """Confidence = sigmoid(slope * an incident's evidence + intercept)."""

    slope: float = 1.0
    intercept: float = 0.0


class Decision(BaseModel, frozen=True):
    thresholds: dict[str, float]  # by class: the score that an incident's evidence must reach
    header_thresholds: dict[str, float] = {}  # in their place, where nothing is known of what the flows carried
    calibration: dict[str, Calibration] = {}
    shown_by_one_flow: tuple[str, ...] = ()  # classes that need no more, if the model saw what the flow carried
    # Once a host is known to be infected, its other servers join the finding from this score on.
    gather_from: float | None = Field(default=None, gt=0, lt=1)

    @classmethod
    def plain(cls, classes: Sequence[str], threshold: float = 0.5) -> "Decision":
        return cls(thresholds=dict.fromkeys(classes, threshold))

    def flow_thresholds(self, classes: Sequence[str]) -> np.ndarray:
        return np.array([self.thresholds[name] for name in classes], np.float32)

    def header_flow_thresholds(self, classes: Sequence[str]) -> np.ndarray:
        return np.array([(self.thresholds | self.header_thresholds)[name] for name in classes], np.float32)

    def calibration_of(self, name: str) -> Calibration:
        return self.calibration.get(name, Calibration())

    def confidence(self, name: str, evidence: float) -> float:
        calibration = self.calibration_of(name)
        return float(1 / (1 + np.exp(-(calibration.slope * evidence + calibration.intercept))))

    def with_threshold(self, threshold: float) -> "Decision":
        return self.model_copy(
            update={"thresholds": dict.fromkeys(self.thresholds, threshold), "header_thresholds": {}}
        )
