"""Coarse and fine metrics, the same for networks and baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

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
    confusion = _confusion(truth, predicted, int(max(truth.max(), predicted.max())) + 1, weights)
    return float(_f1(confusion)[confusion.sum(1) > 0].mean())


def measure(predictions: Predictions, names: Sequence[str]) -> Metrics:
    from sklearn.metrics import roc_auc_score

    truth, predicted = predictions.truth, predictions.predicted
    is_attack, flagged = truth > 0, predicted > 0
    coarse = Coarse(
        accuracy=float((is_attack == flagged).mean()),
        macro_f1=macro_f1(is_attack, flagged),
        recall=_share(flagged[is_attack].sum(), is_attack.sum()),
        precision=_share(is_attack[flagged].sum(), flagged.sum()),
        false_positive_rate=_share(flagged[~is_attack].sum(), (~is_attack).sum()),
        roc_auc=float(roc_auc_score(is_attack, predictions.score)) if 0 < is_attack.mean() < 1 else None,
    )
    confusion = _confusion(truth, predicted, len(names))
    right, flows, named, f1 = confusion.diagonal(), confusion.sum(1), confusion.sum(0), _f1(confusion)
    shown = np.flatnonzero(flows + named)
    fine = Fine(
        accuracy=right.sum() / len(truth),
        macro_f1=macro_f1(truth, predicted),
        weighted_f1=f1 @ flows / len(truth),
        by_class={
            names[int(label)]: ClassMetrics(
                flows=flows[label],
                predicted=named[label],
                precision=_share(right[label], named[label]),
                recall=_share(right[label], flows[label]),
                f1=f1[label],
            )
            for label in shown
        },
        confusion=confusion[np.ix_(shown, shown)].tolist(),
    )
    return Metrics(flows=len(truth), coarse=coarse, fine=fine)


def _confusion(truth: np.ndarray, predicted: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(truth.astype(np.int64) * size + predicted, weights, size * size).reshape(size, size)


def _f1(confusion: np.ndarray) -> np.ndarray:
    either = confusion.sum(0) + confusion.sum(1)
    return 2 * confusion.diagonal() / np.where(either > 0, either, 1)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
