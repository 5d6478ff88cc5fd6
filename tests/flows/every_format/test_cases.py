"""The rows of the shared cases' expected.csv files that say what must be read."""

import csv
import json
import re

import pytest

from nidscli.errors import InputError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.conversations import COUNTERS
from nidscli.flows.read import read_inputs
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from tests.cli.scanning import nids
from tests.flows.netflow.builders import needs_nfdump, rows, totals

ENDS = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol")
COUNTED = (*ENDS, *COUNTERS)
TIMED = (*COUNTED, FIRST_SEEN, LAST_SEEN)
FLAGGED = (*COUNTED, "src2dst_tcp_flags", "dst2src_tcp_flags")

# A file, one that holds the same traffic, and the columns that both can have.
SAME_FLOWS = [
    ("zeek_scan_kafka_tagged.json", "zeek_scan_plain.json", TIMED),
    ("eve_scan_elastic_export.json", "eve_scan_plain.json", TIMED),
    ("conn_plus_dns.json", "control_tunnel.json", TIMED),
    ("argus_one_ssh_session.csv", "one_ssh_session.pcap", TIMED),
    ("argus_mixed.csv", "mixed_protocols.pcap", ("src_ip", "dst_ip", "protocol", "icmp_type", "icmp_code")),
    ("biflow_ssh_reverse_initiator.ipfix", "biflow_ssh_initiator.ipfix", TIMED),
    ("softflowd_biflow_download.ipfix", "one_download.pcap", TIMED),
    ("probability_float32.ipfix", "probability_float64.ipfix", (*TIMED, "sampling_rate")),
    ("nat_router.ipfix", "nat_router_control.ipfix", TIMED),
    ("pycicflowmeter.csv", "one_download.pcap", (*ENDS, *COUNTERS[2:])),  # it counts the first packet twice
    ("nsel_teardown.nfdump.csv", "nsel_teardown.v9", (*FLAGGED, FIRST_SEEN)),  # the CSV lacks the event's time
    ("nsel_teardown.nfdump.json", "nsel_teardown.v9", (*FLAGGED, FIRST_SEEN, LAST_SEEN)),
    ("nsel_denied.nfdump.csv", "nsel_denied.v9", FLAGGED),
    ("nsel_denied.nfdump.json", "nsel_denied.v9", (*FLAGGED, FIRST_SEEN, LAST_SEEN)),
    ("tap_a.pcap tap_b.pcap", "tap_b.pcap tap_a.pcap", TIMED),
    *(
        pytest.param(*case, marks=needs_nfdump)
        for case in (
            ("zero_flags.nfdump.csv", "zero_flags.nfcapd", FLAGGED),
            ("zero_flags.nfdump.json", "zero_flags.nfcapd", (*FLAGGED, FIRST_SEEN, LAST_SEEN)),
            ("mirrored_out.nfdump.csv", "mirrored_out.nfcapd", FLAGGED),
            ("mirrored_out.nfdump.json", "mirrored_out.nfcapd", (*FLAGGED, FIRST_SEEN, LAST_SEEN)),
            ("nsel_teardown.nfcapd", "nsel_teardown.v9", (*FLAGGED, FIRST_SEEN, LAST_SEEN)),
        )
    ),
]
# Files, their number of flows, and values that every flow has.
STATED_FLOWS = [
    ("zeek_conn_long.json", 1, {"src2dst_packets": 4000, "dst2src_packets": 4000}),
    ("biflow_reverse_times.ipfix", 1, {"duration_ms": 60_000}),
    ("l2_only.ipfix", 1, {"dst2src_bytes": 9000}),
    ("probability_float32.ipfix", 1, {"sampling_rate": 100}),
    ("nat_router.ipfix", 2997, {}),
    ("mirrored_out.nfdump.csv", 1, {"src2dst_packets": 55, "dst2src_packets": 59}),
    ("pycicflowmeter.csv", 1, {"duration_ms": 3108}),
    ("aws_scan_high_ports.log", None, {"src_ip": "10.44.0.9"}),
    ("vxlan_reserved_bits.pcap", 300, {"protocol": 6}),
    ("mpls_pw_mac4.pcap", 3, {"src_ip": "10.44.0.9"}),
    ("ordinary_one_way_tag.pcap", 207, {}),
    ("tap_a.pcap tap_b.pcap", 1, {}),
]
FINDINGS = {
    "zeek_scan_kafka_tagged.json": ["scan"],
    "eve_scan_elastic_export.json": ["scan"],
    "conn_plus_dns.json": ["tunnel"],
    "hidden": ["scan"],
    "argus_one_ssh_session.csv": [],
    "biflow_ssh_reverse_initiator.ipfix": ["bruteforce"],
    "zero_flags.nfdump.csv": ["bruteforce"],
    "zero_flags.nfdump.json": ["bruteforce"],
    "vxlan_reserved_bits.pcap": ["scan"],
}
SCAN_OR_REFUSAL = {"aws_headerless.log": "order|fields", "conn_red.json": "conn_red", "renamed.csv": "address"}
OTHERS = {
    *("sll_as_ether.pcap", "wireshark.csv", "cut_row.log", "softflowd_biflow_attacks.ipfix", "ordinary_doubled.pcap"),
    *("manifest_typo.csv", "manifest_header.csv"),
}


