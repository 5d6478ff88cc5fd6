from ipaddress import ip_network

import pytest

from nidscli.findings.finding import MOST_LISTED, moment
from nidscli.findings.hosts import risks
from nidscli.flows.table import UDP
from tests.findings.builders import PROBE, START_MS, findings_of, flow, port_scan, scan_of, sessions


def flood(sources, **columns):
    return [flow(source, "10.0.0.80", 443, at / 100, "ddos", **PROBE | columns) for at, source in enumerate(sources)]


def intrusion():
    return [
        *port_scan("203.0.113.9", "10.0.0.5"),
        *sessions("203.0.113.9", "10.0.0.5", 22, "bruteforce", at=100),
        *sessions("10.0.0.5", "10.0.0.6", 445, "lateral", at=1000),
    ]


def test_a_port_scan_is_told_in_full():
    (finding,) = findings_of(port_scan())
    assert finding.title == "Scan of 200 ports on 10.0.0.5 from 10.0.0.9"
    assert (finding.sources, finding.targets) == (["10.0.0.9"], ["10.0.0.5"])
    assert finding.affected_hosts == ["10.0.0.9", "10.0.0.5"]
    assert (finding.flows, finding.packets, finding.bytes, finding.techniques) == (200, 200, 8800, ["T1046"])
    assert finding.model_dump(mode="json")["first_seen"] == "2023-11-14T22:13:20.100000Z"


def test_a_sweep_has_capped_lists_and_exact_counts():
    (finding,) = findings_of([flow("10.0.0.9", f"10.0.1.{n}", 445, n, "scan", **PROBE) for n in range(1, 251)])
    assert finding.title == "Sweep of 250 hosts in 10.0.1.0/24 (445/tcp) from 10.0.0.9"
    assert (len(finding.targets), finding.target_count, finding.affected_count) == (MOST_LISTED, 250, 251)
    assert finding.techniques == ["T1018", "T1046"]


def test_the_home_network_chooses_the_affected_hosts_and_the_severity():
    flows = port_scan("203.0.113.9", "10.0.0.5")
    (outside,), (inside,) = findings_of(flows), findings_of(flows, home=[ip_network("203.0.113.0/24")])
    assert (outside.affected_hosts, outside.severity) == (["10.0.0.5"], "low")
    assert (inside.affected_hosts, inside.severity) == (["203.0.113.9"], "medium")


def test_forged_private_sources_are_not_machines_to_isolate():
    findings = findings_of(flood([f"{n}.1.2.3" for n in range(1, 200)] + ["10.0.0.7"] * 20))
    assert findings[0].affected_hosts == ["10.0.0.80", "10.0.0.7"]
    assert set(risks(findings, [])) == {"10.0.0.80", "10.0.0.7"}


def test_reflection_is_named():
    flows = flood([f"192.0.2.{n}" for n in range(50)], protocol=UDP, src_port=123)
    (finding,) = findings_of(flows, reflected=True)
    assert finding.title == "Reflected flood on 10.0.0.80 from 50 reflectors (123/udp)"
    assert finding.techniques == ["T1498.002"]


def test_a_host_that_was_broken_into_and_moved_on_comes_first(rule_model):
    result = scan_of(rule_model, intrusion())
    lateral, guessing, scan = findings = result.findings
    assert [finding.severity for finding in findings] == ["critical", "medium", "low"]
    assert lateral.follows == [guessing.id] and lateral.techniques == ["T1021.002"]
    first = result.hosts[0]
    assert (first.address, first.as_source, first.as_target) == ("10.0.0.5", 1, 2)
    assert [step.finding for step in first.timeline] == [scan.id, guessing.id, lateral.id]


def test_a_later_break_in_explains_nothing():
    flows = sessions("10.0.0.5", "10.0.0.6", 445, "lateral") + sessions("1.1.1.1", "10.0.0.5", 22, "bruteforce", at=900)
    assert [finding.follows for finding in findings_of(flows)] == [[], []]


def test_doubt_lowers_the_severity():
    flows = sessions("10.0.0.5", "192.0.2.1", 443, "botnet")
    assert [findings_of(flows, confidence=value)[0].severity for value in (0.9, 0.3)] == ["high", "medium"]


def test_an_id_outlasts_other_traffic_and_a_longer_capture():
    (alone,) = findings_of(port_scan())
    amid = findings_of([*sessions("10.0.0.2", "10.0.0.3", 22, "bruteforce", at=-60), *port_scan(ports=400)])
    assert alone.id in [finding.id for finding in amid]
    assert alone.id != findings_of(port_scan(at=86_400))[0].id


def test_ids_never_collide():
    findings = findings_of([flow("10.0.0.1", "10.0.0.2", 80, 0, f"scan {number}") for number in range(5)])
    assert len({finding.id for finding in findings}) == 5


@pytest.mark.parametrize("name", ["../../etc", "<b>{x}", "攻撃"])
def test_a_class_of_the_users_own_gives_a_safe_id(name):
    (finding,) = findings_of(sessions("10.0.0.1", "10.0.0.2", 80, name))
    assert finding.id.replace("-", "").isalnum() and finding.id.isascii()
    assert (finding.attack_class, finding.severity, finding.techniques) == (name, "medium", [])


@pytest.mark.parametrize("since", [900, 1100])
def test_a_period_changes_no_id_and_no_severity(rule_model, since):
    whole = scan_of(rule_model, intrusion()).findings[0]
    (part,) = scan_of(rule_model, intrusion(), since=moment(START_MS + 1000 * since)).findings
    assert (part.id, part.severity, part.follows) == (whole.id, "critical", whole.follows)
    assert part.flows == (20 if since < 1000 else 16)
