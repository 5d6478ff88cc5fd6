from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from nidscli.flows.table import FIRST_SEEN
from nidscli.protocols.events import event_table
from nidscli.scoring.decision import Decision
from nidscli.training.corpus.judging import judge, score_capture, tally
from tests.findings.builders import port_scan, scores_from_labels, sessions
from tests.training.corpus.builders import CLASSES, beacon, capture_of, office, scored


def outcome(flows, verdicts, attack_class=None, source="source"):
    return judge(scored(flows, verdicts, attack_class, source), CLASSES, Decision.plain(CLASSES, 0.9))


@pytest.mark.parametrize(
    ("labelled", "name", "found", "right_class"),
    [(100, "scan", True, True), (51, "scan", True, True), (50, "scan", False, False), (100, "botnet", True, False)],
)
def test_an_attack_is_found_when_a_finding_is_mostly_its_flows(labelled, name, found, right_class):
    flows = port_scan(ports=100)
    truth = [one | {"label": "scan" if number < labelled else "unknown"} for number, one in enumerate(flows)]
    result = outcome(truth + office(), [one | {"label": name} for one in flows] + office(), "scan")
    (attack,) = result.attacks
    assert (result.findings, attack.found, attack.right_class) == ([name], found, right_class)
    assert (result.benign_flows, result.benign_flagged) == (120, 0)


def test_a_small_part_of_an_attack_is_enough_and_its_servers_are_counted():
    second = sessions("10.0.0.7", "203.0.113.10", 8080, "botnet", 200)
    (attack,) = outcome(beacon() + second, beacon() + [one | {"label": "benign"} for one in second], "botnet").attacks
    assert (attack.found, attack.servers_found, attack.servers) == (True, 1, 2)


def test_lookups_of_the_attackers_names_count_neither_way():
    questions = sessions("10.0.0.7", "10.0.0.1", 53, "benign", 3)
    capture = capture_of(beacon(count=2) + questions, "botnet")
    rows = np.flatnonzero(capture.table["dst_port"] == 53)
    dns = event_table(
        "dns",
        {
            "time_ms": pa.array(capture.table[FIRST_SEEN][rows]),
            "query": pa.array(["c2.example", "C2.example", "news.example"]),
            "answers": pa.array([["203.0.113.9"], None, ["198.51.100.1"]]),
        },
    )
    capture = replace(capture, events={"dns": dns.append_column("flow", pa.array(rows))})
    item = score_capture(lambda features: scores_from_labels(features.table, CLASSES), capture)
    assert sorted(item.labels_of(SimpleNamespace(rows=np.arange(5)))) == ["benign", "botnet", "botnet"]
    assert judge(item, CLASSES, Decision.plain(CLASSES)).benign_flows == 1


def test_a_capture_of_unknown_truth_is_no_false_alarm():
    counts = tally([outcome(beacon(label="unknown"), beacon())])
    assert (counts.attacks, counts.benign, counts.alarmed) == (0, 0, 0)


def test_flagged_benign_flows_are_a_mean_over_sources():
    alarm = outcome(beacon(label="benign"), beacon(), source="small")
    quiet = outcome(office(), office(), source="large")
    counts = tally([alarm, quiet, quiet, outcome(port_scan(), port_scan(), "scan", "lab")])
    assert (counts.attacks, counts.found, counts.benign, counts.alarmed, counts.benign_flagged) == (1, 1, 3, 1, 0.5)
