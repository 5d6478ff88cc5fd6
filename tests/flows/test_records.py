import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.records import DETAILS, Records
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, ICMP, LAST_SEEN, RST, SYN, TCP, UDP, FlowTable
from tests.flows.event_builders import assemble_flows
from tests.flows.netflow.builders import rows, totals

HOSTS = np.array([[0, IPV4_MAPPED + 0x0A000000 + number] for number in range(3)], np.uint64)


def record(ends=(1, 2), ports=(40000, 80), first=0, last=None, protocol=TCP, flags=ACK, **more):
    values = (*ends, *ports, protocol, first, first if last is None else last, 1, 100, flags)
    names = ("src_ip", "dst_ip", "src_port", "dst_port", "protocol", FIRST_SEEN, LAST_SEEN)
    return dict(zip((*names, "src2dst_packets", "src2dst_bytes", "src2dst_tcp_flags"), values, strict=True)) | more


def answer(ports=(40000, 80), **rest):
    return record((2, 1), ports[::-1], **rest)


def part(*records, one_way=True):
    names = {name for record in records for name in record}
    columns = {name: [record.get(name, -1) for record in records] for name in names}
    details = {name: np.array(columns.pop(name)) for name in names & DETAILS.keys()}
    return Records(FlowTable(columns={}, hosts=HOSTS).with_columns(**columns), one_way, details=details)


def assembled(*parts, formats=None):
    accounts = [InputAccount(path=str(at), format=name) for at, name in enumerate(formats or ["log"] * len(parts))]
    return assemble_flows(list(zip(accounts, parts, strict=True))).in_time_order(), accounts


def join(*records):
    return assembled(part(*records))[0]


def test_the_two_directions_make_one_flow_from_the_side_that_began():
    flows = join(
        answer(first=1, last=9, flags=SYN | ACK, vlan_id=8), record(last=5, flags=SYN, vlan_id=7), record(first=6)
    )
    assert rows(flows, "src_ip", "dst_port", FIRST_SEEN, LAST_SEEN, "vlan_id") == [("10.0.0.1", 80, 0, 9, 7)]
    assert rows(flows, "src2dst_bytes", "dst2src_bytes", "src2dst_tcp_flags", "dst2src_tcp_flags") == [
        (200, 100, 18, 18)
    ]
    assert rows(join(record(first=1), answer(first=0)), "src_ip") == [("10.0.0.2",)]


@pytest.mark.parametrize(
    ("ports", "question", "reply"),
    [
        ((40000, 80), {"flags": SYN | ACK | FIN}, {"flags": SYN | ACK | FIN}),
        ((53, 50000), {"flags": SYN}, {"flags": RST | ACK}),
        ((53, 50000), {"flags": SYN | RST}, {"flags": SYN | ACK}),
        ((53, 50000), {"flags": ACK}, {"flags": RST}),
        ((20, 50000), {"flags": SYN | ACK | FIN}, {"flags": SYN | ACK | FIN}),
        ((53, 50000), {"dst2src_packets": 1}, {}),
        ((40000, 53), {"protocol": UDP}, {"protocol": UDP}),
        ((0, 0), {"protocol": ICMP, "icmp_type": 8}, {"protocol": ICMP, "icmp_type": 0}),
        ((0, 2048), {"protocol": ICMP}, {"protocol": ICMP, "src_port": 0}),
    ],
)
def test_directions_that_start_together_are_told_apart(ports, question, reply):
    pair = record(ports=ports) | _named(question), answer(ports) | _named(reply)
    assert rows(join(*pair), "src_ip") == rows(join(*pair[::-1]), "src_ip") == [("10.0.0.1",)]


def _named(values):
    return {"src2dst_tcp_flags" if name == "flags" else name: value for name, value in values.items()}


def test_the_port_that_many_connect_to_is_the_servers():
    both = {"flags": SYN | ACK | FIN}
    records = [
        side for port in (1030, 1031) for side in (answer((port, 3389), **both), record(ports=(port, 3389), **both))
    ]
    assert rows(join(*records), "src_port", "dst_port") == [(1030, 3389), (1031, 3389)]


