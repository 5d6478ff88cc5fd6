"""Each vendor's way of stating addresses, counts, times and sampling."""

import struct

import pytest

from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from tests.flows.netflow.builders import (
    COUNTS,
    ENDS,
    NOW,
    NOW_S,
    PLAIN,
    REVERSE,
    TIMES,
    VARIABLE,
    changed,
    data,
    described,
    ipfix,
    read_messages,
    rows,
    template,
    v5,
    v5_record,
    v9,
)

COUNTERS = ("src2dst_packets", "src2dst_bytes", "dst2src_packets", "dst2src_bytes")
V6 = [(27, 16, "2001:db8::1"), (28, 16, "ff02::ffff:ffff:ffff:ffff")]


def ntp(milliseconds):
    return (milliseconds + 2_208_988_800_000 << 32) // 1000 % 2**64


def flows(fields, *names, version=10):
    table, account = read_messages((ipfix if version == 10 else v9)(described(fields, version=version)))
    assert account.complete
    return rows(table, *names)


@pytest.mark.parametrize(
    ("addresses", "source"),
    [
        (V6, "2001:db8::1"),
        (changed(ENDS[:2], {8: 0, 12: 0}) + V6, "2001:db8::1"),
        (changed(V6, {27: 0, 28: 0}) + ENDS[:2], "10.0.0.1"),
        (changed(V6, {27: 0}), "::"),
        (changed(ENDS[:2], {8: "255.255.255.255"}), "255.255.255.255"),
    ],
)
def test_the_address_family_in_use_is_taken(addresses, source):
    assert flows(addresses + PLAIN[2:], "src_ip") == [(source,)]


def test_variable_length_and_enterprise_fields_are_stepped_over():
    fields = [(82, VARIABLE, b"eth0"), ((9, 8), 4, "9.9.9.9"), ((9, 2), VARIABLE, b"x" * 300), (0, 0, b""), *PLAIN]
    other = changed(fields, {82: b"", (9, 2): b"y", 7: 40001})
    table, account = read_messages(ipfix(template(fields), data(fields, other)))
    assert rows(table, "src_ip", "src_port") == [("10.0.0.1", 40000), ("10.0.0.1", 40001)] and account.complete


@pytest.mark.parametrize(
    ("counters", "expected"),
    [
        ([(2, 1, 3), (1, 3, 180)], (3, 180, 0, 0)),
        ([*COUNTS, ((REVERSE, 2), 8, 2), ((REVERSE, 1), 8, 99)], (3, 180, 2, 99)),
        ([(86, 4, 3), (85, 4, 180), ((REVERSE, 86), 4, 2), ((REVERSE, 85), 4, 99)], (3, 180, 2, 99)),
        ([*COUNTS, (86, 4, 30), (85, 4, 1800)], (3, 180, 0, 0)),
        ([(298, 8, 3), (231, 4, 60), (299, 8, 2), (232, 4, 0)], (3, 180, 2, 80)),  # payload, so headers are added
        ([(231, 4, 60), (232, 4, 7)], (-1, 60, -1, 7)),
        ([*COUNTS, (232, 2, 1)], (3, 180, 0, 0)),
        ([*COUNTS, (24, 4, 2), (23, 4, 99)], (3, 180, 0, 0)),  # in IPFIX, what left the device
        ([(24, 4, 3), (23, 4, 180)], (3, 180, 0, 0)),
        ([(2, 4, 3), (352, 8, 222)], (3, 180, 0, 0)),
        ([(2, 4, 3), (352, 8, 222), ((REVERSE, 2), 4, 2), ((REVERSE, 352), 8, 127)], (3, 180, 2, 99)),
        ([(86, 4, 3), (353, 8, 222)], (3, 180, 0, 0)),
        ([(2, 8, 2**64 - 1), (1, 8, 2**63)], (-1, -1, -1, -1)),
        ([], (-1, -1, -1, -1)),
    ],
)
def test_counters(counters, expected):
    assert flows(ENDS + TIMES + counters, *COUNTERS) == [expected]


