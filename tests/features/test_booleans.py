import pytest

from nidscli.features.booleans import boolean_features, is_set
from nidscli.features.catalog import BOOLEAN_FEATURES
from nidscli.flows.table import ACK, ICMP, ICMPV6, RST, SYN, UDP
from tests.features.builders import without
from tests.findings.builders import PROBE, flow, table_of

REFUSED = PROBE | {"dst2src_packets": 1, "dst2src_bytes": 40, "dst2src_tcp_flags": RST | ACK}
ACCEPTED = REFUSED | {"dst2src_bytes": 60, "dst2src_tcp_flags": SYN | ACK}


def facts_of(source="10.0.0.1", target="10.0.0.2", port=443, lacking=(), **columns):
    packed = boolean_features(without(table_of([flow(source, target, port, **columns)]), *lacking))
    return {feature.name for feature in BOOLEAN_FEATURES if is_set(packed, feature.name)[0]}


def test_all_the_facts_of_a_plain_session():
    flags = {f"{end}_{flag}" for end in ("client", "server") for flag in ("syn", "ack", "psh", "fin")}
    places = {"client_private", "server_private", "same_subnet"}
    assert facts_of(src2dst_bytes=1001) == {"tcp", "to_tls", "from_high_port", *flags, *places}


@pytest.mark.parametrize(
    ("port", "service"),
    [(0, "no_port"), (53, "dns"), (1023, "system_port"), (1024, "registered_port"), (32_768, "dynamic_port")],
)
def test_a_port_is_of_one_kind(port, service):
    assert {name for name in facts_of(port=port) if name.startswith("to_")} == {f"to_{service}"}


@pytest.mark.parametrize("lacking", [(), ("src2dst_tcp_flags", "dst2src_tcp_flags")], ids=["flags", "no flags"])
@pytest.mark.parametrize(
    ("columns", "outcome"),
    [(PROBE, {"unanswered", "failed", "empty"}), (REFUSED, {"failed", "empty"}), (ACCEPTED, {"empty"}), ({}, set())],
    ids=["ignored", "refused", "accepted", "used"],
)
def test_how_a_connection_fared(columns, outcome, lacking):
    booleans = facts_of(lacking=lacking, **columns)
    assert booleans & {"unanswered", "failed", "empty"} == outcome and ("no_flags" in booleans) == bool(lacking)


def test_an_ipv6_header_is_not_taken_for_payload():
    sizes = REFUSED | {"src2dst_bytes": 80, "dst2src_bytes": 60}
    assert {"ipv6", "empty", "failed", "same_subnet"} <= facts_of("2001:db8::1", "2001:db8::2", **sizes)
    assert not {"ipv6", "empty", "failed"} & facts_of(**sizes)


def test_a_source_that_does_not_count_answers_has_no_unanswered_flows():
    assert not {"unanswered", "failed", "mirrored"} & facts_of(lacking=("dst2src_packets", "dst2src_bytes"))


def test_a_source_that_does_not_count_bytes_says_nothing_of_sizes():
    lacking = [f"{side}_{name}" for side in ("src2dst", "dst2src") for name in ("bytes", "tcp_flags")]
    assert not {"empty", "even_sizes", "mirrored"} & facts_of(lacking=lacking, dst2src_packets=10)


@pytest.mark.parametrize(
    ("target", "to_group"),
    [("224.0.0.251", True), ("255.255.255.255", True), ("10.0.0.255", True), ("10.0.7.255", False), ("ff02::1", True)],
)
def test_group_addresses(target, to_group):
    assert ("to_group" in facts_of(target=target, protocol=UDP)) == to_group


@pytest.mark.parametrize(
    ("protocol", "kind", "expected"),
    [(ICMP, 8, {"icmp_echo"}), (ICMP, 3, {"icmp_error"}), (ICMP, 13, set()), (ICMPV6, 128, {"icmp_echo"})],
)
def test_kinds_of_icmp(protocol, kind, expected):
    booleans = facts_of(port=0, src_port=0, protocol=protocol, icmp_type=kind)
    assert {name for name in booleans if name.startswith(("icmp", "same_ports", "client_syn"))} == {"icmp", *expected}


@pytest.mark.parametrize(
    ("fact", "columns"),
    [
        ("from_service_port", {"src_port": 123}),
        ("same_ports", {"src_port": 443}),
        ("sampled", {"sampling_rate": 100}),
        ("split_unknown", {"estimated_split": 2}),
        ("even_sizes", {"src2dst_bytes": 840}),
        ("mirrored", {"src2dst_bytes": 840, "dst2src_bytes": 672}),
    ],
)
def test_a_fact_holds_only_with_its_cause(fact, columns):
    assert fact in facts_of(**columns) and fact not in facts_of(src2dst_bytes=1001)
