from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nidscli.training.corpus.calibration import ALARM_BUDGET, calibrate
from nidscli.training.corpus.judging import judge, tally
from tests.findings.builders import port_scan
from tests.training.corpus.builders import CLASSES, beacon, scored

BENIGN_CAPTURES = 200  # so that the budget is two alarms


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


def scans(logits):
    item = scored(port_scan(ports=20), port_scan(ports=20), "scan")
    return [replace(item, scores=replace(item.scores, score=np.full(20, expit(one), np.float32))) for one in logits]


def test_a_class_keeps_its_own_threshold_where_it_has_evidence_and_else_takes_the_common_one():
    rng = np.random.default_rng(0)
    items = beacons(rng.normal(3, 1, 50), None) + beacons(rng.normal(7, 1, 50), "botnet")
    decision = calibrate(items, CLASSES)
    assert decision.thresholds["scan"] == decision.thresholds["botnet"] > expit(4.5)
    items = beacons([-2] * 96 + [3.0] * 4, None) + beacons([7] * 50, "botnet") + beacons([0.5], None)
    thresholds = calibrate(items + scans(rng.uniform(2, 3, 50)), CLASSES).thresholds
    assert thresholds["scan"] < expit(2) and thresholds["botnet"] > expit(3)
    assert decision.confidence("botnet", 3) < 0.1 and decision.confidence("botnet", 7) > 0.9


def test_an_unspent_budget_lowers_no_threshold_below_the_least():
    rng = np.random.default_rng(0)
    items = beacons([0.2] * 20, None) + beacons(rng.normal(2, 1, 50), "botnet")
    assert calibrate(items, CLASSES).thresholds["botnet"] == pytest.approx(expit(1.5), 1e-4)


@pytest.mark.parametrize("false_alarms", [0, 2])
def test_too_few_incidents_give_a_cautious_plain_threshold(false_alarms):
    decision = calibrate(beacons([1] * false_alarms, None) + beacons([5] * 20, "botnet"), CLASSES)
    assert decision.thresholds == dict.fromkeys(CLASSES, 0.9) and not decision.calibration


def test_a_few_false_alarms_that_score_like_attacks_do_not_cost_the_attacks():
    items = beacons([0.2] * 97 + [6] * 3, None) + beacons(np.linspace(3, 6, 100), "botnet")
    decision = calibrate(items, CLASSES)
    counts = tally([judge(item, CLASSES, decision) for item in items])
    assert (counts.found, counts.alarmed) == (100, 3)
