"""The flows that were kept, and how they were chosen."""

from dataclasses import dataclass

import numpy as np

from nidscli.features.extraction import Features
from nidscli.findings.excerpts.crowds import Plan
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    store: Store
    scores: Scores
    features: Features  # of no flows, in the core
    ids: np.ndarray  # of its flows, among all
    crowd: np.ndarray  # of each, or MISSING
    channels: np.ndarray  # the key of each one's
    plan: Plan

    @property
    def limits(self) -> list[str]:
        sentence = (
            "Too many unrelated flows were suspect to judge them together, so those with lower scores are in no "
            "finding. Scan shorter periods."
        )
        return [sentence] * self.plan.drops_suspects
