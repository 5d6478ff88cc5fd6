from nidscli.report.inventory import build_inventory
from tests.findings.builders import PROBE, START_MS, port_scan
from tests.hunting.builders import DESK, RESOLVER, call, survey_of

SERVER, MAC = "203.0.113.9", "02:00:00:00:00:07"
FLOWS = [
    call(DESK, RESOLVER, 53, 1, protocol=17),
    call(DESK, SERVER, 80, 2, "files.example.net"),
    call(DESK, "10.0.0.5", 445, 3),
    call("10.0.0.9", DESK, 22, 4),
    call(DESK, "10.0.0.123", 80, 5, **PROBE),
    *port_scan(target="10.0.0.5", ports=30, at=6, label=""),
]


def events(_):
    lease = {"service": "dhcp", "action": "ack", "mac": MAC, "address": DESK, "host_name": "pc-7"}
    silent = {"service": "arp", "action": "request", "mac": "02:00:00:00:00:44", "address": "10.0.0.44"}
    refusal = {"flow": 3, "service": "ssh", "user": "root", "success": False}
    return {
        "address": [lease | {"time_ms": START_MS}, silent],
        "dns": [{"flow": 0, "service": "dns", "query": "files.example.net", "rcode": 0, "answers": [SERVER]}],
        "file": [
            {
                "flow": 1,
                "service": "http",
                "name": "a.exe?token=hunter2",
                "kind": "pe",
                "size": 90,
                "sha256": "ab" * 32,
            },
            {"flow": 1, "service": "http", "name": "film", "size": 9000, "upload": False},
        ],
        "login": [{"flow": 2, "service": "ntlm", "user": "alice", "success": True}, refusal, refusal],
    }


def test_the_inventory_has_those_at_home_that_sent_anything():
    hosts = {one.address: one for one in build_inventory(survey_of(FLOWS, events), None, False, 50).hosts}
    assert hosts.keys() == {DESK, RESOLVER, "10.0.0.5", "10.0.0.9", "10.0.0.44"}
    desk = hosts[DESK]
    assert (desk.names, desk.macs, desk.users, desk.services) == (["pc-7"], [MAC], ["alice"], ["22/tcp"])
    assert (desk.peers, desk.flows_opened, desk.flows_received, desk.bytes_sent) == (5, 4, 1, 7044)
    assert hosts["10.0.0.5"].services == ["445/tcp"]
    assert SERVER in [one.address for one in build_inventory(survey_of(FLOWS, events), None, True, 50).hosts]


def test_one_machines_history_by_its_name():
    document = build_inventory(survey_of(FLOWS, events), "PC-7", False, 50)
    times = [entry.time for entry in document.timeline()]
    assert ([one.address for one in document.hosts], times) == ([DESK], sorted(times))
    assert [entry.peer for entry in document.peers] == [RESOLVER, SERVER, "10.0.0.5", "10.0.0.9", "10.0.0.123"]
    assert [entry.summary for entry in document.names + document.logins] == [
        f"looked up files.example.net: {SERVER}",
        "alice logged in to 10.0.0.5 by ntlm",
        "root failed to log in here from 10.0.0.9 by ssh 2 times",
    ]
    assert "hunter2" not in document.model_dump_json()


def test_what_top_leaves_out_is_counted_and_the_least_telling():
    document = build_inventory(survey_of(FLOWS, events), DESK, False, 1)
    assert [(entry.sha256, entry.bytes_received) for entry in document.files] == [("ab" * 32, 90)]
    assert [entry.user for entry in document.logins] == ["alice"]
    assert {name: count for name, count in document.left_out.items() if count} == {"peers": 4, "logins": 1, "files": 1}
