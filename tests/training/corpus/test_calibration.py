from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nidscli.training.corpus.calibration import ALARM_BUDGET, calibrate
from nidscli.training.corpus.judging import judge, tally
from tests.training.corpus.builders import CLASSES, beacon, scored

BENIGN_CAPTURES = 150


def beacons(logits, attack_class):
    item = scored(beacon(label=attack_class or "benign", count=10), beacon(count=10), attack_class)
    return [
        replace(
            item,
            capture=replace(item.capture, source=f"s{number}"),
            scores=replace(item.scores, score=np.full(10, expit(logit), np.float32)),
        )
        for number, logit in enumerate(logits)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_spends_the_alarm_budget_and_no_more(seed):
    rng = np.random.default_rng(seed)
    items = beacons(rng.normal(1, 2, BENIGN_CAPTURES), None) + beacons(rng.normal(6, 2, 100), "botnet")
    decision = calibrate(items, CLASSES)
    counts = tally([judge(item, CLASSES, decision) for item in items])
    assert 0 <= int(ALARM_BUDGET * BENIGN_CAPTURES) - counts.alarmed <= 1 and counts.found > 40


@pytest.mark.parametrize(("quiet_captures", "confidence", "least_logit"), [(20, 0.3, 2.5), (0, 0.5, 3)])
def test_an_unspent_budget_lowers_no_threshold_below_the_least_confidence(quiet_captures, confidence, least_logit):
    rng = np.random.default_rng(0)
    alarms_beside_attacks = [
        replace(item, capture=replace(item.capture, attack_classes=("scan",)))
        for item in beacons(rng.normal(2, 1, 50), None)
    ]
    quiet = beacons([-5] * quiet_captures, None)
    decision = calibrate(alarms_beside_attacks + quiet + beacons(rng.normal(5, 1, 50), "botnet"), CLASSES)
    line, threshold = decision.calibration["botnet"], decision.thresholds["botnet"]
    assert expit(line.slope * np.log(threshold / (1 - threshold)) + line.intercept) == pytest.approx(
        confidence, abs=0.01
    )
    assert expit(least_logit) < threshold < expit(4)


@pytest.mark.parametrize("false_alarms", [0, 2])
def test_too_few_incidents_give_a_cautious_plain_threshold(false_alarms):
    decision = calibrate(beacons([1] * false_alarms, None) + beacons([5] * 20, "botnet"), CLASSES)
    assert decision.thresholds == dict.fromkeys(CLASSES, 0.9) and not decision.calibration
