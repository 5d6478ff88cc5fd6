import pytest

from nidscli.findings.ioc import detector
from nidscli.findings.ioc.lists import read_list
from tests.findings.builders import flow, port_scan, scan_of, store_of
from tests.findings.ioc.test_lists import HASH, JA4

DESK, RESOLVER, SERVER = "10.0.0.9", "10.0.0.53", "203.0.113.7"
FLOWS = [flow(DESK, RESOLVER, 53), flow(DESK, SERVER, 80, 1), flow("10.0.0.20", "2001:db8::7", 443, 2)]
EVENTS = {
    "dns": [{"flow": 0, "query": "WWW.Evil.test", "answers": ["edge.cdn.test", SERVER, "198.51.100.1"]}],
    "http": [{"flow": 1, "method": "GET", "host": "www.evil.test", "uri": "/a/Gate.php?id=7"}],
    "file": [{"flow": 1, "service": "http", "name": "gate.php", "sha256": HASH, "upload": False}],
    "tls": [{"flow": 2, "server_name": "odd-site.net", "ja4": JA4}, {"flow": 2, "server_name": "github.com"}],
}


@pytest.fixture
def listing(tmp_path):
    def detector_of(*lines):
        (path := tmp_path / "iocs.txt").write_text("\n".join(lines))
        return detector.detector_of(read_list(path))

    return detector_of


@pytest.mark.parametrize(
    ("entry", "title", "flows"),
    [
        (SERVER, f"{DESK} connected to {SERVER}", [0, 1]),
        ("203.0.113.0/29", f"{DESK} connected to {SERVER}, which matches 203.0.113.0/29", [0, 1]),
        ("2001:db8::1-2001:db8::7", "10.0.0.20 connected to 2001:db8::7, which matches 2001:db8::1-2001:db8::7", [2]),
        ("198.51.100.1", f"{DESK} looked up WWW.Evil.test, and was pointed to 198.51.100.1", [0]),
        ("evil.test", f"{DESK} connected to www.evil.test, which matches evil.test", [0, 1]),
        ("cdn.test", f"{DESK} looked up WWW.Evil.test, and was pointed to cdn.test", [0]),
        ("odd-site.net", "10.0.0.20 connected to odd-site.net", [2]),
        ("http://www.evil.test/a/gate.php", f"{DESK} requested http://www.evil.test/a/gate.php", [1]),
        ("www.evil.test:80/a/", f"{DESK} requested http://www.evil.test:80/a/", [1]),
        ("https://odd-site.net/x", "10.0.0.20 made an encrypted connection to the host of https://odd-site.net/x", [2]),
        (JA4, f"10.0.0.20 connected to 2001:db8::7 with the TLS fingerprint {JA4}", [2]),
        (HASH, f"{DESK} fetched a file, gate.php, with the SHA-256 {HASH}", [1]),
        ("10.0.0.20", "10.0.0.20 opened 1 flow to 2001:db8::7", [2]),
    ],
)
def test_each_kind_is_found(listing, entry, title, flows):
    (found,) = listing("unseen.example", entry)(store_of(FLOWS, **EVENTS))
    assert (found.title, found.flows.tolist()) == (f"Listed indicator: {title}", flows)
    assert found.reasons[0].endswith("is on line 2 of the list iocs.txt.")


def test_what_only_resembles_an_entry_is_not(listing):
    near = "203.0.113.8/29", "203.0.113.70", "vil.test", "a.www.evil.test", "::cb00:7107", "2001:db9::/32", "cd" * 32
    urls = "http://www.evil.test/a/gate", "http://www.evil.test/a/gate.php?id=8", "http://www.evil.test:81/a/gate.php"
    assert not list(listing(*near, *urls, "https://github.com/some/loader")(store_of(FLOWS, **EVENTS)))


def test_the_most_exact_entry_is_named(listing):
    found = listing("203.0.0.0/8", SERVER, "203.0.113.0/24", "evil.test", "www.evil.test")(store_of(FLOWS, **EVENTS))
    assert {one.reasons[0].split()[0] for one in found} == {SERVER, "www.evil.test"}


def test_a_resolver_that_passes_a_question_on_is_no_client(listing):
    flows, asked = (
        [FLOWS[0], flow(RESOLVER, "192.0.2.53", 53, 1)],
        [{"flow": at, "query": "evil.test"} for at in (0, 1)],
    )
    assert [one.sources for one in listing("evil.test")(store_of(flows, dns=asked))] == [(DESK,)]


def test_a_hosts_matches_are_one_finding_whose_indicators_spare_the_resolver(listing, rule_model):
    (finding,) = scan_of(rule_model, FLOWS, EVENTS, detectors=[listing("evil.test", HASH)]).findings
    assert (finding.basis, finding.attack_class, finding.flows, finding.sources) == ("ioc", "botnet", 2, [DESK])
    assert "evil.test" in finding.indicators.domains and finding.indicators.sha256 == [HASH]
    assert RESOLVER not in finding.indicators.addresses


def test_a_listed_attacker_keeps_the_models_class(listing, rule_model):
    (finding,) = scan_of(rule_model, port_scan(SERVER, label="dos"), detectors=[listing(SERVER)]).findings
    assert (finding.basis, finding.attack_class, finding.flows) == ("ioc", "dos", 200)


def test_very_many_matches_are_told_together_and_none_is_lost(listing, monkeypatch):
    monkeypatch.setattr(detector, "MOST_STATEMENTS", 3)
    sources = [f"192.0.2.{number}" for number in range(1, 11)]
    found = list(listing(*sources)(store_of([flow(source, DESK, 80) for source in sources])))
    assert [len(one.flows) for one in found] == [1, 1, 1, 7] and "7 more" in found[-1].title