def test_v9_out_counters_are_answers_unless_they_only_repeat():
    mirrored, answered = ([*PLAIN, (24, 4, packets), (23, 4, 180)] for packets in (3, 2))
    assert flows(mirrored, *COUNTERS, version=9) == [(3, 180, 0, 0)]
    table, _ = read_messages(v9(described(mirrored, version=9), data(changed(answered, {7: 40001}))))
    assert rows(table, *COUNTERS) == [(3, 180, 3, 180), (3, 180, 2, 180)]


ANSWERS = [((REVERSE, 2), 4, 2), ((REVERSE, 1), 4, 99)]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([(239, 1, 2)], ("10.0.0.2", 99, -5000, -3000)),
        ([((REVERSE, 152), 8, NOW - 4000), ((REVERSE, 153), 8, NOW - 1000)], ("10.0.0.1", 180, -5000, -1000)),
        ([((REVERSE, 150), 4, NOW_S - 6), ((REVERSE, 151), 4, NOW_S - 4)], ("10.0.0.2", 99, -6000, -3000)),
        ([((REVERSE, 152), 8, NOW - 6000), (239, 1, 1)], ("10.0.0.1", 180, -6000, -3000)),
        ([((REVERSE, 152), 8, 0), ((REVERSE, 153), 8, 0)], ("10.0.0.1", 180, -5000, -3000)),
    ],
)
def test_a_biflows_direction_and_reverse_times(more, expected):
    ((*found, start, end),) = flows(PLAIN + ANSWERS + more, "src_ip", "src2dst_bytes", FIRST_SEEN, LAST_SEEN)
    assert (*found, start - NOW, end - NOW) == expected


def test_reverse_times_in_uptime():
    times = [(22, 4, 95_000), (21, 4, 96_000), ((REVERSE, 22), 4, 94_000), ((REVERSE, 21), 4, 99_000)]
    fields = [*ENDS, *COUNTS, *ANSWERS, *times, (160, 8, NOW - 100_000)]
    assert flows(fields, "src_ip", FIRST_SEEN, LAST_SEEN) == [("10.0.0.2", NOW - 6000, NOW - 1000)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ([*PLAIN, (226, 4, "10.0.0.9"), (228, 2, 8080)], ("10.0.0.9", 8080)),
        ([*PLAIN, (226, 4, 0), (228, 2, 0)], ("10.0.0.2", 80)),
        ([*PLAIN, (226, 4, "203.0.113.4"), (228, 2, 8080), (323, 8, NOW)], ("10.0.0.2", 80)),  # Cisco ASA
        ([*V6, *PLAIN[2:], (282, 16, "fd00::9")], ("fd00::9", 80)),
        ([*V6, *PLAIN[2:], (226, 4, "10.0.0.9"), (228, 2, 8080)], ("ff02::ffff:ffff:ffff:ffff", 80)),  # NAT64
    ],
)
def test_the_destination_is_the_one_after_nat(fields, expected):
    assert flows(fields, "dst_ip", "dst_port") == [expected]


@pytest.mark.parametrize("element", [130, 138, 10, 61])
def test_a_record_may_say_where_its_packets_were_counted(element):
    seen = [changed([*PLAIN, (element, 4, number)], {152: NOW - 5000 + number}) for number in (0, 1)]
    table, account = read_messages(ipfix(template(seen[0]), data(*seen)))
    assert rows(table, *COUNTERS) == [(3, 180, 0, 0)] and account.duplicates == 1


def test_protocol_0_to_a_multicast_group_is_mld():
    assert flows([*V6, *changed(PLAIN[2:], {4: 0})], "protocol") == [(58,)]
    assert flows(changed(PLAIN, {4: 0}), "protocol") == [(0,)]


def test_running_totals_are_not_counted_twice():
    fields = [*ENDS, *TIMES, (86, 4, 3), (85, 4, 180)]
    later = changed(fields, {153: NOW - 2000, 86: 5, 85: 300})
    restarted = changed(fields, {152: NOW - 1000, 153: NOW})
    table, _ = read_messages(ipfix(template(fields), data(later, restarted, fields)))
    assert rows(table, *COUNTERS) == [(8, 480, 0, 0)]


