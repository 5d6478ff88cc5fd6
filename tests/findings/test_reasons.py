from dataclasses import replace

import pytest

from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.findings.reasons import PROTOCOL_PHRASES, SENTENCES, explain
from nidscli.flows.table import ICMP, UDP
from tests.findings.builders import (
    PROBE,
    findings_of,
    flow,
    labelled_traffic,
    port_scan,
    sessions,
    table_of,
    traffic_of,
)

BEACON = sessions("10.0.0.5", "192.0.2.1", 443, "botnet") + sessions("10.0.0.5", "192.0.2.2", 80, "benign", count=60)
FLOOD = [flow(f"192.0.2.{n}", "10.0.0.80", 443, n / 10, "ddos", **PROBE) for n in range(101)]
SWEEP = [flow("10.0.0.9", f"10.0.{n % 2}.{n}", 445, n, "scan", **PROBE) for n in range(10, 41)]


@pytest.mark.parametrize(
    ("flows", "topic", "sentence"),
    [
        (port_scan(), "ports", "The source tried 200 ports on one host in 20 s"),
        (port_scan(), "unanswered", "Every flow went unanswered"),
        (port_scan(), "handshake", "Every flow began a handshake and never completed it"),
        (port_scan(), "similarity", "Every flow sent exactly 44 bytes"),
        (port_scan(), "repetition", "The source opened 200 flows in 20 s, about 10 a second"),
        (port_scan(), "balance", "The source sent 8.8 kB and got nothing back"),
        (SWEEP, "fan_out", "The source reached 31 hosts in 2 subnets in 30 s"),
        (FLOOD, "fan_in", "The traffic came from 101 hosts in 10 s, each with a single flow"),
        (BEACON, "regularity", "A new flow began every 30 s"),
        (BEACON, "size", "The packets that were sent averaged 100 bytes, and the replies 500"),
        (BEACON, "volume", "A typical flow sent 1,000 bytes in 10 packets"),
        (BEACON, "duration", "A typical flow lasted 500 ms"),
        (BEACON, "fan_in", "No other host called this server"),
        *((BEACON, topic, None) for topic in ("ports", "fan_out", "handshake", "unanswered")),  # true of most traffic
    ],
)
def test_sentences_give_the_flows_own_numbers(flows, topic, sentence):
    assert SENTENCES[topic](traffic_of(flows)[0]) == sentence


@pytest.mark.parametrize("kept", [("protocol",), ("src2dst_bytes",), ("src_ip", "dst_ip", "src2dst_packets")])
def test_no_sentence_speaks_of_what_the_input_lacks(kept):
    table = table_of(BEACON)
    (traffic,) = labelled_traffic(replace(table, columns={name: table[name] for name in kept}))
    sentences = {topic: SENTENCES[topic](traffic) for topic in SENTENCES}
    assert sentences["regularity"] is sentences["ports"] is sentences["balance"] is None
    assert not any(" -" in text or "nan" in text for text in filter(None, sentences.values()))


@pytest.mark.parametrize(
    ("changed", "sentence"),
    [
        ({}, "The probes were refused with 18 ICMP errors"),
        ({"icmp_type": 8}, "Every flow went unanswered"),
        ({"at": 3600}, "Every flow went unanswered"),
        ({"source": "10.0.0.77"}, "Every flow went unanswered"),
    ],
)
def test_udp_probes_that_got_icmp_errors_were_answered(changed, sentence):
    probes = [one | {"protocol": UDP, "icmp_type": -1} for one in port_scan()]
    back = {"source": probes[0]["dst_ip"], "target": probes[0]["src_ip"], "port": 0, "protocol": ICMP, "icmp_type": 3}
    errors = flow(**(back | PROBE | {"src2dst_packets": 18, "at": 1} | changed))
    assert SENTENCES["unanswered"](traffic_of([*probes, errors])[0]) == sentence


def test_reasons_follow_the_drops():
    drops = {"duration": 0.1, "unanswered": 2.0, "size": -3.0, "ports": 5.0, "packet_timing": 9.0}
    reasons, drivers = explain(traffic_of(port_scan())[0], drops)
    assert reasons == ["The source tried 200 ports on one host in 20 s.", "Every flow went unanswered."]
    assert [(driver.topic, driver.logit_drop) for driver in drivers] == [("ports", 5.0), ("unanswered", 2.0)]


def test_no_reason_is_made_up_when_nothing_moved_the_model():
    reasons, drivers = explain(traffic_of(port_scan())[0], dict.fromkeys(SENTENCES, 0.0))
    assert not drivers and "no single feature" in reasons[0]


def test_the_reasons_say_that_the_sources_are_reflectors():
    (traffic,) = traffic_of([one | {"protocol": UDP, "src_port": 53} for one in FLOOD], reflected=True)
    assert "reflectors, not the attacker" in explain(traffic, {"fan_in": 1.0})[0][-1]


def test_the_protocol_features_that_are_told_exist_and_are_counted():
    names = [feature.name for feature in PROTOCOL_FEATURES]
    assert set(PROTOCOL_PHRASES) <= set(names)
    (traffic,) = traffic_of(BEACON)
    traffic.site.features.protocol[traffic.rows[:10], names.index("not_looked_up")] = 1
    assert SENTENCES["lookup"](traffic) == "50% of the flows went to an address that was never looked up in DNS"


def test_title_and_reason_count_the_same_ports():
    flows = port_scan() + [one | {"protocol": UDP} for one in port_scan(ports=50)]
    assert "200 ports" in findings_of(flows)[0].title and "200 ports" in SENTENCES["ports"](traffic_of(flows)[0])
