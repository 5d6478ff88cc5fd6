import csv

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from tests.flows.captures.builders import totals


def read_listed(listing, wanted):
    with listing.open() as file:
        for row in filter(wanted, csv.DictReader(file)):
            yield row, read_inputs([str(listing.parent / row["file"])], ReadOptions(meter="compiled"))


def test_awkward_captures(shared):
    for row, reading in read_listed(shared / "formats/awkward/expected.csv", bool):
        expected = tuple(int(row[name]) for name in ("flows", "packets", "bytes", "status"))
        assert (*totals(reading.table), 0 if reading.inputs[0].complete else 3) == expected, row["file"]


def test_every_ip_packet_of_a_real_capture_is_in_a_flow(shared):
    def is_ordinary(row):
        return row["ip_packets"] and not row["format"].startswith("export")

    for row, reading in read_listed(shared / "formats/manifest.csv", is_ordinary):
        assert (totals(reading.table)[1], reading.inputs[0].problems) == (int(row["ip_packets"]), []), row["file"]


def test_the_totals_of_other_tools_bug_reports(shared):
    def has_totals(row):
        return ".pcap" in row["file"] and row["expect"].startswith("flows")

    for row, reading in read_listed(shared / "cases/traffic/expected.csv", has_totals):
        assert ("flows:{}:{}:{}".format(*totals(reading.table)), reading.inputs[0].problems) == (row["expect"], [])
