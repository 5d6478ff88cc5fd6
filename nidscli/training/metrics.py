"""Coarse and fine metrics, the same for networks and baselines."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn import metrics

from nidscli.scoring.card import ClassMetrics, Coarse, Fine, Metrics


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """For labelled flows only. A label is an index into the class names, of which the first is benign."""

    truth: np.ndarray
    predicted: np.ndarray
    score: np.ndarray


def majority(trained_on: np.ndarray, truth: np.ndarray) -> Predictions:
    """Always the larger side's largest class: benign may be the largest class and still the smaller side."""
    counts = np.bincount(trained_on)
    label = 0 if counts[0] >= counts[1:].sum() else counts[1:].argmax() + 1
    return Predictions(truth=truth, predicted=np.full(len(truth), label), score=np.zeros(len(truth)))


def macro_f1(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Over the classes that occur among the true labels."""
    return metrics.f1_score(truth, predicted, labels=np.unique(truth), average="macro", sample_weight=weights)


def measure(predictions: Predictions, names: Sequence[str]) -> Metrics:
    truth, predicted = predictions.truth, predictions.predicted
    is_attack, flagged = truth > 0, predicted > 0
    benign, attack = _by_class(is_attack, flagged, np.array([False, True]))
    coarse = Coarse(
        accuracy=metrics.accuracy_score(is_attack, flagged),
        macro_f1=macro_f1(is_attack, flagged),
        recall=attack.recall,
        precision=attack.precision,
        false_positive_rate=float(flagged[~is_attack].mean()) if benign.flows else None,
        roc_auc=metrics.roc_auc_score(is_attack, predictions.score) if benign.flows and attack.flows else None,
    )
    shown = np.union1d(truth, predicted)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of data with a single class
        confusion = metrics.confusion_matrix(truth, predicted, labels=shown)
    fine = Fine(
        accuracy=metrics.accuracy_score(truth, predicted),
        macro_f1=macro_f1(truth, predicted),
        weighted_f1=metrics.f1_score(truth, predicted, average="weighted"),
        by_class=dict(zip((names[label] for label in shown), _by_class(truth, predicted, shown), strict=True)),
        confusion=confusion.tolist(),
    )
    return Metrics(flows=len(truth), coarse=coarse, fine=fine)


def _by_class(truth: np.ndarray, predicted: np.ndarray, labels: np.ndarray) -> list[ClassMetrics]:
    figures = metrics.precision_recall_fscore_support(truth, predicted, labels=labels, zero_division=0)
    return [
        ClassMetrics(
            flows=flows,
            predicted=(named := np.count_nonzero(predicted == label)),
            precision=precision if named else None,
            recall=recall if flows else None,
            f1=f1,
        )
        for label, precision, recall, f1, flows in zip(labels, *figures, strict=True)
    ]
