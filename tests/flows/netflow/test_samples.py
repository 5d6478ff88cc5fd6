"""Real exporters' messages, against what tshark, nfdump and their publishers count in them."""

import csv
import re
from collections import defaultdict

import pytest

from nidscli.flows.netflow.collector import NO_TEMPLATE
from nidscli.flows.read import read_inputs
from tests.flows.netflow.builders import needs_nfdump, rows, totals

# The publisher's decoder stops after the first of the messages in these.
MORE_THAN_PUBLISHED = {"logstash__netflow5.dat": 30, "logstash__ipfix.dat": 13}
# Each holds data that no template in the samples describes.
INCOMPLETE = ("netscaler_data", "iptnetflow", "nprobe_dpi")


def manifest(shared, *formats):
    with (shared / "formats/manifest.csv").open() as file:
        return [
            row | {"file": shared / "formats" / row["file"]} for row in csv.DictReader(file) if row["format"] in formats
        ]


def test_export_captures_agree_with_tshark(shared):
    samples = manifest(shared, "export-netflow5", "export-netflow9", "export-ipfix")
    assert samples
    for sample in samples:
        expected = re.search(r"packet fields sum (\d+), octet fields sum (\d+)", sample["expected"]).groups()
        assert totals(read_inputs([sample["file"]]).table) == tuple(map(int, expected)), sample["file"]


def test_templates_in_another_capture(shared):
    data, templates = (
        shared / f"formats/export-ipfix/akvorado__ipfixprobe-{part}.pcap" for part in ("data", "templates")
    )
    assert read_inputs([data]).inputs[0].skipped[NO_TEMPLATE] == 1
    reading = read_inputs([data, templates])
    assert [(account.records, account.complete) for account in reading.inputs] == [(4, True), (0, True)]
    assert rows(reading.table, "src_ip", "dst_port", "src2dst_bytes", "dst2src_bytes")[0] == ("10.10.1.4", 53, 62, 128)


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("export-ipfix/pmacct__104-IPFIXv10-IPv6-CISCO-sampling_option.pcap", 256),
        ("export-ipfix/akvorado__mpls.pcap", 10),
        ("export-netflow9/akvorado__data+templates.pcap", 100),
        ("netflow-datagrams/logstash__netflow5_test_juniper_mx80.dat", 1000),
        pytest.param("nfcapd/nfdump__nfcapd-small-lzo", 3000, marks=needs_nfdump),
        pytest.param("nfcapd/nfdump__nfcapd.sample", 1, marks=needs_nfdump),
    ],
)
def test_sampling_rates(shared, name, rate):
    assert set(read_inputs([shared / "formats" / name]).table["sampling_rate"]) == {rate}


def test_vendors_messages_give_the_published_number_of_records(shared):
    published, alone = defaultdict(int), {}
    for sample in manifest(shared, "ipfix-messages", "netflow-datagrams"):
        names = sample["what is special"].split("read in order: ")[1].split()
        paths = tuple(sample["file"].with_name(f"logstash__{name}") for name in names)
        published[paths] = MORE_THAN_PUBLISHED.get(paths[0].name) or int(re.search(r"\d+", sample["expected"])[0])
    assert published
    for paths, expected in published.items():
        accounts = read_inputs(paths).inputs
        assert sum(account.records + account.skipped["options records"] for account in accounts) == expected, paths
        for account in accounts:
            assert account.complete != any(name in account.path for name in INCOMPLETE), account
            alone[account.path] = account.records
    # Read together, the vendors' clashing template ids must not be mixed up.
    together = read_inputs([shared / "formats/ipfix-messages", shared / "formats/netflow-datagrams"])
    assert {account.path: account.records for account in together.inputs} == alone


def test_an_ipfix_file(shared):
    (account,) = read_inputs([shared / "formats/ipfix-file"]).inputs
    assert (account.format, account.records, account.complete) == ("ipfix", 3979, True)


@needs_nfdump
def test_nfcapd_files_agree_with_nfdump(shared):
    samples = manifest(shared, "nfcapd")
    assert samples
    for sample in samples:
        reading = read_inputs([sample["file"]])
        if "never status 0" in sample["expected"]:
            assert not reading.inputs[0].complete and not reading.inputs[0].failed
            continue
        expected = re.search(r"(\d+) flows, (\d+) packets, (\d+) bytes", sample["expected"]).groups()
        assert (reading.inputs[0].records, *totals(reading.table)) == tuple(map(int, expected)), sample["file"]
        assert reading.inputs[0].complete and (reading.table.count_factor == 1).all()


@pytest.mark.parametrize(
    ("name", "samples", "ip_bytes", "rate"),
    [
        ("akvorado__data-1140.pcap", 5, 3 * 1500 + 421 + 40, 1024),
        ("akvorado__data-sflow-expanded-sample.pcap", 1, 104, 1000),
        ("akvorado__data-sflow-ipv4-data.pcap", 1, 1344, 256),
    ],
)
def test_sflow_agrees_with_tshark(shared, name, samples, ip_bytes, rate):
    reading = read_inputs([shared / "formats/export-sflow" / name])
    assert totals(reading.table) == (samples, ip_bytes) and set(reading.table["sampling_rate"]) == {rate}
    assert reading.inputs[0].complete
