"""How much it takes to make a finding; saved with a model."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel


class Calibration(BaseModel, frozen=True):
    """Confidence = sigmoid(slope * an incident's evidence + intercept)."""

    slope: float = 1.0
    intercept: float = 0.0


class Decision(BaseModel, frozen=True):
    thresholds: dict[str, float]  # by class: the score that an incident's evidence must reach
    calibration: dict[str, Calibration] = {}

    @classmethod
    def plain(cls, classes: Sequence[str], threshold: float = 0.5) -> "Decision":
        return cls(thresholds=dict.fromkeys(classes, threshold))

    def flow_thresholds(self, classes: Sequence[str]) -> np.ndarray:
        return np.array([self.thresholds[name] for name in classes], np.float32)

    def with_threshold(self, threshold: float) -> "Decision":
        return self.model_copy(update={"thresholds": dict.fromkeys(self.thresholds, threshold)})
