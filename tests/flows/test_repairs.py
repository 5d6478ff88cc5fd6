"""Each habit of exporters and collectors, as records bring it from any reader."""

from dataclasses import replace

import numpy as np
import pytest

from nidscli.flows.conversations import COUNTERS
from nidscli.flows.table import ACK, BENIGN, FIN, FIRST_SEEN, ICMP, LAST_SEEN, RST, SYN, UDP
from tests.flows.netflow.builders import rows
from tests.flows.test_records import answer, assembled, join, part, record

CLOSED = SYN | ACK | FIN
MINUTE = 60_000


def exported(*records):
    return assembled(replace(part(*records), exported=True))[0]


def biflow(side, flags=(CLOSED, CLOSED), **rest):
    answers = {"dst2src_packets": 9, "dst2src_bytes": 900, "dst2src_tcp_flags": flags[1]}
    return side(first=5, flags=flags[0], **answers | rest)


def test_a_firewalls_events_from_nfdump_have_times_and_ip_bytes():
    teardown = record(first=1001, last=0, flags=0, event_ms=9001, dst2src_packets=2, dst2src_bytes=50)
    names = FIRST_SEEN, LAST_SEEN, *COUNTERS, "src2dst_tcp_flags"
    assert rows(exported(teardown), *names) == [(1001, 9001, 1, 140, 2, 130, -1)]
    denied = record(flags=0, received_ms=7001) | dict.fromkeys(COUNTERS, 0)
    assert rows(exported(denied), *names) == [(7001, 7001, -1, -1, -1, -1, -1)]
    assert rows(exported(denied | {"event_ms": 5001}), FIRST_SEEN) == [(5001,)]
    assert rows(exported(teardown | {LAST_SEEN: 2001}), *COUNTERS) == [(1, 100, 2, 50)]  # a flow record after all


def test_habits_are_judged_for_each_exporter_and_only_for_exporters():
    habits = {"first": 1, "flags": 0, "src2dst_bytes": 900, "dst2src_packets": 1, "dst2src_bytes": 900}
    records = record(exporter=1, **habits), record(ports=(40001, 80), exporter=2, **habits)
    sound = record(ports=(40002, 80), exporter=2, **habits | {"flags": SYN, "dst2src_bytes": 40})
    names = "src2dst_tcp_flags", "dst2src_bytes"
    assert rows(exported(*records, sound), *names) == [(-1, 0), (0, 900), (SYN, 40)]
    assert rows(join(*records), *names) == [(0, 900)] * 2


@pytest.mark.parametrize(
    ("written", "source"),
    [
        (biflow(answer, initiator=2), "10.0.0.1"),
        (biflow(record, initiator=2), "10.0.0.2"),
        (biflow(answer, initiator=1), "10.0.0.2"),
        (biflow(answer, initiator=0), "10.0.0.1"),
        (biflow(answer, (RST | ACK, SYN), ports=(53, 50000)), "10.0.0.1"),
        (biflow(answer, (0, SYN), src2dst_packets=0, src2dst_bytes=0), "10.0.0.1"),
        (biflow(record, ports=(443, 50000)), "10.0.0.2"),  # the lower address first
        (biflow(record, (CLOSED, -1), ports=(443, 50000)), "10.0.0.2"),  # nfdump keeps the flags of one side
        (biflow(answer), "10.0.0.2"),  # nothing shows that this exporter's order is arbitrary
    ],
)
def test_a_biflows_source_is_its_initiator(written, source):
    flows = exported(written)
    is_turned = source != f"10.0.0.{written['src_ip']}"
    sizes = (written["src2dst_bytes"], 900)[:: -1 if is_turned else 1]
    assert rows(flows, "src_ip", "src2dst_bytes", "dst2src_bytes") == [(source, *sizes)]


@pytest.mark.parametrize(("more", "kind"), [({"icmp_type": 0}, 8), ({"icmp_type": 14, "reverse_icmp": 13 << 8}, 13)])
def test_a_turned_ping_has_the_type_of_its_request(more, kind):
    assert rows(exported(biflow(record, protocol=ICMP, **more)), "src_ip", "icmp_type") == [("10.0.0.2", kind)]


def test_answers_to_a_translated_address_meet_their_question():
    question, reply = record(first=1, nat_dst_ip=2, nat_dst_port=80), record((2, 0), (80, 1234), first=2)
    flows = exported(question, reply | {"nat_dst_ip": 1, "nat_dst_port": 40000})
    assert rows(flows, "src_ip", "src_port", "dst2src_packets") == [("10.0.0.1", 40000, 1)] and len(flows.hosts) == 2


@pytest.mark.parametrize("protocol", [6, UDP, ICMP])
def test_a_long_connection_keeps_its_client(protocol):
    records = [
        side(first=minute * MINUTE + delay, last=minute * MINUTE + 59_000, protocol=protocol, src2dst_bytes=size)
        for minute in range(70)
        for side, delay, size in ((record, 1 + (minute > 0) * 8, 100), (answer, 5, 1000))
    ]
    expected = [("10.0.0.1", count * 100, count * 1000) for count in (30, 30, 10)]
    assert rows(join(*records), "src_ip", "src2dst_bytes", "dst2src_bytes") == expected


def test_so_does_one_that_another_meter_cut_unless_it_is_a_dataset():
    pieces = record(first=1, last=120_000, flags=SYN), answer(first=120_500, last=200_000, dst2src_bytes=7)
    logged = part(*pieces, answer(first=500_000), one_way=False)
    assert rows(assembled(logged)[0], "src_ip", "src2dst_bytes") == [
        ("10.0.0.1", 100),
        ("10.0.0.1", 7),
        ("10.0.0.2", 100),
    ]
    dataset = replace(logged, table=replace(logged.table, labels=np.full(3, BENIGN, object)))
    assert rows(assembled(dataset)[0], "src_ip") == [("10.0.0.1",), ("10.0.0.2",), ("10.0.0.2",)]
