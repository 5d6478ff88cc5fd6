import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.arrow import from_texts
from nidscli.errors import InputError
from nidscli.findings.allow import apply_rules, read_rules
from tests.findings.builders import labelled_incidents, port_scan, sessions, site_of, table_of, traffic_of

CLASSES = ("scan", "botnet")


def applied(rules, traffic):
    store = traffic[0].store
    return apply_rules(rules, [one.incident for one in traffic], store, np.ones(len(store), bool))


def rules_from(folder, text):
    (path := folder / "allow.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_rules(path, CLASSES)


@pytest.mark.parametrize(
    ("rule", "left", "hidden"),
    [
        ('source = "10.0.0.9"', [20], (1, 200)),
        ('target = "10.0.0.9"', [200, 20], (0, 0)),
        ('network = "10.0.0.5"', [], (2, 220)),
        ('network = ["192.0.2.0/24", "2001:db8::/32"]', [200], (1, 20)),
        ('class = "Botnet"', [200], (1, 20)),
        ('source = "10.0.0.0/8"\nclass = "botnet"\nport = 80', [200, 20], (0, 0)),
        ("port = [22, 80]", [198, 20], (0, 2)),
    ],
)
def test_a_rule_hides_only_the_flows_that_fit_all_its_parts(tmp_path, rule, left, hidden):
    traffic = traffic_of(port_scan() + sessions("10.0.0.5", "192.0.2.1", 443, "botnet", at=60))
    rules = rules_from(tmp_path, f'[[allow]]\nreason = "known"\n{rule}')
    incidents, (count,) = applied(rules, traffic)
    assert [len(incident.rows) for incident in incidents] == left
    assert (count.reason, count.findings, count.flows) == ("known", *hidden)


def test_a_flow_is_counted_for_the_first_rule_that_hides_it(tmp_path):
    (traffic,) = traffic_of(port_scan())
    rules = rules_from(tmp_path, '\ufeff[[allow]]\r\nreason="a"\r\nport=1\r\n[[allow]]\r\nreason="b"\r\nclass="scan"')
    assert [rule.flows for rule in applied(rules, [traffic])[1]] == [1, 199]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("10.0.0.1\n", "not a TOML file"),
        ('[allow]\nreason = "x"', r"must begin with the line \[\[allow\]\]"),
        ("[[allow]]\nport = 22", "rule 1: reason"),
        ('[[allow]]\nreason = "x"', "would hide everything"),
        ('[[allow]]\nreason = "x"\nclass = "scan"\nsource = []', "rule 1: source"),
        ('[[allow]]\nreason = "x"\nclass = "scan"\nsorce = "10.0.0.1"', "sorce: the keys are"),
        ('[[allow]]\nreason = "x"\nsource = "10.0.0"', "rule 1: source: '10.0.0' does not appear"),
        ('[[allow]]\nreason = "x"\nport = 70000', "rule 1: port"),
        ('[[allow]]\nreason = "x"\nclass = "scans"', "no class 'scans', only scan, botnet"),
        ('[[allow]]\nreason = "x"\ndomain = "https://example.com/"', "rule 1: domain: .* is not a domain"),
        ("a = " + "[" * 5000, "not a TOML file"),
    ],
)
def test_a_mistake_is_named_and_never_widens_a_rule(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        rules_from(tmp_path, text)


@given(st.binary(max_size=40))
def test_any_bytes_give_rules_or_the_one_error(tmp_path_factory, tail):
    try:
        rules = rules_from(tmp_path_factory.getbasetemp(), b'[[allow]]\nreason = "x"\nport = 1' + tail)
    except InputError as error:
        assert "allow.toml" in str(error)
    else:
        assert rules[0].reason == "x"


def test_a_domain_covers_the_names_under_it_and_the_questions_about_them(tmp_path):
    names = ["cdn.vendor.example", "vendor.example", "evilvendor.example", "resolver.vendor.example", "", ""]
    table = table_of(sessions("10.0.0.5", "192.0.2.1", 443, "botnet", count=6)).with_texts(
        server_name=from_texts(names)
    )
    asked = [(3, "x.evil.example"), (4, "A.Vendor.example"), (5, "b.vendor.example"), (5, "x.evil.example")]
    store = site_of(table, dns=[{"flow": row, "query": name} for row, name in asked]).store
    rules = rules_from(tmp_path, '[[allow]]\nreason = "x"\ndomain = "*.Vendor.example"')
    (left,), _ = apply_rules(rules, labelled_incidents(store), store, np.ones(6, bool))
    assert left.rows.tolist() == [2, 3, 5]
