"""With the shipped model, and without leaning on its exact scores."""

from dataclasses import replace

import numpy as np
import pytest

from nidscli.bundled import SAMPLES
from nidscli.findings.pipeline import ScanSettings, scan_inputs
from nidscli.flows.accounting import Reading, ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, FlowTable, concatenate
from nidscli.report.document import build_document
from tests.findings.builders import verdicts_of


@pytest.fixture(scope="module")
def table():
    return read_inputs([str(SAMPLES / "attacks.pcap")], ReadOptions(meter="compiled")).table


def scan_table(table):
    return scan_inputs(lambda *_: Reading.of(table, inputs=[]), ScanSettings(device="cpu"))


def test_the_same_input_gives_the_same_report(table):
    first, second = (build_document(scan_table(table)) for _ in range(2))
    assert first.findings and first == second
    assert all(finding.drivers and finding.top_edges for finding in first.findings)


def test_renaming_the_hosts_and_shifting_the_clock_change_no_score(table):
    hosts = table.hosts.copy()
    ordinary = ~np.isin(hosts[:, 1] & np.uint64(0xFF), (0, 255))  # a broadcast address must stay one
    special = np.isin(hosts[:, 1] & np.uint64(0xFFFFFFFF), (0, 0xFFFFFFFF))
    hosts[~special, 1] ^= np.uint64(0x0A00)  # other subnets
    hosts[ordinary, 1] ^= np.uint64(0x2A)  # and other places in them; none becomes .255 on the LAN
    order = np.random.default_rng(0).permutation(len(hosts))
    number = np.argsort(order)
    changed = replace(table, hosts=hosts[order]).with_columns(
        **{end: number[table[end]] for end in ("src_ip", "dst_ip")},
        **{name: table[name] - 123_456_789_012 for name in (FIRST_SEEN, LAST_SEEN)},
    )
    before, after = scan_table(table), scan_table(changed.in_time_order())
    assert np.array_equal(verdicts_of(before).scores.score, verdicts_of(after).scores.score)
    assert [(one.attack_class, one.flows, one.confidence) for one in before.findings] == [
        (one.attack_class, one.flows, one.confidence) for one in after.findings
    ]


def test_without_times_the_order_of_the_rows_changes_no_score(table):
    untimed = replace(table, columns={name: table[name] for name in table.columns.keys() - {FIRST_SEEN, LAST_SEEN}})
    forward, backward = scan_table(untimed), scan_table(untimed.take(slice(None, None, -1)))
    assert np.array_equal(verdicts_of(forward).scores.score, verdicts_of(backward).scores.score)


def test_no_traffic_is_not_called_clean():
    assert build_document(scan_table(FlowTable(columns={}))).summary.verdict.startswith(
        "Nothing to judge: the input is empty"
    )


def test_traffic_of_a_month_later_moves_no_score(table):
    later = table.take(slice(2000)).with_columns(
        **{name: table[name][:2000] + 30 * 86_400_000 for name in (FIRST_SEEN, LAST_SEEN)}
    )
    alone, together = (verdicts_of(scan_table(some)).scores.score for some in (table, concatenate([table, later])))
    np.testing.assert_allclose(together[: len(table)], alone, atol=1e-5)
