import struct
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.flows.netflow import sflow as reader
from nidscli.flows.netflow.entry import detect
from nidscli.flows.netflow.sequences import LOST_MESSAGES
from nidscli.flows.table import ACK, FIRST_SEEN, SYN
from tests.flows.captures.builders import ethernet, ipv4, tcp
from tests.flows.netflow.builders import (
    NOW,
    datagrams,
    read,
    read_messages,
    rows,
    sampled_header,
    sampled_ip,
    sflow,
    sflow_sample,
    totals,
    v5,
    v5_record,
)
from tests.flows.netflow.test_reader import save

PACKET = tcp(payload=bytes(960))
SAMPLE = sflow_sample(sampled_header(ethernet(PACKET)))
KINDS = {
    "packet": SAMPLE,
    "counters": sflow_sample(kind=2),
    "arp": sflow_sample(sampled_header(ethernet(bytes(28), 0x0806))),
    "cut": sflow_sample(sampled_header(ethernet(PACKET), kept=20)),
    "token ring": sflow_sample(sampled_header(bytes(60), protocol=3)),
    "vendor's": sflow_sample(kind=4300 << 12 | 1003),
}


@pytest.mark.parametrize("kind", [1, 3, 5])
@pytest.mark.parametrize("agent", ["192.0.2.1", "2001:db8::9"])
@pytest.mark.parametrize(
    "records",
    [
        [sampled_header(ethernet(PACKET))],
        [sampled_header(PACKET, protocol=11)],
        [sampled_ip("10.0.0.1", "10.0.0.2", (40000, 80), 1000)],
        [sampled_ip("10.0.0.1", "10.0.0.2", (40000, 80), 1018), sampled_header(ethernet(PACKET))],
    ],
)
def test_each_form_of_sample_is_one_packet(kind, agent, records):
    table, account = read_messages(sflow(sflow_sample(*records, kind=kind), agent=agent))
    names = "src_ip", "dst_port", "src2dst_packets", "src2dst_bytes", "src2dst_tcp_flags", FIRST_SEEN, "sampling_rate"
    assert rows(table, *names) == [("10.0.0.1", 80, 1, 1000, SYN, NOW, 1 if kind == 5 else 100)] and account.complete


def test_ipv6_icmp_and_vlans():
    switch = struct.pack("!6I", 1001, 16, 7, 0, 8, 0)
    ping = sflow_sample(sampled_header(ipv4(b"\x08\0" + bytes(6), 1), protocol=11), switch)
    table, _ = read_messages(sflow(ping, sflow_sample(sampled_ip("2001:db8::1", "fe80::2", (1, 2), 90))))
    assert rows(table, "dst_ip", "icmp_type", "vlan_id") == [("10.0.0.2", 8, 7), ("fe80::2", -1, 0)]


def test_the_client_is_the_source_whichever_side_was_sampled_first():
    answer = sflow_sample(sampled_header(tcp(80, 40000, SYN | ACK, src="10.0.0.2", dst="10.0.0.1"), protocol=11))
    question = sflow_sample(sampled_header(tcp(flags=ACK), protocol=11))
    sent = datagrams([sflow(answer), sflow(question, question, sequence=2)])
    table, _ = read([replace(sent, time_ms=np.array([NOW, NOW + 9000]))])
    assert rows(table, "src_ip", "src2dst_packets", "dst2src_packets") == [("10.0.0.1", 2, 1)]


def test_a_file_of_datagrams_has_only_uptime_and_is_read_past_damage(tmp_path):
    first, second = sflow(SAMPLE, SAMPLE), sflow(SAMPLE, sequence=2, uptime=6000)
    table, (account,) = read(save(tmp_path, "whole", first, second))
    assert detect(first + second) == "sflow" and account.complete and reader.UPTIME_NOTE in account.notes
    assert rows(table, FIRST_SEEN, "src2dst_packets") == [(5000, 3)]
    for content, packets in (([first, b"no datagram", second], 3), ([second, first[:-9]], 2)):
        table, (account,) = read(save(tmp_path, "damaged", *content))
        assert totals(table)[0] == packets and not account.complete


def test_lost_repeated_snapped_and_old_datagrams():
    sent = [sflow(SAMPLE, SAMPLE, sequence=number) for number in (1, 2, 2, 6)]
    table, account = read_messages(*sent)
    assert totals(table)[0] == 6 and account.duplicates == 2 and account.skipped == {LOST_MESSAGES: 3}
    _, (account,) = read([replace(datagrams([sent[0][:-20]]), lost=np.array([20]))])
    assert account.records == 1 and account.skipped == {reader.CUT_SAMPLES: 1}
    _, account = read_messages(struct.pack("!8I", 4, 1, 9, 1, 1000, 1, 1, 0))
    assert account.skipped == {reader.OLD_VERSION: 1} and not account.complete


def test_a_capture_may_hold_netflow_too():
    table, account = read_messages(sflow(SAMPLE), v5(v5_record(ports=(1, 2))))
    assert sorted(rows(table, "sampling_rate")) == [(1,), (100,)] and account.records == 2


@given(st.lists(st.lists(st.sampled_from(list(KINDS)), max_size=5), min_size=1, max_size=5))
def test_what_went_in_is_what_was_used_or_counted(written):
    table, account = read_messages(*(sflow(*map(KINDS.get, kinds), sequence=at) for at, kinds in enumerate(written)))
    counts = Counter(kind for kinds in written for kind in kinds)
    assert totals(table)[0] == account.records == counts["packet"]
    assert account.units == counts.total() == account.records + account.skipped.total()
    assert account.complete == (counts.keys() <= {"packet", "counters", "arp"})