def test_a_firewalls_events_for_one_connection_are_one_flow():
    created = [*ENDS, (233, 1, 1), (323, 8, NOW - 900_000), (152, 8, NOW - 900_000)]
    deleted = [*changed(created, {233: 2, 323: NOW}), (298, 8, 3), (231, 4, 60), (299, 8, 2), (232, 4, 10)]
    table, _ = read_messages(v9(described(created, 256, 9), described(deleted, 257, 9)))
    assert rows(table, FIRST_SEEN, LAST_SEEN, *COUNTERS) == [(NOW - 900_000, NOW, 3, 180, 2, 90)]


def test_zero_flags_are_a_null_scan_unless_the_exporter_never_gives_any():
    probe = [*PLAIN, (6, 1, 0)]
    download, flagged = changed(probe, {7: 40001, 1: 4000}), changed(probe, {7: 40002, 6: 2})
    for records, flags in (([probe], [0]), ([probe, download], [-1, -1]), ([probe, download, flagged], [0, 0, 2])):
        assert read_messages(ipfix(template(probe), data(*records)))[0]["src2dst_tcp_flags"].tolist() == flags


def test_flags_of_both_directions():
    names = "src2dst_tcp_flags", "dst2src_tcp_flags"
    assert flows([*PLAIN, (6, 2, 0x511B), ((REVERSE, 6), 1, 0x12)], *names) == [(0x1B, 0x12)]
    yaf = [((6871, number), 1, flags) for number, flags in ((14, 2), (15, 0x11), (16398, 0x12), (16399, 4))]
    assert flows(PLAIN + yaf, *names) == [(0x13, 0x16)]
    assert flows(PLAIN, *names) == [(-1, -1)]


@pytest.mark.parametrize(
    ("ports", "more", "expected"),
    [
        ((0, 0x0303), [], (3, 3)),
        ((0, 0x0303), [(32, 2, 0)], (3, 3)),
        ((8, 0), [], (8, 0)),
        ((0, 0), [], (0, 0)),
        ((0, 0), [(32, 2, 0x0B01)], (11, 1)),
        ((0, 17549), [(176, 1, 0), (177, 1, 0)], (0, 0)),
        ((0, 17549), [], (-1, -1)),  # an echo's identifier
    ],
)
def test_icmp_type_and_code(ports, more, expected):
    fields = changed(PLAIN, {4: 1, 7: ports[0], 11: ports[1]}) + more
    assert flows(fields, "src_port", "dst_port", "icmp_type", "icmp_code") == [(0, 0, *expected)]


@pytest.mark.parametrize(
    ("times", "start", "end"),
    [
        ([(150, 4, NOW_S - 5), (151, 4, NOW_S - 3)], -5000, -3000),
        ([(154, 8, ntp(NOW - 5123) & ~0x7FF), (155, 8, ntp(NOW - 3001) & ~0x7FF)], -5123, -3001),
        ([(156, 8, ntp(NOW - 5123)), (157, 8, ntp(NOW + 10**12))], -5123, 10**12),  # past 2036
        ([(158, 4, 5_000_000), (159, 4, 3_000_000)], -5000, -3000),
        ([(22, 4, 95_000), (21, 4, 97_000), (160, 8, NOW - 100_000)], -5000, -3000),
        ([(22, 4, 95_000), (21, 4, 97_000)], -2000, 0),
        ([(152, 8, NOW - 5000), (161, 4, 2000)], -5000, -3000),
        ([(153, 8, NOW - 3000), (162, 4, 2_000_000)], -5000, -3000),
        ([(152, 8, 0), (323, 8, NOW - 3000)], -3000, -3000),
        ([(152, 8, NOW - 5000)], -5000, -5000),
        ([(152, 8, 2**62)], 0, 0),
        ([], 0, 0),
    ],
)
def test_times(times, start, end):
    assert flows(ENDS + COUNTS + times, FIRST_SEEN, LAST_SEEN) == [(NOW + start, NOW + end)]


def test_a_boot_time_sent_later_times_earlier_records():
    record, boot = [*ENDS, (22, 4, 95_000), (21, 4, 97_000)], [(143, 4, 1), (160, 8, NOW - 100_000)]
    table, account = read_messages(ipfix(described(record)), ipfix(described(boot, 300, scopes=1), seconds=NOW_S + 9))
    assert rows(table, FIRST_SEEN, LAST_SEEN) == [(NOW - 5000, NOW - 3000)] and not account.repaired


