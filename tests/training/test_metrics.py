import numpy as np
import pytest
from sklearn import metrics as reference

from nidscli.training.metrics import Predictions, majority, measure

NAMES = ("benign", "a", "b", "c")


def test_the_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 500, p=[0.6, 0.25, 0.1, 0.05])
    predicted = np.where(rng.random(500) < 0.7, truth, rng.integers(4, size=500))
    got = measure(Predictions(truth=truth, predicted=predicted, score=rng.random(500) + (truth > 0) / 2), NAMES)
    assert got.fine.accuracy == pytest.approx(reference.accuracy_score(truth, predicted))
    assert got.fine.macro_f1 == pytest.approx(reference.f1_score(truth, predicted, average="macro"))
    assert got.fine.weighted_f1 == pytest.approx(reference.f1_score(truth, predicted, average="weighted"))
    assert got.fine.confusion == reference.confusion_matrix(truth, predicted).tolist()
    assert got.coarse.macro_f1 == pytest.approx(reference.f1_score(truth > 0, predicted > 0, average="macro"))
    assert got.coarse.recall == pytest.approx(reference.recall_score(truth > 0, predicted > 0))
    assert got.coarse.false_positive_rate == pytest.approx(1 - reference.recall_score(truth == 0, predicted == 0))
    assert 0.8 < got.coarse.roc_auc < 0.95


def test_figures_that_need_attacks_are_null_without_any():
    got = measure(Predictions(truth=np.zeros(4, int), predicted=np.array([0, 0, 0, 2]), score=np.zeros(4)), NAMES)
    assert (got.coarse.recall, got.coarse.roc_auc, got.coarse.false_positive_rate) == (None, None, 0.25)
    assert list(got.fine.by_class) == ["benign", "b"]


def test_the_majority_is_the_larger_sides_largest_class():
    assert majority(np.repeat([0, 1, 2], [4, 2, 3]), np.zeros(1, int)).predicted == [2]
    assert majority(np.repeat([0, 1, 2], [6, 2, 3]), np.zeros(1, int)).predicted == [0]
