import numpy as np
import pytest

from nidscli.flows.addresses import PRIVATE_NETWORKS, in_networks
from nidscli.flows.labelled import is_attack
from nidscli.flows.table import FIRST_SEEN
from nidscli.training.corpus import augmentations
from tests.findings.builders import port_scan, table_of
from tests.training.builders import table_of as measured_table
from tests.training.corpus.builders import beacon, office

SEEDS = range(5)
MIXED = table_of(office() + port_scan(ports=10, at=60))


def addresses(table, rows=slice(None)):
    return {tuple(host) for end in ("src_ip", "dst_ip") for host in table.hosts[table[end][rows]]}


def test_each_view_lacks_only_its_fields():
    table = measured_table(50)
    for view, lacking in augmentations.LACKING.items():
        assert set(augmentations.reduce_fields(table, view).columns) == set(table.columns) - set(lacking)
    assert "src2dst_tcp_flags" in (netflow := augmentations.reduce_fields(table, "netflow"))
    assert "src2dst_max_ps" not in netflow


@pytest.mark.parametrize("seed", SEEDS)
def test_a_shortened_capture_keeps_some_attack_and_only_its_own_hosts(seed):
    short = augmentations.shorten(MIXED, 12, np.random.default_rng(seed))
    assert len(short) == 12 and len(short.hosts) == len(addresses(short))
    assert addresses(short, is_attack(short)) == addresses(MIXED, is_attack(MIXED))


@pytest.mark.parametrize("seed", SEEDS)
def test_an_isolated_part_is_one_pair_or_one_service(seed):
    part = augmentations.isolate(MIXED, np.random.default_rng(seed))
    assert 0 < len(part) < len(MIXED) and (len(addresses(part)) == 2 or len(set(part["dst_port"])) == 1)


def test_only_the_chosen_rows_move_to_another_port():
    table = table_of(office() + beacon())
    moved = augmentations.move_port(table, is_attack(table), 9999)
    assert np.array_equal(moved["dst_port"], np.where(is_attack(table), 9999, 443))


def test_only_the_chosen_private_hosts_become_public():
    scanner = MIXED["src_ip"][is_attack(MIXED)]
    public = augmentations.make_public(MIXED, scanner, np.random.default_rng(0))
    assert np.flatnonzero((public.hosts != MIXED.hosts).any(1)).tolist() == [scanner[0]]
    assert not in_networks(public.hosts, PRIVATE_NETWORKS)[scanner[0]]


@pytest.mark.parametrize("share_host", [False, True])
def test_a_merged_attack_happens_during_the_background_and_may_share_a_host(share_host):
    attack, background = (
        table_of(beacon(1, count=3)),
        table_of([one | {FIRST_SEEN: n * 5000} for n, one in enumerate(office(2))]),
    )
    merged = augmentations.merge(attack, background, np.random.default_rng(0), share_host)
    hostile, times = is_attack(merged), merged[FIRST_SEEN]
    assert (hostile.sum(), (~hostile).sum()) == (3, 120) and (np.diff(times) >= 0).all()
    assert abs(times[hostile][:, None] - times[~hostile]).min() <= 2000
    assert len(addresses(merged, hostile) & addresses(merged, ~hostile)) == share_host
    assert len(addresses(merged, ~hostile)) == len(background.hosts)


def test_a_one_way_sensor_sees_no_answers_or_nothing_else():
    requests, answers = (augmentations.one_way(MIXED, np.full(len(MIXED), side)) for side in (False, True))
    assert not requests["dst2src_bytes"].any() and not answers["dst2src_bytes"].any()
    assert np.array_equal(requests["src2dst_bytes"], MIXED["src2dst_bytes"])
    assert len(answers) == 120 and set(answers["src_port"]) == {443} and set(answers["src2dst_bytes"]) == {4000}


def test_sampling_leaves_a_packet_or_a_few_of_each_flow():
    sampled = augmentations.sample_packets(MIXED, 1000, np.random.default_rng(0))
    assert len(sampled) == len(MIXED) and set(sampled["sampling_rate"]) == {1000}
    assert set(sampled["src2dst_packets"]) <= {1, 2} and not sampled["dst2src_packets"].any()
    assert set(sampled["src2dst_bytes"][is_attack(sampled)]) == {44}


def test_totals_survive_their_estimated_split():
    totals = augmentations.totals_only(MIXED)
    for count in ("packets", "bytes"):
        before, after = (table[f"src2dst_{count}"] + table[f"dst2src_{count}"] for table in (MIXED, totals))
        assert np.array_equal(before, after)
    assert np.array_equal(totals["dst2src_packets"] == 0, is_attack(MIXED))
