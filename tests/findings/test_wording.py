"""A finding says as much as is known, and no more."""

import pytest

from nidscli.flows.table import ACK, FIN, ICMP, PSH, UDP
from nidscli.report import words
from nidscli.report.document import build_document
from tests.findings.builders import PROBE, flow, port_scan, scan_of, sessions

DESK, SERVER, OUTSIDER = "10.0.0.9", "10.0.0.5", "45.9.8.7"


def story(scan, address):
    return words.story(next(host for host in scan.hosts if host.address == address), build_document(scan))


def test_what_only_the_model_believes_is_suspected(rule_model):
    flows = sessions(DESK, SERVER, 445, "lateral")
    guessed = scan_of(rule_model, flows)
    assert guessed.findings[0].title == f"Suspected lateral movement from {DESK} to {SERVER} (445/tcp)"
    assert story(guessed, SERVER) == ["was probably reached from another host"]
    shown = scan_of(rule_model, flows, {"rpc": [{"flow": 0, "interface": "svcctl", "operation": "StartServiceW"}]})
    assert shown.findings[0].title.startswith("Lateral movement")
    assert story(shown, SERVER) == ["was reached from another host"]


def test_a_hosts_story_says_when_a_guess_got_in(rule_model):
    logins = [{"flow": row, "service": "ftp", "user": "bob", "success": row == 19} for row in range(20)]
    scan = scan_of(rule_model, sessions(OUTSIDER, SERVER, 21, "bruteforce", every=1), {"login": logins})
    assert story(scan, SERVER) == ["was entered with a guessed password"]


def test_a_task_that_was_removed_and_the_file_that_was_asked_for_are_told(rule_model):
    calls = [
        {"flow": 0, "interface": "ITaskSchedulerService", "operation": f"SchRpc{name}"} for name in ("Run", "Delete")
    ]
    opened = [{"flow": 0, "share": r"\\srv\ADMIN$", "path": "out.tmp", "action": "FILE_OPEN"}]
    (finding,) = scan_of(rule_model, sessions(DESK, SERVER, 445, "lateral"), {"rpc": calls, "smb": opened}).findings
    assert "(SchRpcDelete)" in finding.reasons[1]
    assert finding.reasons[2] == r"It opened \\srv\ADMIN$, and asked there for out.tmp."


def test_a_resolver_beside_a_controller_is_not_counted_as_a_server(rule_model):
    flows = [*sessions(DESK, OUTSIDER, 443, "botnet"), flow(DESK, SERVER, 53, 1, "botnet", protocol=UDP)]
    (finding,) = scan_of(rule_model, flows).findings
    assert finding.title.endswith(f"to {OUTSIDER} (443/tcp)") and [one.address for one in finding.servers] == [OUTSIDER]


def test_a_lead_that_is_probably_harmless_names_no_attack_and_blocks_nothing(rule_model):
    (lead,) = scan_of(rule_model, sessions(DESK, OUTSIDER, 443, "botnet 0.001")).leads
    assert lead.title == f"Traffic from {DESK} to {OUTSIDER} (443/tcp)" and not lead.indicators.addresses


def test_a_reverse_shell_is_called_one(rule_model):
    events = {"dialogue": [{"flow": 0, "client_opening": "shell", "message_sizes": [40, -7]}]}
    (finding,) = scan_of(rule_model, [flow(DESK, OUTSIDER, 4444, 0, "botnet", src2dst_packets=40)], events).findings
    assert finding.title == f"Reverse shell from {DESK} to {OUTSIDER} (4444/tcp)" and "T1059" in finding.techniques
    assert finding.reasons[0].startswith(f"A connection to {OUTSIDER} (4444/tcp) at 2023-11-14 22:13:20 UTC began with")


@pytest.mark.parametrize(
    ("received", "sentence"),
    [
        (4100, "No connection got much more back than the rest, so none seems to have become a session."),
        (
            900_000,
            f"A connection to {SERVER} at 2023-11-14 22:14:20 UTC may have been let in: it got 900 kB back,"
            " far more than the usual 4 kB.",
        ),
    ],
)
def test_where_logins_are_hidden_the_connection_that_stands_out_is_named(rule_model, received, sentence):
    flows = sessions(OUTSIDER, SERVER, 1433, "bruteforce", every=1)
    flows += [
        flow(OUTSIDER, SERVER, 1433, 60, dst2src_bytes=received),
        flow(DESK, SERVER, 1433, 9, dst2src_bytes=10**6),
    ]
    (finding,) = scan_of(rule_model, flows).findings
    assert "does not show the logins" in finding.reasons[0] and finding.reasons[1] == sentence


def test_a_flood_gives_its_rate_and_its_means(rule_model):
    flows = [flow(f"45.9.8.{n}", SERVER, 443, n / 10, "ddos", **PROBE) for n in range(101)]
    rate, means = scan_of(rule_model, flows).findings[0].reasons[:2]
    assert rate == "It averaged 10 packets and 444 bytes a second." and means.startswith("It is a SYN flood")
    slow = [flow(OUTSIDER, SERVER, 80, n, "dos", lasts=40.5) for n in range(60)]
    assert scan_of(rule_model, slow).findings[0].reasons[0].startswith("It held up to 41 connections open at once")


def test_a_scan_names_its_unusual_probes(rule_model):
    flows = port_scan()
    flows[3:5] = (one | {"src2dst_tcp_flags": FIN | PSH} for one in flows[3:5])
    flows[7] |= {"protocol": UDP}
    assert (
        scan_of(rule_model, flows).findings[0].reasons[0] == "Its probes were TCP SYN (197), TCP Xmas (2) and UDP (1)."
    )
    acks = [one | {"src2dst_tcp_flags": ACK} for one in port_scan()]
    assert scan_of(rule_model, acks).findings[0].reasons[0] == "Its probes were TCP ACK."


def test_a_tunnel_in_pings_says_how_they_differ_from_ordinary_ones(rule_model):
    pings = flow(DESK, OUTSIDER, 0, 0, "tunnel", protocol=ICMP, src2dst_min_ps=28, src2dst_max_ps=900)
    (finding,) = scan_of(rule_model, [pings]).findings
    assert finding.reasons[0] == "It sent 10 ICMP packets of 28 to 900 bytes; ordinary pings keep one size."


def test_a_spam_bots_victims_are_neither_its_servers_nor_blocked(rule_model):
    flows = sessions(DESK, OUTSIDER, 5678, "botnet") + [flow(DESK, f"65.1.1.{n}", 25, n, "botnet") for n in range(9)]
    (finding,) = scan_of(rule_model, flows).findings
    assert finding.indicators.addresses == [one.address for one in finding.servers] == [OUTSIDER]
    assert finding.reasons[0].startswith("It tried to bring mail to 9 servers")
    assert finding.title.endswith(f"to {OUTSIDER} (5678/tcp)")


def test_a_sweep_says_who_answered(rule_model):
    flows = [flow(DESK, f"10.0.1.{n}", 0, n, "scan", protocol=ICMP, **PROBE) for n in range(20)]
    flows[4] |= {"dst2src_packets": 1}
    assert "It got answers from 10.0.1.4." in scan_of(rule_model, flows).findings[0].reasons
