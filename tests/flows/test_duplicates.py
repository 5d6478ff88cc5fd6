"""Traffic that is given twice counts once, and traffic that only looks alike stays."""

from dataclasses import replace
from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.arrow import from_texts
from nidscli.flows.table import BENIGN, FIRST_SEEN, LAST_SEEN, UDP
from tests.flows.netflow.builders import rows, totals
from tests.flows.test_records import answer, assembled, part, record

MINUTE = 60_000


def connections(numbers, delay=0, **more):
    """Both directions of connections that begin ten seconds apart."""
    return [
        side(
            ports=(40000 + number, 80), first=number * 10_000 + delay + lag, last=number * 10_000 + delay + 900, **more
        )
        for number in numbers
        for side, lag in ((record, 1), (answer, 20))
    ]


def whole(*records, **how):
    return replace(part(*records, one_way=False), **how)


def two_way(number=0, first=1, last=900, packets=(5, 4), **more):
    counts = {"src2dst_packets": packets[0], "dst2src_packets": packets[1], "dst2src_bytes": 100 * (packets[1] > 0)}
    return record(ports=(40000 + number, 80), first=first, last=last, **counts, **more)


def labelled(records):
    return replace(records, table=replace(records.table, labels=np.full(len(records.table), BENIGN, object)))


@pytest.mark.parametrize("one_way", [True, False])
def test_overlapping_files_in_any_order(one_way):
    files = [part(*connections(numbers), one_way=one_way) for numbers in (range(6), range(4, 9), range(6))]
    alone = assembled(part(*connections(range(9)), one_way=one_way))[0]
    for order in permutations(files):
        flows, accounts = assembled(*order)
        assert rows(flows, *alone.columns) == rows(alone, *alone.columns)
        assert sum(account.duplicates for account in accounts) == 16
        assert sum(account.flows for account in accounts) == len(alone)


def test_the_amount_is_reported_and_the_input_stays_complete():
    _, (first, second) = assembled(whole(two_way()), whole(two_way()))
    assert not first.notes and "1 record with 9 packets" in second.notes[0] and second.complete
    assert second.repaired.total() == second.duplicates == 1


def test_rows_that_repeat_in_one_file_stay_as_often():
    assert len(assembled(whole(*[two_way()] * 3))[0]) == 3
    assert len(assembled(whole(*[two_way()] * 2), whole(*[two_way()] * 3))[0]) == 3


@pytest.mark.parametrize("time", [-1, 5000])
def test_the_files_of_a_dataset_share_rows_by_chance_but_a_copy_shares_most(time):
    train, test = (
        labelled(whole(*(two_way(number, time, time) for number in numbers))) for numbers in (range(10), range(8, 18))
    )
    assert len(assembled(train, test)[0]) == 20 and len(assembled(train, test, train)[0]) == 20


@pytest.mark.parametrize("delay", [0, 7, 30_000])
def test_two_routers_count_once_even_with_their_clocks_apart(delay):
    flows, (account,) = assembled(
        part(*connections(range(4), exporter=1), *connections(range(2, 7), delay, exporter=2))
    )
    assert rows(flows, "src_ip", "src2dst_packets", "dst2src_packets") == [("10.0.0.1", 1, 1)] * 7
    assert account.duplicates == 4


@pytest.mark.parametrize("detail", ["in_interface", "out_interface", "egress"])
def test_so_do_two_interfaces(detail):
    records = [one for number in (0, 1) for one in connections(range(4), number, **{"egress": 1, detail: number})]
    assert totals(assembled(part(*records))[0]) == (8, 800)


def test_so_do_two_sensors_that_do_not_name_themselves():
    sensors = [part(*connections(numbers, delay)) for delay in (0, 7) for numbers in (range(5), range(5, 10))]
    assert totals(assembled(*sensors)[0]) == (20, 2000)


