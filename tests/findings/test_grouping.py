from dataclasses import replace

import numpy as np
import pytest

from nidscli.features.extraction import extract_features
from nidscli.findings import classes
from nidscli.findings.grouping import find_incidents
from nidscli.findings.leads import find_leads
from nidscli.flows.table import ACK, SYN, UDP
from nidscli.scoring.decision import Calibration, Decision
from nidscli.store.memory import Store
from tests.findings.builders import PROBE, flow, port_scan, scores_from_labels, sessions, table_of

CLASSES = tuple(classes.CLASSES)
DECISION = Decision.plain(CLASSES, 0.9)
ATTACKER, VICTIM = "10.0.0.9", "10.0.0.5"
OFFICE = sessions("10.0.0.20", VICTIM, 443, "benign")


def incidents(flows, decision=DECISION):
    table = table_of(flows)
    return find_incidents(extract_features(table), scores_from_labels(table, CLASSES), CLASSES, decision)


def summary(flows, decision=DECISION):
    """The class, flows, sources and targets of each incident."""
    found = incidents(flows, decision)
    return sorted((each.attack_class, len(each.rows), len(set(each.sources)), len(set(each.targets))) for each in found)


def stranger(number):
    return f"198.18.{number // 250}.{1 + number % 250}"


def spoofed_flood(count=500, label="ddos", **columns):
    return [flow(stranger(number), VICTIM, 80, number / 100, label, **PROBE | columns) for number in range(count)]


def test_ordinary_traffic_and_mere_suspects_give_nothing():
    assert summary(OFFICE) == summary(OFFICE + port_scan(label="scan 0.85")) == []


def test_a_scan_of_2000_ports_is_one_incident():
    assert summary(OFFICE + port_scan(ports=2000)) == [("scan", 2000, 1, 1)]


def test_a_sweep_is_one_incident():
    sweep = [flow(ATTACKER, stranger(number), 445, number, "scan", **PROBE) for number in range(600)]
    assert summary(OFFICE + sweep) == [("scan", 600, 1, 600)]


def test_two_scanners_of_one_host_are_two_incidents():
    assert summary(port_scan() + port_scan("10.0.0.10", ports=50)) == [("scan", 50, 1, 1), ("scan", 200, 1, 1)]


def test_a_spoofed_flood_is_one_incident_though_some_of_it_is_called_dos():
    flood = [one | {"label": "dos" if number % 4 else "ddos"} for number, one in enumerate(spoofed_flood())]
    assert [found[1:] for found in summary(OFFICE + flood)] == [(500, 500, 1)]


@pytest.mark.parametrize("ports", [100, 2000])
def test_a_scan_and_then_password_guessing_are_two(ports):
    guessing = sessions(ATTACKER, VICTIM, 22, "bruteforce", count=40, at=ports / 10 + 30, every=3)
    assert summary(port_scan(ports=ports) + guessing) == [("bruteforce", 40, 1, 1), ("scan", ports, 1, 1)]


def test_a_shell_during_a_scan_is_not_taken_in():
    shell = {"src2dst_packets": 40, "dst2src_packets": 40, "src2dst_bytes": 9000, "lasts": 60}
    flows = [*port_scan(ports=2000), flow(VICTIM, ATTACKER, 4444, 1, "botnet", **shell)]
    assert summary(flows) == [("botnet", 1, 1, 1), ("scan", 2000, 1, 1)]


def test_a_scans_probe_of_the_port_that_is_attacked_later_stays_the_scans():
    probe = flow(ATTACKER, VICTIM, 2222, 1, "bruteforce", **PROBE)
    guesses = [flow(ATTACKER, VICTIM, 2222, 600 + second, "bruteforce") for second in range(40)]
    assert summary([*port_scan(), probe, *guesses]) == [("bruteforce", 40, 1, 1), ("scan", 201, 1, 1)]


def test_calls_in_vain_from_a_crowd_are_no_infection():
    def calls(clients):
        return [flow(stranger(n % clients), VICTIM, 9000, 7 * n, "botnet", **PROBE) for n in range(600)]

    assert summary(calls(5)) == [("botnet", 600, 5, 1)] and summary(calls(40)) == []


def test_a_trickle_from_many_sources_is_no_flood():
    trickle = [flow(stranger(number), VICTIM, 80, 40 * number, "ddos", **PROBE) for number in range(500)]
    assert summary(trickle) == []


def test_many_hosts_that_talk_to_a_multicast_group_are_no_flood():
    assert summary([one | {"dst_ip": "239.2.11.71"} for one in spoofed_flood(protocol=UDP)]) == []


def test_connections_that_carried_nothing_are_no_exfiltration():
    tries = [flow(VICTIM, stranger(0), 25, second, "exfiltration", **PROBE) for second in range(20)]
    assert "exfiltration" not in [found[0] for found in summary(tries)]
    assert summary(sessions(VICTIM, stranger(0), 25, "exfiltration")) == [("exfiltration", 20, 1, 1)]


