import pytest

from nidscli.features.domains import registered_domain
from tests.features.protocols.builders import SERVER, call, features_of, lookup, set_in

STANDINGS = ("name_local", "name_popular", "name_known", "name_unlisted", "name_dynamic", "name_hosted", "name_random")


@pytest.mark.parametrize(
    ("name", "domain"),
    [("A.B.Example.CO.UK.", "example.co.uk"), ("a.b.duckdns.org", "b.duckdns.org"), ("wpad", "wpad"), ("", "")],
)
def test_the_registered_domain_is_the_part_with_one_owner(name, domain):
    assert registered_domain(name) == domain


@pytest.mark.parametrize(
    ("name", "standing"),
    [
        ("WWW.Wikipedia.org", "popular known"),
        ("www.tcpdump.org", "known"),
        ("wikipedia.org.smithandsonsbakery.com", "unlisted"),
        ("xjwqpzkrbvt.ru", "unlisted random"),
        ("garden.duckdns.org", "unlisted dynamic hosted"),
        ("gardenparty.github.io", "hosted"),
        ("files.corp.local", "local"),
        ("printer", "local"),
    ],
)
def test_a_server_has_the_standing_of_its_name(name, standing):
    features = features_of(lookup(name, SERVER), call())
    assert set_in(features, 1, *STANDINGS) == {f"name_{word}" for word in standing.split()}
    assert not set_in(features, 0, "name_", "has_name"), "the resolver is not the server that was asked about"


def test_a_missing_lookup_counts_only_where_lookups_can_be_seen():
    features = features_of(
        lookup("www.example.com", "edge.example.net", SERVER),
        call(),
        call(server="203.0.113.9", at=11),
        call(server="203.0.113.9", at=12, client="10.0.0.6"),
    )
    assert features["looked_up"].tolist() == features["name_aliased"].tolist() == [0, 1, 0, 0]
    assert features["not_looked_up"].tolist() == [0, 0, 1, 0]
    assert features["dns_used"].tolist() == [1, 0, 0, 0]


def test_names_under_one_domain_are_counted_for_each_client():
    tunnel = [lookup(f"q{n}xzkvjw7.t.smithandsonsbakery.com", at=n, qtype=16) for n in range(7)]
    features = features_of(*tunnel, lookup("www.smithandsonsbakery.com", at=9, client="10.0.0.6"))
    assert features["dns_domain_names"].tolist() == [24] * 7 + [8]  # 8 log2(1 + n)
    assert features["dns_odd_type"].tolist() == [1] * 7 + [0]
    assert features["dns_domain_clients"].all()


def test_generated_names_that_fail_are_counted_around_the_clients_flows():
    tried = [lookup(f"xjwqpzkrb{letter}.ru", at=n, rcode=3) for n, letter in enumerate("xqz")]
    features = features_of(*tried, lookup("xjwqpzkrbv", at=4, rcode=3), call(), call(at=11, client="10.0.0.6"))
    assert features["dns_failed_domains"].tolist() == [16, 16, 16, 0, 0, 0]
    assert features["client_failed_random_flows_1h"].tolist() == [16] * 5 + [0]


def test_only_marked_servers_are_counted_around_a_flow():
    def visit(name, number, at):
        return call(("tls", {"service": "tls", "server_name": name}), server=f"203.0.113.{number}", port=443, at=at)

    visits = [visit("smithandsonsbakery.com", 1, 0), visit("smithandsonsbakery.com", 1, 1), visit(None, 2, 2)]
    features = features_of(*visits, visit("google.com", 3, 3), visit("google.com", 4, 4), visit(None, 5, 9000))
    assert features["client_unlisted_servers_1h"].tolist() == [8] * 5 + [0]
    assert features["client_popular_servers_1h"].tolist() == [12] * 5 + [0]
    assert features["client_bare_web_servers_1h"].tolist() == [8] * 6