def test_routers_may_cut_a_flow_at_different_times_or_count_both_ways_at_once():
    def pieces(length, **more):
        starts = range(0, 10, length)
        return [
            record(first=at * MINUTE + 1, last=(at + length) * MINUTE, src2dst_packets=length, **more) for at in starts
        ]

    assert totals(assembled(part(*pieces(1, exporter=1), *pieces(5, exporter=2)))[0])[0] == 10
    one_way = record(first=1, exporter=1, in_interface=1), answer(first=2, exporter=1, in_interface=2)
    assert totals(assembled(part(*one_way, two_way(packets=(1, 1), exporter=2)))[0]) == (2, 200)


@pytest.mark.parametrize(
    "records",
    [
        [record(first=1, exporter=1), answer(first=2, exporter=2)],
        [record(first=1, last=MINUTE, exporter=1), record(first=MINUTE + 9, last=2 * MINUTE, exporter=2)],
        [record(first=1, last=MINUTE, src2dst_packets=90, in_interface=1), record(first=9, in_interface=2)],
        [record(first=1, in_interface=1, out_interface=number) for number in (0, 2)],
        [record(first=1, exporter=number, sampling_rate=100) for number in (1, 2)],
        [record(first=1, exporter=1), record(first=10 * MINUTE, exporter=2)],
    ],
    ids=["asymmetric routes", "failover", "rerouted packets", "a dropped packet", "two samplers", "a port used again"],
)
def test_what_only_one_side_saw_stays(records):
    flows, (account,) = assembled(part(*records))
    assert totals(flows)[1] == 200 and not account.duplicates


def test_the_other_routers_clock_does_not_turn_a_flow_round():
    flows, _ = assembled(part(record(first=300, exporter=1), answer(first=1, exporter=2)))
    assert rows(flows, "src_ip", FIRST_SEEN) == [("10.0.0.1", 1)]


@given(st.lists(st.integers(0, 59), min_size=1, max_size=4, unique=True), st.booleans())
def test_rotated_files_lose_nothing(cuts, one_way):
    beats = [record(first=1 + second * 5000, protocol=UDP) for second in range(60)]
    edges = [0, *sorted(cuts), 60]
    files = [part(*beats[start:end], one_way=one_way) for start, end in pairwise(edges)]
    assert totals(assembled(*files)[0]) == (60, 6000)


def test_a_capture_is_preferred_to_its_log_and_takes_its_names_and_labels():
    pieces = two_way(last=30 * MINUTE, vlan_id=7), two_way(first=30 * MINUTE + 5, last=40 * MINUTE, vlan_id=7)
    log = labelled(whole(two_way(last=40 * MINUTE, packets=(20, 16)), two_way(1)))
    log = replace(log, table=log.table.with_texts(uid=from_texts(["C1", "C2"])))
    flows, _ = assembled(log, whole(*pieces), formats=("zeek", "pcap"))
    assert rows(flows, "src_port", "vlan_id") == [(40000, 7), (40001, -1), (40000, 7)]
    assert flows.text("uid").to_pylist()[:2] == ["C1", "C2"] and flows.labels[0] == BENIGN


@pytest.mark.parametrize("seen", [two_way(first=MINUTE, last=2 * MINUTE), two_way(last=9 * MINUTE, packets=(50, 0))])
def test_but_not_where_it_has_only_a_part_of_the_connection(seen):
    log = whole(two_way(last=9 * MINUTE, packets=(50, 40)))
    flows, (_, capture) = assembled(log, whole(seen), formats=("zeek", "pcap"))
    assert totals(flows)[0] == 90 and "1 flow" in capture.notes[0]


def test_running_totals_give_way_to_the_fullest_row_of_any_file():
    snapshots = [two_way(number, last=n * MINUTE, packets=(n, n), is_total=1) for n in (1, 2) for number in (0, 1)]
    flows, _ = assembled(whole(*snapshots), whole(two_way(first=700, last=3 * MINUTE, packets=(3, 3))))
    assert rows(flows, "src_port", "src2dst_packets", LAST_SEEN) == [(40001, 2, 2 * MINUTE), (40000, 3, 3 * MINUTE)]