@pytest.fixture
def cases(shared):
    return shared / "cases/readers"


def read(folder, names):
    reading = read_inputs([str(folder / name) for name in names.split()], ReadOptions(meter="compiled"))
    assert all(account.complete for account in reading.inputs), reading.inputs
    return reading


def scan(*arguments):
    return nids("scan", "--meter", "compiled", "--format", "json", *arguments)


def classes(result):
    return [finding["class"] for finding in json.loads(result.stdout)["findings"]]


def expected_rows(folder):
    with (folder / "expected.csv").open() as file:
        return list(csv.DictReader(file))


def test_every_row_is_checked_here(cases):
    firsts = [getattr(case, "values", case)[0] for case in (*SAME_FLOWS, *STATED_FLOWS)]
    checked = {*" ".join(firsts).split(), *FINDINGS, *SCAN_OR_REFUSAL, *OTHERS}
    assert {name for row in expected_rows(cases) for name in row["file"].split()} == checked


@pytest.mark.parametrize(("name", "control", "columns"), SAME_FLOWS)
def test_the_same_flows_as_the_control(cases, name, control, columns):
    found, expected = (sorted(rows(read(cases, each).table, *columns)) for each in (name, control))
    assert found and found == expected


@pytest.mark.parametrize(("name", "count", "values"), STATED_FLOWS)
def test_the_stated_flows(cases, name, count, values):
    table = read(cases, name).table
    assert len(table) == count if count else len(table)
    for column, value in values.items():
        found = table.duration_ms.tolist() if column == "duration_ms" else [row[0] for row in rows(table, column)]
        assert set(found) == {value}


@pytest.mark.parametrize("name", FINDINGS)
def test_the_stated_findings(cases, name):
    assert classes(scan(cases / name)) == FINDINGS[name]


@pytest.mark.parametrize("name", SCAN_OR_REFUSAL)
def test_the_scan_is_found_or_the_cause_is_named(cases, name):
    result = scan(cases / name)
    assert classes(result) == ["scan"] if result.exit_code == 1 else result.exit_code in (2, 3)
    assert result.exit_code == 1 or re.search(SCAN_OR_REFUSAL[name], result.output)


def test_what_cannot_be_read_does_not_pass(cases):
    assert scan(cases / "sll_as_ether.pcap").exit_code == scan(cases / "cut_row.log").exit_code == 3
    assert scan(cases / "wireshark.csv", "--column-map", cases / "wireshark.toml").exit_code in (2, 3)


@pytest.mark.parametrize("name", ["manifest_typo.csv", "manifest_header.csv"])
def test_a_manifest_that_would_mislabel_is_refused(cases, name):
    assert nids("evaluate", cases / name).exit_code == 2


def test_softflowds_biflows_show_its_attacks(cases):
    findings = json.loads(scan(cases / "softflowd_biflow_attacks.ipfix").stdout)["findings"]
    flows = {finding["class"]: finding["flows"] for finding in findings}
    assert "bruteforce" in flows and flows["ddos"] == 2000


def test_a_doubled_capture_has_half_its_packets_in_flows(cases):
    reading = read(cases, "ordinary_doubled.pcap")
    assert len(reading.table) == 207 and totals(reading.table)[0] == reading.inputs[0].duplicates


def test_the_totals_of_the_traffic_cases(shared):
    folder, wrong = shared / "cases/traffic", {}
    for row in expected_rows(folder):
        kind, *expected = row["expect"].split(":")
        if kind == "flows":
            try:
                table = read(folder, row["file"]).table
                found = [len(table), *totals(table)]
            except (InputError, AssertionError) as error:
                found = str(error)[:200]
            if found != list(map(int, expected)):
                wrong[row["file"]] = found, expected
    assert not wrong


def test_a_long_download_keeps_its_client(shared):
    assert len(set(rows(read(shared / "cases/traffic", "long-download.pcap.gz").table, *ENDS))) == 1
