"""Confidences and thresholds, from captures whose sources the network did not see."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from nidscli.findings.classes import attack_class
from nidscli.findings.grouping import SUSPECT, find_incidents
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.scoring.decision import Calibration, Decision
from nidscli.training.corpus.judging import ScoredCapture

ALARM_BUDGET = 0.01  # false findings for each benign capture
# What a false finding may be held to cost, in attacks found. It has a ceiling, since a few that score as high as
# attacks do can use up the budget alone, and to be rid of them would cost most of the attacks.
_ALARM_COSTS = 3 * 1.4 ** np.arange(5)
_THRESHOLDS = np.arange(1.5, 6.95, 0.05)  # as logits: scores from 0.82 to 0.999
_BLUR = 0.25  # in logits: another run would have scored each capture a little differently
_FEWEST_OF_A_KIND = 5  # true and false incidents, below which a fit would be noise
_UNCALIBRATED_THRESHOLD = 0.9
_CLASS_FREEDOM = 1.0  # how far the classes' intercepts may part, though a class has few sources to speak for it
WHOLE_NETWORK_FLOWS = 4000  # from this size on, every false finding counts, and not only the worst
_GATHER_FROM = 0.6

# An incident at the lowest threshold.
_CANDIDATE = np.dtype(
    [
        ("kind", int),
        ("evidence", float),
        ("is_true", bool),
        ("weight", float),
        ("finds", bool),  # it is the best true one of its class in its capture
        ("alarms", bool),  # it would count against the budget
    ]
)


def calibrate(
    scored: Sequence[ScoredCapture], classes: Sequence[str], as_netflow: Sequence[ScoredCapture] = ()
) -> Decision:
    """`as_netflow` are the same captures, scored by their headers."""
    shown = tuple(name for name in classes if attack_class(name).shown_by_one_flow)
    lenient = Decision(thresholds=dict.fromkeys(classes, SUSPECT), shown_by_one_flow=shown)
    candidates = np.array([*_candidates(scored, classes, lenient)], _CANDIDATE)
    if min(candidates["is_true"].sum(), (~candidates["is_true"]).sum()) < _FEWEST_OF_A_KIND:
        return Decision.plain(classes, _UNCALIBRATED_THRESHOLD)
    allowed = ALARM_BUDGET * sum(item.capture.is_benign for item in scored)
    of_headers = np.array([*_candidates(as_netflow, classes, lenient)], _CANDIDATE)
    return Decision(
        thresholds=_thresholds(candidates, classes, allowed),
        header_thresholds=_thresholds(of_headers, classes, allowed) if len(of_headers) else {},
        calibration=dict(zip(classes, _confidences(candidates, len(classes)), strict=True)),
        shown_by_one_flow=shown,
        gather_from=_GATHER_FROM,
    )


def _candidates(
    scored: Sequence[ScoredCapture], classes: Sequence[str], lenient: Decision
) -> Iterator[tuple[object, ...]]:
    files = Counter((item.capture.source, item.capture.attack_class) for item in scored)
    for item in scored:
        capture, incidents = item.capture, find_incidents(item.features, item.scores, classes, lenient)
        weight, seen = (files[capture.source, capture.attack_class] * max(len(incidents), 1)) ** -0.5, set()
        for incident in sorted(incidents, key=lambda incident: -incident.evidence):
            labels = item.labels_of(incident)
            if len(known := labels[labels != UNKNOWN]):
                kind, is_true = classes.index(incident.attack_class), bool((known != BENIGN).mean() >= 0.5)
                is_best = (kind, is_true) not in seen
                alarms = capture.is_benign and (is_best or len(item.features) >= WHOLE_NETWORK_FLOWS)
                seen.add((kind, is_true))
                yield kind, incident.evidence, is_true, weight, is_true and is_best, alarms


def _thresholds(candidates: np.ndarray, classes: Sequence[str], allowed: float) -> dict[str, float]:
    """Each class's best trade of attacks found against false alarms, at the lowest cost that keeps to the budget.

    If none does, at the highest. A class has few alarms to go by, so the mean trade of all counts as much as its own.
    """
    passes = expit((candidates["evidence"][:, None] - _THRESHOLDS) / _BLUR)
    of_class = np.eye(len(classes))[candidates["kind"]].T
    found, alarms = ((of_class * candidates[name]) @ passes for name in ("finds", "alarms"))
    for cost in _ALARM_COSTS:
        gains = found - cost * alarms
        thresholds = _THRESHOLDS[(gains + gains.mean(axis=0)).argmax(axis=1)]
        if (candidates["alarms"] & (candidates["evidence"] >= thresholds[candidates["kind"]])).sum() <= allowed:
            break
    return dict(zip(classes, expit(thresholds).round(4).tolist(), strict=True))


def _confidences(candidates: np.ndarray, classes: int) -> list[Calibration]:
    """Platt scaling, with one slope for all classes and an intercept for each."""
    design = np.column_stack([candidates["evidence"], _CLASS_FREEDOM * np.eye(classes)[candidates["kind"]]])
    fitted = LogisticRegression(max_iter=1000).fit(design, candidates["is_true"], candidates["weight"])
    slope, intercepts = max(fitted.coef_[0, 0], 0.05), fitted.intercept_[0] + _CLASS_FREEDOM * fitted.coef_[0, 1:]
    return [Calibration(slope=slope, intercept=intercept) for intercept in intercepts.tolist()]
