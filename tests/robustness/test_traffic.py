from dataclasses import replace
from ipaddress import ip_network

import numpy as np
import pytest

from nidscli.features.orientation import turn
from nidscli.flows.addresses import in_networks
from nidscli.flows.table import ACK, BENIGN, FIRST_SEEN, LAST_SEEN, FlowTable
from nidscli.robustness.perturbations import read_fields
from nidscli.robustness.traffic import delay, dilute, pad, slow, spread
from tests.robustness.builders import assert_valid, like_netflow, traffic_table

CHANGES = [pad, delay, slow, spread, dilute]
TABLE = traffic_table()


def run(change, strength=10, table=TABLE, **options):
    return change(table, table.labels != BENIGN, strength, np.random.default_rng(1), **options)


def attacks(table):
    return table.take(table.labels != BENIGN)


def as_rows(table):
    return set(zip(*(column.tolist() for column in table.columns.values()), table.labels, strict=True))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("table", [TABLE, like_netflow(TABLE)], ids=["packets", "netflow"])
def test_the_table_stays_valid_and_its_benign_flows_stay_as_they_were(change, table):
    before = as_rows(table)
    changed = run(change, 100, table)
    assert_valid(read_fields(changed))
    assert changed.columns.keys() == table.columns.keys()
    assert (np.diff(changed[FIRST_SEEN]) >= 0).all()
    assert len(np.unique(changed.hosts, axis=0)) == len(changed.hosts)
    assert sorted(attacks(changed).labels) == sorted(attacks(table).labels)
    assert as_rows(table.take(table.labels == BENIGN)) <= as_rows(changed) != before
    assert as_rows(table) == before
    assert as_rows(run(change, 100, table)) == as_rows(changed)


@pytest.mark.parametrize(("change", "strength"), list(zip(CHANGES, [0, 0, 1, 1, 0], strict=True)))
def test_the_least_strength_and_no_rows_change_nothing(change, strength):
    assert as_rows(run(change, strength)) == as_rows(TABLE)
    assert as_rows(change(TABLE, np.zeros(0, int), 10, np.random.default_rng(0))) == as_rows(TABLE)


@pytest.mark.parametrize("change", CHANGES)
def test_a_table_without_times_or_addresses_gains_none(change):
    dropped = (FIRST_SEEN, LAST_SEEN, "src_ip", "dst_ip")
    table = FlowTable(columns={n: c for n, c in TABLE.columns.items() if n not in dropped}, labels=TABLE.labels)
    assert run(change, table=table).columns.keys() == table.columns.keys()


def test_padding_adds_at_most_its_strength_to_a_packet():
    before, after = attacks(TABLE), attacks(run(pad, 64))
    added = (after["src2dst_bytes"] - before["src2dst_bytes"]) / before["src2dst_packets"]
    assert added.min() >= 0 and 50 < added.max() <= 64


def test_the_client_is_the_attacker_in_a_flow_that_began_at_the_server():
    table = TABLE.take(TABLE["dst2src_packets"] > 0)
    flags = np.full(len(table), ACK)
    table = turn(table.with_columns(src2dst_tcp_flags=flags, dst2src_tcp_flags=flags), np.ones(len(table), bool))
    padded = run(pad, 64, table)
    assert padded["src2dst_bytes"].sum() == table["src2dst_bytes"].sum()
    assert padded["dst2src_bytes"].sum() > table["dst2src_bytes"].sum()
    assert set(run(spread, 10, table)["src_ip"]) == set(table["src_ip"])


def test_slowing_stretches_the_attack_and_its_flows():
    before, after = attacks(TABLE), attacks(run(slow))
    assert np.ptp(after[FIRST_SEEN]) == pytest.approx(10 * np.ptp(before[FIRST_SEEN]), abs=10)
    brief = before["src2dst_max_piat_ms"] < 1000
    assert np.array_equal(after.duration_ms[brief], 10 * before.duration_ms[brief])


def test_delays_only_make_flows_later():
    before, after = (attacks(table) for table in (TABLE, run(delay, 5)))
    late = np.sort(after[FIRST_SEEN]) - before[FIRST_SEEN]
    assert late.min() >= 0 and 2000 < late.max() <= 5000


@pytest.mark.parametrize("sources", [4, 1000])
def test_spreading_uses_new_addresses_of_the_same_kind(sources):
    table = traffic_table(1500)
    changed = run(spread, sources, table)
    senders = np.unique(attacks(changed)["src_ip"])
    assert len(senders) == 8 if sources == 4 else len(senders) > 400
    assert in_networks(changed.hosts[senders], [ip_network("10.0.0.0/16")]).all()
    assert not set(senders) & set(changed["src_ip"][changed.labels == BENIGN])


def test_dilution_makes_the_attackers_send_benign_flows_to_old_and_new_hosts():
    alone = attacks(TABLE)
    changed = run(dilute, 10, alone, benign=replace(TABLE.take(TABLE.labels == BENIGN), labels=None))
    cover = changed.take(changed.labels == BENIGN)
    assert len(cover) == 10 * len(alone)
    assert set(cover["src_ip"]) == set(attacks(changed)["src_ip"])
    assert set(cover["dst_ip"]) > set(attacks(changed)["dst_ip"])
