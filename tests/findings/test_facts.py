"""The questions that a scan must answer, each on hand-made flows and events."""

import pytest

from nidscli.arrow import from_texts
from nidscli.flows.table import ACK, RST, SYN, UDP
from nidscli.report.document import build_document
from tests.findings import builders
from tests.findings.builders import START_MS, flow, port_scan, scan_of, sessions, verdicts_of

DESK, SERVER, OUTSIDER, RESOLVER = "10.0.0.9", "10.0.0.5", "45.9.8.7", "45.0.0.53"
DIGEST = "ab" * 32


@pytest.fixture
def named(monkeypatch):
    """Gives the flows, in time order, these server names."""

    def name(*names):
        plain = builders.table_of
        monkeypatch.setattr(builders, "table_of", lambda flows: plain(flows).with_texts(server_name=from_texts(names)))

    return name


def test_an_infection_names_the_host_its_servers_and_what_it_fetched(rule_model, named):
    named("dropper-qx.top", *["calls-home-qx.top"] * 10, *[""] * 10)
    flows = [
        flow(DESK, "45.1.1.1", 80, -60),
        *sessions(DESK, OUTSIDER, 80, "botnet", count=10, every=1),
        *sessions(DESK, "45.9.8.8", 447, "botnet", count=10, at=100),
    ]
    events = {
        "address": [
            {"service": "dhcp", "action": "ack", "address": DESK, "mac": "02:00:00:00:00:09", "host_name": "pc9"}
        ],
        "login": [{"src_ip": DESK, "dst_ip": SERVER, "service": "kerberos", "user": "alice", "success": True}],
        "file": [{"flow": 0, "service": "http", "name": "a.png", "kind": "pe", "size": 9000, "sha256": DIGEST}],
        "http": [{"flow": 1, "method": "POST", "host": "calls-home-qx.top", "uri": "/gate.php?token=hunter2"}],
    }
    scan = scan_of(rule_model, flows, events)
    (finding,), host = scan.findings, scan.hosts[0]
    assert (host.address, host.names, host.macs, host.users) == (DESK, ["pc9"], ["02:00:00:00:00:09"], ["alice"])
    assert [(one.address, one.names, one.bytes_sent) for one in finding.servers] == [
        (OUTSIDER, ["calls-home-qx.top"], 10_000),
        ("45.9.8.8", [], 10_000),
    ]
    assert "downloaded a Windows program (a.png, 9 kB) from dropper-qx.top" in finding.reasons[1]
    assert (finding.files[0].sha256, finding.files[0].in_finding, finding.bytes_sent) == (DIGEST, False, 20_000)
    assert dict(finding.indicators) == {
        "addresses": [OUTSIDER, "45.9.8.8"],
        "domains": ["calls-home-qx.top"],
        "urls": ["http://calls-home-qx.top/gate.php"],
        "sha256": [],
    }
    assert "hunter2" not in build_document(scan).model_dump_json()


@pytest.mark.parametrize(
    ("name", "address", "answers", "port", "method", "expected"),
    [
        ("calls-home-qx.top", OUTSIDER, [OUTSIDER], 443, None, ([OUTSIDER], ["calls-home-qx.top"])),
        ("calls-home-qx.top", OUTSIDER, ["edge.some-cdn.net", OUTSIDER], 443, None, ([], ["calls-home-qx.top"])),
        ("calls-home-qx.top", "104.21.3.4", ["104.21.3.4"], 443, None, ([], ["calls-home-qx.top"])),
        ("calls-home-qx.top", OUTSIDER, [], 3128, "CONNECT", ([], ["calls-home-qx.top"])),
        ("d1qx.cloudfront.net", OUTSIDER, [OUTSIDER], 443, None, ([], ["d1qx.cloudfront.net"])),
        ("www.google.com", OUTSIDER, [OUTSIDER], 443, None, ([], [])),
        ("www.google.com", OUTSIDER, [], 443, None, ([OUTSIDER], [])),  # a name that was only claimed
        ("", SERVER, [], 443, None, ([], [])),
        ("calls-home.bit", OUTSIDER, [OUTSIDER], 443, None, ([OUTSIDER], ["calls-home.bit"])),
    ],
)
def test_indicators_hold_nothing_that_others_share(rule_model, named, name, address, answers, port, method, expected):
    named(*[name] * 10)
    events = {"dns": [{"src_ip": DESK, "query": name if answers else "other.example", "answers": answers}]}
    events |= {"http": [{"flow": 0, "method": method, "uri": f"{name}:443"}]} if method else {}
    (finding,) = scan_of(rule_model, sessions(DESK, address, port, "botnet", count=10), events).findings
    assert (finding.indicators.addresses, finding.indicators.domains) == expected


