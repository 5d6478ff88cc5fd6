from dataclasses import replace

import numpy as np
import pytest

from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.flows.table import BENIGN, FIRST_SEEN, LAST_SEEN
from nidscli.robustness.assessment import benign_flows
from nidscli.robustness.editing import rewritten
from nidscli.robustness.problem_space import CHANGES, Pipeline, attack_problem_space
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from tests.robustness.builders import REQUEST, START_MS, capture, traffic_table
from tests.robustness.networks import CLASSES

TABLE = traffic_table()


def check(rule, tables=(TABLE,), events=None, classes=CLASSES):
    def score(features):
        scores = Scores.empty(len(features), len(classes))
        scores.score[:], scores.class_probability[:, 0] = rule(features if events else features.table), 1
        return scores

    pipeline = Pipeline(score=score, decision=Decision.plain(classes), classes=classes)
    inputs = [(table, events or {}) for table in tables]
    points = attack_problem_space(pipeline, inputs, benign_flows(inputs))
    return {(point.change, point.strength): point for point in points}


def small(table):
    return table["src2dst_bytes"] < 200 * table["src2dst_packets"]


def busy(table):
    return np.bincount(table["src_ip"])[table["src_ip"]] > 35


def mostly_small(table):
    source = table["src_ip"]
    return np.bincount(source, small(table))[source] > 0.5 * np.bincount(source)[source]


def early(table):
    return table[FIRST_SEEN] < START_MS + 700_000


@pytest.mark.parametrize(
    ("rule", "defeated_by", "unmoved_by"),
    [
        (small, ("padding", 1024), ("jitter", "slowing", "spreading", "dilution")),
        (busy, ("spreading", 10), ("padding", "jitter", "slowing", "dilution")),
        (mostly_small, ("dilution", 10), ("jitter", "slowing")),
        (early, ("slowing", 10), ("padding", "jitter", "spreading", "dilution")),
    ],
)
def test_each_change_defeats_the_detector_that_it_is_aimed_at(rule, defeated_by, unmoved_by):
    points = check(rule)
    assert len(points) == sum(len(change.strengths) for change in CHANGES if change.needs)
    assert points[defeated_by].kept < 0.2 and points[defeated_by].recall < 0.2
    assert points[defeated_by].attacks_found > points[defeated_by].attacks_kept
    for point in points.values():
        assert point.attacks.flows == (TABLE.labels != BENIGN).sum()
        assert point.kept == 1 or point.change not in unmoved_by


def test_flows_that_a_change_exposes_raise_recall_but_are_not_kept_detections():
    point = check(lambda table: ~small(table))["padding", 1024]
    assert point.attacks.gained > 0 and point.recall > 0.8 and point.kept == 1


def test_inputs_are_pooled_and_changes_that_none_allows_are_left_out():
    timeless = replace(TABLE, columns={n: c for n, c in TABLE.columns.items() if n not in (FIRST_SEEN, LAST_SEEN)})
    assert {change for change, _ in check(small, [timeless])} == {"padding", "spreading", "dilution"}
    both = check(small, [timeless, TABLE])
    assert both["padding", 16].attacks.flows == 2 * both["slowing", 10].attacks.flows


def test_each_attack_ends_as_a_finding_a_lead_or_lost():
    def trusting(features):
        """Headers alone make a finding, but a browser's words clear a flow, and TLS half clears it."""
        browser, tls = (features.protocol[:, COLUMN_OF[name]] > 0 for name in ("http_browser_headers", "says_tls"))
        return np.where(features.table.labels == "botnet", np.select([browser, tls], [0.001, 0.3], 0.9), 0.1)

    table, events = capture("botnet", **REQUEST, bystanders=3)
    points = check(trusting, [table], events, ["botnet"])
    fates = {name: points[name, 1].survival["botnet"] for name in ("browser", "tls", "name", "hidden metadata")}
    assert {name: (fate.findings, fate.leads, fate.lost, fate.below_hiding) for name, fate in fates.items()} == {
        "browser": (0, 0, 1, 1),
        "tls": (0, 1, 0, 1),
        "name": (1, 0, 0, 0),
        "hidden metadata": (1, 0, 0, 0),
    }


def test_a_finding_that_a_protocol_states_counts_until_that_is_hidden():
    table, events = capture("bruteforce", "login", 21, service="ftp", success=False)
    events["login"] = rewritten(
        events["login"], np.ones(len(table), bool), user=[f"user{n}" for n in range(len(table))]
    )
    points = check(lambda features: 0, [table], events, ["bruteforce"])
    assert points["all disguises", 1].survivors.findings == 1 and points["hidden metadata", 1].survivors.findings == 0
