"""A network in torch as a scan would run it, and any detector's verdicts on a split of a dataset."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nidscli.features.extraction import Features
from nidscli.scoring.decision import Decision
from nidscli.scoring.scorer import score_table
from nidscli.scoring.scores import Scores
from nidscli.training.dataset import Dataset
from nidscli.training.metrics import Predictions
from nidscli.training.splits import Role

if TYPE_CHECKING:
    from nidscli.networks.base import Network

Detector = Callable[[Features], Scores]  # `Scorer.score` is one


def network_detector(network: "Network") -> Detector:
    inputs, settings = network.encoder.inputs, network.settings
    return lambda features: score_table(features, inputs, settings, network.classes, network.run)


def predict(
    detector: Detector, dataset: Dataset, classes: Sequence[str], decision: Decision, role: Role = Role.TEST
) -> Predictions:
    """For the flows of one split, each judged alone at the thresholds. `classes` are the detector's."""
    thresholds, columns = decision.flow_thresholds(classes), []
    for part in dataset.parts:
        if (rows := part.roles == role).any():
            scores = detector(part.features)
            columns.append((part.labels[rows], scores.labels(thresholds)[rows], scores.score[rows]))
    truth, predicted, score = map(np.concatenate, zip(*columns, strict=True))
    return Predictions(truth=truth, predicted=predicted, score=score)