def test_the_name_of_a_server_of_ones_own_is_not_blocked(rule_model, named):
    named(*["intranet.our-firm-qx.com"] * 11)
    flows = [*sessions(DESK, SERVER, 443, "botnet", count=10), flow("10.0.0.7", SERVER, 443, 900)]
    assert not scan_of(rule_model, flows).findings[0].indicators.domains


@pytest.mark.parametrize(
    ("name", "port", "blocked"),
    [("smtp.strato.de", 587, False), ("mail.drop-qx.top", 587, True), ("checkip.dyndns.org", 80, False)],
)
def test_a_service_that_many_use_is_not_blocked(rule_model, named, name, port, blocked):
    named(*[name] * 10)
    (finding,) = scan_of(rule_model, sessions(DESK, OUTSIDER, port, "botnet", count=10)).findings
    assert (finding.indicators.addresses, finding.indicators.domains) == ([OUTSIDER] * blocked, [name] * blocked)


def test_the_domains_that_a_spam_bot_looks_up_are_not_blocked(rule_model):
    flows = [flow(DESK, RESOLVER, 53, n, "botnet", protocol=UDP) for n in range(10)]
    asked = [{"flow": n, "service": "dns", "query": f"victim-qx{n}.com", "qtype": 15} for n in range(10)]
    (finding,) = scan_of(rule_model, flows, {"dns": asked}).findings
    assert not finding.indicators.domains and "as a spam bot does" in finding.reasons[0]


def test_a_server_that_is_sent_its_own_whole_url_is_no_proxy(rule_model):
    request = {"flow": 0, "dst_port": 1488, "method": "POST", "host": OUTSIDER, "uri": f"http://{OUTSIDER}/a.htm"}
    flows = sessions(DESK, OUTSIDER, 1488, "botnet", count=10)
    (finding,) = scan_of(rule_model, flows, {"http": [request | {"dst_ip": OUTSIDER}]}).findings
    assert not finding.relays and finding.indicators.addresses == [OUTSIDER]


def test_a_tunnel_names_its_domain_and_not_its_resolver(rule_model):
    flows = [one | {"protocol": UDP} for one in sessions(DESK, RESOLVER, 53, "tunnel")]
    questions = [{"flow": row, "query": f"{row:030}.t.dig-qx.co.uk", "qtype": 16} for row in range(20)]
    scan = scan_of(rule_model, flows, {"dns": questions})
    (finding,) = scan.findings
    assert finding.title == f"Tunnel from {DESK} to t.dig-qx.co.uk through {RESOLVER} (53/udp)"
    assert finding.reasons[0] == (
        "It asked for 20 different names under t.dig-qx.co.uk, mostly as TXT records."
        " Those names carried 600 bytes of text."
    )
    assert (finding.indicators.domains, finding.indicators.addresses) == (["dig-qx.co.uk"], [])
    assert [host.address for host in scan.hosts] == [DESK]


def test_a_tunnel_under_a_domain_with_other_uses_blocks_only_its_ending(rule_model, named):
    named(*[""] * 20, "www.dig-qx.co.uk")
    flows = [one | {"protocol": UDP} for one in sessions(DESK, RESOLVER, 53, "tunnel")]
    questions = [{"flow": row, "query": f"{row:030}.t.dig-qx.co.uk"} for row in range(20)]
    (finding,) = scan_of(rule_model, [*flows, flow(SERVER, OUTSIDER, 443, 900)], {"dns": questions}).findings
    assert finding.indicators.domains == ["t.dig-qx.co.uk"]


def test_a_web_attack_shows_its_requests_its_tool_and_the_reply_that_stood_out(rule_model):
    agent = "Mozilla/5.0 (X11; Linux) Gecko/20100101 Prober/2.1"
    requests = [
        {
            "flow": row,
            "method": "GET",
            "uri": f"/?id={row}%27+union+select+1--",
            "status_code": 404,
            "user_agent": agent,
        }
        for row in range(20)
    ]
    requests[7] |= {"uri": "/backup.zip", "status_code": 200, "response_body_len": 5000}
    (finding,) = scan_of(rule_model, sessions(OUTSIDER, SERVER, 80, "webattack"), {"http": requests}).findings
    assert finding.reasons[:4] == [
        "19 requests held SQL, such as GET /?id=0'+union+select+1-- (404).",
        "It made 20 requests, answered with status 404 (19 times) and 200 (once).",
        "The client calls itself Prober/2.1.",
        "Unlike the other replies: GET /backup.zip (200, 5 kB).",
    ]
    assert "/backup.zip" in [event.uri for event in finding.events] and finding.indicators.addresses == [OUTSIDER]


