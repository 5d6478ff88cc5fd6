"""Confidences and thresholds, from captures whose sources the network did not see."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from nidscli.findings.grouping import SUSPECT, find_incidents, logit
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.scoring.decision import Calibration, Decision
from nidscli.training.corpus.judging import Scored

ALARM_BUDGET = 0.016  # the share of benign captures that may give a finding
_LEAST_CONFIDENCE = 0.3  # of a finding, however much of that budget is left
_HIGHEST_THRESHOLD = 0.999
_FEWEST_OF_A_KIND = 5  # true and false incidents, below which a fit would be noise
_UNCALIBRATED_THRESHOLD = 0.9
_CLASS_FREEDOM = 0.3  # holds the classes' intercepts together: a class has few sources to speak for it


def calibrate(scored: Sequence[Scored], classes: Sequence[str]) -> Decision:
    """One slope for all classes and an intercept for each; then the one confidence that keeps to the alarm budget."""
    lenient = Decision.plain(classes, SUSPECT)
    files = Counter((item.capture.source, item.capture.attack_class) for item in scored)
    rows = []
    for number, item in enumerate(scored):
        capture, incidents = item.capture, find_incidents(item.features, item.scores, classes, lenient)
        for incident in incidents:
            labels = item.labels_of(incident)
            if len(known := labels[labels != UNKNOWN]):
                weight = (files[capture.source, capture.attack_class] if capture.attack_class else 1) ** -0.5
                kind, true = classes.index(incident.attack_class), (known != BENIGN).mean() >= 0.5
                rows.append((number, kind, incident.evidence, true, weight / len(incidents) ** 0.5))
    numbers, kinds, evidence, truth, weights = np.array(rows).reshape(-1, 5).T
    if min(truth.sum(), (1 - truth).sum()) < _FEWEST_OF_A_KIND:
        return Decision.plain(classes, _UNCALIBRATED_THRESHOLD)

    design = np.column_stack([evidence, _CLASS_FREEDOM * np.eye(len(classes))[kinds.astype(int)]])
    fitted = LogisticRegression(max_iter=1000).fit(design, truth, weights)
    slope, intercepts = (
        max(float(fitted.coef_[0, 0]), 0.05),
        fitted.intercept_[0] + _CLASS_FREEDOM * fitted.coef_[0, 1:],
    )

    worst = np.full(len(scored), -np.inf)
    np.maximum.at(worst, numbers.astype(int), slope * evidence + intercepts[kinds.astype(int)])
    alarms = np.sort(worst[[item.capture.is_benign for item in scored]])[::-1]
    allowed = int(ALARM_BUDGET * len(alarms))
    cut = max(alarms[allowed] + 1e-3 if len(alarms) else 0, float(logit(np.array(_LEAST_CONFIDENCE))))
    thresholds = expit((cut - intercepts) / slope).clip(SUSPECT, _HIGHEST_THRESHOLD)
    return Decision(
        thresholds=dict(zip(classes, (np.ceil(thresholds * 1e4) / 1e4).tolist(), strict=True)),
        calibration={
            name: Calibration(slope=slope, intercept=intercept)
            for name, intercept in zip(classes, intercepts.tolist(), strict=True)
        },
    )