def test_bots_of_one_controller_are_one_incident():
    beacons = [one for bot in range(4) for one in sessions(f"10.0.0.{30 + bot}", stranger(0), 443, "botnet", at=bot)]
    assert summary(beacons) == [("botnet", 80, 4, 1)]


def test_a_scan_takes_in_its_open_ports_but_not_what_came_later():
    open_ports = [flow(ATTACKER, VICTIM, port, 5, label) for port, label in ((8000, "scan 0.2"), (8001, "tunnel"))]
    later = flow(ATTACKER, VICTIM, 8002, 5000, "scan 0.2")
    assert summary([*port_scan(), *open_ports, later]) == [("scan", 202, 1, 1)]


@pytest.mark.parametrize("label", ["scan 0.3", "scan"])
def test_backscatter_joins_its_flood_and_the_victim_stays_the_target(label):
    answer = PROBE | {"src2dst_tcp_flags": SYN | ACK, "src_port": 80}
    backscatter = [flow(VICTIM, stranger(number), 40_000, 1 + number / 100, label, **answer) for number in range(50)]
    assert summary(spoofed_flood() + backscatter) == [("ddos", 550, 500, 1)]


def test_a_flood_from_service_ports_is_reflection():
    (reflected,), (spoofed,) = incidents(spoofed_flood(protocol=UDP, src_port=123)), incidents(spoofed_flood())
    assert reflected.reflected and not spoofed.reflected and len(set(reflected.sources)) == 500


@pytest.mark.parametrize("name", [name for name, row in classes.CLASSES.items() if row.least_evidence.flows > 1])
def test_an_incident_needs_enough_flows_or_enough_packets(name):
    least = classes.CLASSES[name].least_evidence
    flows, packets = least.flows, least.packets or np.inf

    def attack(count, each):
        return [flow(ATTACKER, VICTIM, 80, at, name, src2dst_packets=each) for at in range(count)]

    assert summary(attack(flows, 1)) == [(name, flows, 1, 1)] and summary(attack(flows - 1, 1)) == []
    assert summary(attack(1, min(packets - 1, 10**9))) == []
    assert packets == np.inf or summary(attack(1, packets)) == [(name, 1, 1, 1)]


def test_neither_sampling_nor_bystanders_make_up_evidence():
    assert summary([flow(ATTACKER, VICTIM, 53, 0, "tunnel", src2dst_packets=1, sampling_rate=1000)]) == []
    assert summary([*port_scan(label="scan 0.6"), flow(ATTACKER, VICTIM, 5353, 3, "tunnel", **PROBE)]) == []


def test_a_few_suspects_among_many_like_flows_are_noise():
    suspects = sessions(ATTACKER, VICTIM, 53, "tunnel", count=10)
    assert summary(suspects + sessions(ATTACKER, VICTIM, 53, "benign", count=1000, every=1)) == []
    assert summary(suspects + sessions(ATTACKER, VICTIM, 443, "benign", count=1000, every=1)) == [("tunnel", 10, 1, 1)]


def test_each_class_has_its_own_threshold_and_confidence():
    flows = port_scan(label="scan 0.8") + sessions("10.0.0.30", stranger(0), 443, "botnet 0.8")
    halved = {"scan": Calibration(slope=0.5, intercept=np.log(1.5))}
    (found,) = incidents(flows, Decision(thresholds=DECISION.thresholds | {"scan": 0.7}, calibration=halved))
    assert found.attack_class == "scan" and found.confidence == pytest.approx(0.75)  # odds of sqrt(4) * 1.5


def test_flows_whose_data_was_not_read_have_thresholds_of_their_own():
    lower = DECISION.model_copy(update={"header_thresholds": {"botnet": 0.6}})
    flows = infected(0.7) + port_scan(label="scan 0.7")
    assert summary(flows, lower) == [("botnet", 20, 1, 1)]
    assert summary(flows, lower.with_threshold(0.8)) == []
    table = table_of(flows)
    read = replace(scores_from_labels(table, CLASSES), is_read=np.ones(len(table), bool))
    assert find_incidents(extract_features(table), read, CLASSES, lower) == []


def test_a_threshold_below_a_half_is_honoured():
    assert summary(port_scan(label="scan 0.06"), Decision.plain(CLASSES, 0.05)) == [("scan", 200, 1, 1)]


def test_one_flow_is_enough_only_for_some_classes_and_only_if_it_was_read():
    table = table_of([flow(ATTACKER, stranger(0), 443, 0, "botnet")])
    features, scores = extract_features(table), scores_from_labels(table, CLASSES)
    lenient = DECISION.model_copy(update={"shown_by_one_flow": ("botnet",)})
    assert not find_incidents(features, scores, CLASSES, lenient)
    scores.is_read[:] = True
    assert find_incidents(features, scores, CLASSES, lenient) and not find_incidents(
        features, scores, CLASSES, DECISION
    )