def test_neither_an_attackers_host_header_nor_a_workgroup_is_the_victims_name(rule_model, named):
    named("shop.example", "workgroup", *["http://45.9.8.7/probe"] * 18)
    scan = scan_of(rule_model, sessions(OUTSIDER, SERVER, 80, "webattack"))
    assert [host.names for host in scan.hosts if host.address == SERVER] == [["shop.example"]]


def guesses(*outcomes):
    return [
        {"flow": row, "service": "ntlm", "user": user, "success": right} for row, (user, right) in enumerate(outcomes)
    ]


REFUSED = [(f"user{number}", False) for number in range(19)]


def test_a_right_guess_raises_the_severity_and_links_to_what_the_account_did_next(rule_model):
    guessing = sessions(OUTSIDER, SERVER, 445, "bruteforce", every=1)
    (failed,) = scan_of(rule_model, guessing, {"login": guesses(*REFUSED)}).findings
    assert (failed.severity, failed.successful_logins, len(failed.accounts)) == ("medium", [], 19)
    assert "No login succeeded." in failed.reasons and "T1110.003" in failed.techniques

    logins = [*guesses(*REFUSED, ("bob", True)), {"flow": 20, "service": "ntlm", "user": "CORP\\Bob", "success": True}]
    moved = sessions(DESK, "10.0.0.6", 445, "lateral", at=900)
    lateral, guessed = scan_of(rule_model, guessing + moved, {"login": logins}).findings
    (login,) = guessed.successful_logins
    assert (login.host, login.user, login.time.timestamp() * 1000) == (SERVER, "bob", START_MS + 19_000)
    assert (guessed.severity, login.followed_by, lateral.follows) == ("high", [lateral.id], [guessed.id])
    assert guessed.reasons[:2] == [
        f"A guess worked. The account bob logged in to {SERVER} (ntlm) at 2023-11-14 22:13:39 UTC.",
        "That account then logged in to 10.0.0.6.",
    ]


def test_later_successes_of_one_account_are_counted(rule_model):
    logins = guesses(*REFUSED[:17], *[("bob", True)] * 3)
    (finding,) = scan_of(rule_model, sessions(OUTSIDER, SERVER, 445, "bruteforce", every=1), {"login": logins}).findings
    assert "2 more logins succeeded, the last at 2023-11-14 22:13:39 UTC." in finding.reasons


def test_a_scan_says_which_ports_it_found_open(rule_model):
    probes = port_scan()
    for port, flags in ((22, SYN | ACK), (23, RST | ACK), (80, SYN | ACK)):
        probes[port - 1] |= {"dst2src_packets": 1, "dst2src_bytes": 44, "dst2src_tcp_flags": flags}
    assert scan_of(rule_model, probes).findings[0].reasons[0] == "It found 22/tcp and 80/tcp open."


def test_the_guessers_own_account_is_no_right_guess(rule_model):
    accepted = {"src_ip": DESK, "dst_ip": SERVER, "service": "ntlm", "success": True}
    logins = [accepted | {"user": "mallory", "time_ms": START_MS - 600_000}, *guesses(*REFUSED)]
    logins += [accepted | {"user": user, "time_ms": START_MS + 19_000} for user in ("mallory", "PC9$")]
    (finding,) = scan_of(rule_model, sessions(DESK, SERVER, 445, "bruteforce", every=1), {"login": logins}).findings
    assert not finding.successful_logins


def test_lateral_movement_names_the_account_share_file_and_service(rule_model):
    events = {
        "login": [{"flow": 0, "service": "ntlm", "user": "admin", "success": True}],
        "smb": [{"flow": 0, "share": "\\\\srv\\ADMIN$", "path": "run.exe", "action": "write"}],
        "rpc": [{"flow": 0, "interface": "svcctl", "operation": "CreateServiceW", "detail": "Updater"}],
    }
    (finding,) = scan_of(rule_model, [flow(DESK, SERVER, 445, 0, "lateral")], events).findings
    assert finding.reasons[1:3] == [
        "It created a service: Updater (CreateServiceW).",
        "It wrote \\\\srv\\ADMIN$\\run.exe.",
    ]
    assert (finding.accounts, finding.techniques) == (["admin"], ["T1021.002", "T1569.002", "T1570"])


def test_leads_are_worded_as_unproven_and_change_no_label(rule_model):
    flows = [one for n in range(8) for one in sessions(DESK, f"45.9.8.{n + 1}", 443, f"botnet 0.{n + 1}", at=n)]
    scan = scan_of(rule_model, flows)
    assert not scan.findings and (verdicts_of(scan).finding == -1).all()
    assert [lead.targets for lead in scan.leads] == [[f"45.9.8.{n}"] for n in (8, 7, 6, 5, 4)]
    assert scan.leads[0].title.startswith("Possible command and control") and len(scan.hosts[0].leads) == 5
    assert "Look first" not in build_document(scan).summary.verdict