@pytest.mark.parametrize("port", [8821, 60000])
def test_a_scanners_one_port_is_not(port):
    """Cloud logs have no flags, and may stamp the answer with an earlier window."""
    probes = [record(ports=(54000, port + at), first=3000, flags=-1, src2dst_bytes=44) for at in range(3)]
    resets = [answer((54000, port + at), first=1000, flags=-1, src2dst_bytes=40) for at in range(3)]
    assert rows(join(*resets, *probes), "src_port", FIRST_SEEN) == [(54000, 1000)] * 3


def test_the_order_of_files_does_not_settle_a_tie():
    one, other = record(ports=(123, 123), protocol=UDP), answer((123, 123), protocol=UDP)
    parts = [(InputAccount(path=path), part(side)) for path, side in (("a", one), ("b", other))]
    assert rows(assemble_flows(parts), "src_ip") == rows(assemble_flows(parts[::-1]), "src_ip")


def test_a_full_tie_goes_to_the_record_exported_first():
    pair = record(ports=(123, 123), protocol=UDP), answer((123, 123), protocol=UDP)
    assert rows(join(*pair), "src_ip") == [("10.0.0.1",)] and rows(join(*pair[::-1]), "src_ip") == [("10.0.0.2",)]


def test_timeouts_are_the_meters():
    assert len(join(record(last=1000), record(first=120_999))) == 1
    assert len(join(record(last=1000), record(first=121_000))) == 2
    assert len(join(record(last=500_000), answer(first=1), answer(first=400_000))) == 1
    minutes = [record(first=minute * 60_000, last=minute * 60_000 + 59_000) for minute in range(45)]
    assert rows(join(*minutes), FIRST_SEEN, "src2dst_packets") == [(0, 30), (1_800_000, 15)]


def test_biflows_from_either_side_add_up():
    flows = join(record(dst2src_packets=2, dst2src_bytes=20), answer(first=5, dst2src_packets=3, dst2src_bytes=30))
    assert rows(flows, "src2dst_packets", "src2dst_bytes", "dst2src_packets", "dst2src_bytes") == [(4, 130, 3, 120)]


def test_silence_is_zero_but_an_unreported_field_stays_missing():
    assert rows(join(record()), "dst2src_packets", "dst2src_bytes", "dst2src_tcp_flags") == [(0, 0, 0)]
    assert rows(join(record(dst2src_packets=1)), "dst2src_bytes", "dst2src_tcp_flags") == [(-1, -1)]
    assert rows(join(record(src2dst_packets=-1, flags=-1)), "dst2src_packets", "dst2src_tcp_flags") == [(-1, -1)]


def test_counts_at_different_sampling_rates_are_not_added():
    assert len(join(record(sampling_rate=1000), record(sampling_rate=1), answer(sampling_rate=-1))) == 2


def test_flows_join_across_parts_and_belong_to_the_part_in_which_they_began():
    whole = part(record(ports=(3, 4)), record(ports=(3, 4)), one_way=False)
    parts = [part(answer(first=5)), whole, part(), part(record(), record(ports=(1, 2)))]
    flows, accounts = assembled(*parts)
    assert len(flows) == 4 and [account.flows for account in accounts] == [0, 2, 0, 2]
    assert not len(assemble_flows([]))


@given(
    st.lists(
        st.builds(
            record,
            ends=st.tuples(st.integers(0, 2), st.integers(0, 2)),
            ports=st.tuples(st.sampled_from([0, 80, 65535]), st.sampled_from([0, 80, 65535])),
            first=st.integers(0, 10**6),
            last=st.integers(0, 10**6),
            protocol=st.sampled_from([TCP, ICMP, 255]),
        ),
        min_size=1,
    )
)
def test_every_count_is_kept_whatever_the_order(records):
    flows, backwards = join(*records), join(*records[::-1])
    assert totals(flows) == (len(records), 100 * len(records)) and (flows.duration_ms >= 0).all()
    assert sorted(rows(flows, FIRST_SEEN, LAST_SEEN)) == sorted(rows(backwards, FIRST_SEEN, LAST_SEEN))