def test_a_flood_on_a_subnet_is_one_incident_but_floods_on_different_days_are_not():
    answers = PROBE | {"protocol": UDP, "src_port": 53}
    carpet = [flow(stranger(n % 300), f"10.1.1.{n % 251}", 9000, n / 100, "ddos", **answers) for n in range(3000)]
    assert summary(carpet) == [("ddos", 3000, 300, 251)]
    days = [flow(stranger(n), f"10.1.1.{n // 50}", 80, n // 50 * 86_400, "ddos", **PROBE) for n in range(250)]
    assert summary(days) == [("ddos", 50, 50, 1)] * 5


@pytest.mark.parametrize("label", ["scan", "ddos"])
def test_a_scan_from_rotating_addresses_is_one_scan(label):
    probes = [flow(f"2001:db8:1::{n:x}", f"2001:db8:2::{n % 90:x}", n, n, label, **PROBE) for n in range(1, 181)]
    assert summary(probes) == [("scan", 180, 180, 90)]


def test_a_flood_from_one_ipv6_subnet_stays_a_flood():
    flood = [flow(f"2001:db8:1::{n:x}", "2001:db8:2::1", 80, n / 100, "ddos", **PROBE) for n in range(200)]
    assert summary(flood) == [("ddos", 200, 200, 1)]


@pytest.mark.parametrize(
    ("port", "protocol", "name"), [(53, UDP, "tunnel"), (88, UDP, "bruteforce"), (22, 6, "bruteforce")]
)
def test_a_class_must_fit_its_service(port, protocol, name):
    table = table_of([one | {"protocol": protocol} for one in sessions(ATTACKER, VICTIM, port, "bruteforce")])
    scores = scores_from_labels(table, CLASSES)
    scores.class_probability[:, [CLASSES.index("webattack"), CLASSES.index("tunnel")]] = 0.2, 0.1
    assert [one.attack_class for one in find_incidents(extract_features(table), scores, CLASSES, DECISION)] == [name]


def test_a_guesser_stays_found_among_other_guessers():
    weaker = [one for n in range(1, 30) for one in sessions(stranger(n), VICTIM, 22, "bruteforce 0.6", at=n)]
    assert summary(sessions(stranger(0), VICTIM, 22, "bruteforce") + weaker) == [("bruteforce", 20, 1, 1)]


def infected(*scores, host=VICTIM):
    return [one for n, score in enumerate(scores) for one in sessions(host, stranger(n), 443, f"botnet {score}", at=n)]


def test_an_infected_hosts_weaker_controllers_are_gathered():
    flows = infected(0.99, 0.7, 0.35, 0.2) + infected(0.7, host="10.0.0.6")
    assert summary(flows) == [("botnet", 20, 1, 1)]
    assert summary(flows, DECISION.model_copy(update={"gather_from": 0.3})) == [("botnet", 60, 1, 3)]


def test_less_will_do_for_what_an_infected_host_sends_out():
    mail = [one for host in (VICTIM, "10.0.0.6") for one in sessions(host, stranger(9), 587, "exfiltration 0.7")]
    gathering = DECISION.model_copy(update={"gather_from": 0.6})
    assert summary(infected(0.99) + mail, gathering) == [("botnet", 20, 1, 1), ("exfiltration", 20, 1, 1)]


def test_leads_come_best_first_and_need_no_least_evidence():
    table = table_of([*OFFICE, *port_scan(label="scan 0.3"), flow(VICTIM, stranger(0), 443, 0, "botnet 0.99")])
    store, scores = Store.of(extract_features(table)), scores_from_labels(table, CLASSES)
    leads = find_leads(store, scores, CLASSES, DECISION, np.ones(len(table), bool))
    assert [(one.attack_class, len(one.rows)) for one in leads[:2]] == [("botnet", 1), ("scan", 200)]


def test_calls_seen_as_headers_need_more_where_many_unrelated_hosts_pass():
    lower = DECISION.model_copy(update={"header_thresholds": {"botnet": 0.9}})

    def calls(hosts, label="botnet 0.95", servers=None):
        pairs = [(f"10.0.1.{host}", stranger(host % (servers or hosts))) for host in range(hosts)]
        return [one for pair in pairs for one in sessions(*pair, 443, label)]

    assert len(summary(calls(1), lower)) == 1 and summary(calls(6), lower) == []
    assert summary(calls(6, servers=1), lower) == [("botnet", 120, 6, 1)]
    assert len(summary(calls(40, "botnet 0.99"), lower)) == 40