def test_uptime_wraps():
    table, _ = read_messages(v5(v5_record(first=2**32 - 4000, last=500), uptime=1000))
    assert rows(table, FIRST_SEEN, LAST_SEEN) == [(NOW - 5000, NOW - 500)]


def test_headers_rounded_to_seconds_do_not_put_the_answer_first():
    question = [*changed(ENDS, {7: 53, 11: 53}), (22, 4, 95_000), (21, 4, 95_000)]
    answer = changed(question, {8: "10.0.0.2", 12: "10.0.0.1", 22: 95_020, 21: 95_020})
    table, _ = read_messages(v9(described(question, version=9), uptime=100_000), v9(data(answer), uptime=100_900))
    assert rows(table, "src_ip", FIRST_SEEN, LAST_SEEN) == [("10.0.0.1", NOW - 5000, NOW - 4980)]


def test_impossible_times_are_repaired_and_counted():
    table, account = read_messages(v5(v5_record(first=97_000, last=95_000)))
    assert rows(table, FIRST_SEEN, LAST_SEEN) == [(NOW - 5000, NOW - 3000)]
    assert account.repaired == {"records that end before they start": 1}
    table, account = read_messages(v5(v5_record(first=10**9, last=10**9 + 2000)))
    assert rows(table, FIRST_SEEN, LAST_SEEN) == [(NOW - 2000, NOW)] and account.repaired.total() == 1


@pytest.mark.parametrize(
    ("in_record", "options", "rate"),
    [
        ([(34, 4, 100)], [(149, 4, 1), (34, 4, 7)], 100),
        ([], [(149, 4, 1), (34, 4, 100)], 100),
        ([], [(149, 4, 1), (305, 4, 1), (306, 4, 99)], 100),
        ([], [(149, 4, 1), (311, 8, struct.pack("!d", 0.01))], 100),
        ([(311, 4, struct.pack("!f", 0.01))], [(149, 4, 1), (34, 4, 7)], 100),
        ([(302, 8, 5)], [(302, 4, 5), (305, 4, 1), (309, 4, 2), (310, 4, 200)], 100),
        ([], [(48, 1, 5), (50, 4, 100)], 100),
        ([(48, 1, 6)], [(48, 1, 5), (50, 4, 100)], -1),
        ([(10, 2, 5)], [(10, 4, 5), (34, 4, 100)], 100),
        ([(10, 2, 6)], [(10, 4, 5), (34, 4, 100)], 1),
        ([], [(145, 2, 256), (34, 4, 100)], 100),
        ([], [(145, 2, 257), (34, 4, 100)], 1),
    ],
)
def test_sampling_rates_reach_the_records_that_they_name(in_record, options, rate):
    table, account = read_messages(
        ipfix(described(PLAIN + in_record)), ipfix(described(options, 300, scopes=1), domain=0)
    )
    assert rows(table, "sampling_rate", "src2dst_packets") == [(rate, 3)]
    assert bool(account.notes) == (rate != 1) and account.complete


def test_sampling_in_v5_headers_and_v9_scopes():
    assert rows(read_messages(v5(v5_record(), sampling=0x4000 | 1000))[0], "sampling_rate") == [(1000,)]
    options = [(2, 4, 5), (34, 4, 64)]  # scope 2 is an interface
    fields = [*PLAIN, (10, 2, 5)]
    message = v9(
        described(options, 300, 9, scopes=1), described(fields, version=9), data(changed(fields, {7: 40001, 10: 6}))
    )
    assert rows(read_messages(message)[0], "sampling_rate") == [(64,), (1,)]


def test_a_changed_sampling_rate_applies_from_then_on():
    messages = [
        ipfix(described([(149, 4, 1), (34, 4, rate)], 300, scopes=1), described(PLAIN), seconds=NOW_S + rate)
        for rate in (10, 20)
    ]
    assert sorted(rows(read_messages(*messages)[0], "sampling_rate")) == [(10,), (20,)]
