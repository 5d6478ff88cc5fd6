"""What protocols and indicators state, joined with what the model found."""

import io
import json

import numpy as np
import pytest

from nidscli.findings.finding import Indicators, moment
from nidscli.findings.incident import Statement
from nidscli.report.document import build_document
from nidscli.report.formats import WRITERS
from nidscli.report.html import scan_page
from tests.findings.builders import START_MS, port_scan, scan_of, sessions, verdicts_of

CLIENT, SERVER, POISONER = "10.0.0.9", "10.0.0.5", "10.0.0.66"
OFFICE = sessions("10.0.0.20", SERVER, 443, "benign", at=5000)
ARP = {"address": [{"service": "arp", "src_ip": POISONER, "address": SERVER, "mac": "02:00:00:00:00:66"}]}


def stating(attack_class, flows=(), event_type=None, **fields):
    defaults = {"basis": "protocol", "title": "Stated", "reasons": ("So.",), "sources": (CLIENT,), "targets": (SERVER,)}

    def detect(store):
        events = (store.events(event_type),) if event_type else ()
        yield Statement(attack_class=attack_class, flows=np.array(flows, int), events=events, **defaults | fields)

    return detect


def told(scan):
    return sorted((one.attack_class, one.basis, one.flows) for one in scan.findings)


POISONING = stating("poisoning", event_type="address", sources=(POISONER,), techniques=("T1557.002",), filter="arp")


def test_a_statement_without_a_flow_is_a_finding_in_every_format(rule_model):
    scan = scan_of(rule_model, OFFICE, ARP, detectors=[POISONING])
    (finding,) = scan.findings
    assert (finding.title, finding.reasons, finding.techniques, finding.filter) == (
        "Stated",
        ["So."],
        ["T1557.002"],
        "arp",
    )
    assert (finding.flows, finding.affected_hosts, finding.first_seen) == (0, [POISONER, SERVER], moment(START_MS))
    assert finding.events[0].mac == "02:00:00:00:00:66" and scan.hosts[0].address == POISONER
    document = build_document(scan)
    for name, write in WRITERS.items():
        write(document, stream := io.StringIO())
        assert POISONER in stream.getvalue()
        assert name != "eve" or json.loads(stream.getvalue())["src_ip"] == POISONER
    assert finding.id in scan_page(document)


@pytest.mark.parametrize("lacking", ["sources", "targets"])
def test_a_statement_may_lack_an_end(rule_model, lacking):
    detector = stating("poisoning", event_type="address", **{lacking: ()})
    document = build_document(scan_of(rule_model, OFFICE, ARP, detectors=[detector]))
    assert getattr(document.findings[0], lacking) == [] and "Stated" in scan_page(document)
    for write in WRITERS.values():
        write(document, stream := io.StringIO())
        assert "Stated" in stream.getvalue()


def test_a_period_and_an_allow_list_apply_to_it_too(rule_model, tmp_path):
    assert not scan_of(rule_model, OFFICE, ARP, detectors=[POISONING], since=moment(START_MS + 1)).findings
    (rules := tmp_path / "allow.toml").write_text(f'[[allow]]\nreason = "failover"\nsource = "{POISONER}"')
    scan = scan_of(rule_model, OFFICE, ARP, detectors=[POISONING], allow=rules)
    assert not scan.findings and scan.hidden[0].findings == 1


@pytest.mark.parametrize("flows", [[0, 1], [20]])
def test_it_is_merged_with_the_models_finding_of_the_same_hosts_and_class(rule_model, flows):
    traffic = sessions(CLIENT, SERVER, 22, "bruteforce") + sessions(CLIENT, SERVER, 21, "benign", count=1, at=4000)
    (alone,) = scan_of(rule_model, traffic).findings
    scan = scan_of(rule_model, traffic, detectors=[stating("bruteforce", flows)])
    assert told(scan) == [("bruteforce", "protocol", len({*range(20), *flows}))] and scan.findings[0].id == alone.id


def test_it_corrects_the_models_class_or_takes_only_its_own_flows(rule_model):
    traffic = sessions(CLIENT, SERVER, 445, "lateral")
    assert told(scan_of(rule_model, traffic, detectors=[stating("bruteforce", range(15))])) == [
        ("bruteforce", "protocol", 20)
    ]
    scan = scan_of(rule_model, traffic, detectors=[stating("bruteforce", range(5))])
    assert told(scan) == [("bruteforce", "protocol", 5), ("lateral", "model", 15)]
    assert np.bincount(verdicts_of(scan).finding).tolist() == [one.flows for one in scan.findings]


def test_a_match_of_an_indicator_takes_the_models_class(rule_model):
    match = stating("botnet", [3], basis="ioc", class_is_guess=True, indicators=Indicators(addresses=[CLIENT]))
    scan = scan_of(rule_model, port_scan(), detectors=[match])
    assert told(scan) == [("scan", "ioc", 200)] and scan.findings[0].indicators.addresses == [CLIENT]


def test_statements_about_other_hosts_stay_apart_and_those_of_one_infection_do_not(rule_model):
    traffic = sessions(CLIENT, SERVER, 80, "benign", count=1) + sessions(
        CLIENT, "10.0.0.6", 80, "benign", count=1, at=1
    )
    for name, count in (("lateral", 2), ("botnet", 1)):
        detectors = [stating(name, [0]), stating(name, [1], targets=("10.0.0.6",))]
        assert len(scan_of(rule_model, traffic, detectors=detectors).findings) == count
