import pytest

from nidscli.scoring.decision import Decision
from nidscli.training.corpus.judging import judge, tally
from tests.findings.builders import port_scan
from tests.training.corpus.builders import CLASSES, beacon, office, scored


def outcome(flows, verdicts, attack_class=None, source="source"):
    return judge(scored(flows, verdicts, attack_class, source), CLASSES, Decision.plain(CLASSES, 0.9))


@pytest.mark.parametrize(
    ("flagged", "name", "caught", "right_class"),
    [(100, "scan", True, True), (50, "scan", True, True), (49, "scan", False, False), (100, "botnet", True, False)],
)
def test_an_attack_is_caught_when_half_of_it_is_in_findings(flagged, name, caught, right_class):
    flows = port_scan(ports=100)
    verdicts = [one | {"label": name if number < flagged else "benign"} for number, one in enumerate(flows)]
    result = outcome(flows + office(), verdicts + office(), "scan")
    assert (result.findings, result.caught, result.right_class) == ([name], caught, right_class)
    assert (result.benign_flows, result.benign_flagged) == (120, 0)


def test_flows_of_unknown_truth_are_no_false_alarm():
    result = outcome(beacon(label="unknown") + port_scan(), beacon() + port_scan(), "scan")
    assert result.caught and (result.benign_flows, result.benign_flagged) == (0, 0)


def test_flagged_benign_flows_are_a_mean_over_sources():
    alarm = outcome(beacon(label="benign"), beacon(), source="small")
    quiet = outcome(office(), office(), source="large")
    counts = tally([alarm, quiet, quiet, outcome(port_scan(), port_scan(), "scan", "lab")])
    assert (counts.attacks, counts.caught, counts.benign, counts.alarmed, counts.benign_flagged) == (1, 1, 3, 1, 0.5)
