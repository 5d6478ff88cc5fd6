"""Each known format gives the same flows, in the flow table's units."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from nidscli.errors import InputError
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, MISSING, PSH, RST, SYN
from nidscli.flows.tables import words
from tests.flows.tables.builders import (
    CANNOT_TELL,
    CLOSED,
    LOGS,
    Flow,
    addresses,
    argus_row,
    as_rows,
    aws_rows,
    cic_row,
    delimited,
    eve_row,
    json_lines,
    nf_row,
    nfdump_newer_rows,
    nfstream_row,
    published_without_header,
    read_content,
    some_flows,
    ton_row,
    unsw_row,
    zeek_row,
    zeek_tsv,
)

FLOW = Flow()


def only_row(folder, content):
    (row,) = as_rows(read_content(folder, content)[0])
    return row


@pytest.mark.parametrize("name", LOGS)
def test_every_format_gives_the_same_flows(tmp_path, name):
    flows = some_flows(40)
    table, account = read_content(tmp_path, LOGS[name](flows))

    assert (account.format, account.complete, account.skipped) == (name.split()[0], True, {})
    lacking = CANNOT_TELL[name]
    rows = {row["src_port"]: row for row in as_rows(table)}
    assert len(rows) == len(table) == len(flows)
    for flow in flows:
        row = rows[flow.sport]
        assert (row["src_ip"], row["dst_ip"], row["dst_port"], row["protocol"]) == (flow.src, flow.dst, flow.dport, 6)
        packets, size = ((None, None),) * 2 if "counts" in lacking else (flow.packets, flow.bytes)
        assert (row["src2dst_packets"], row["dst2src_packets"]) == packets
        assert (row["src2dst_bytes"], row["dst2src_bytes"]) == size
        assert row[FIRST_SEEN] == (flow.start // 1000 * 1000 if "milliseconds" in lacking else flow.start)
        duration = flow.duration * ("end" not in lacking)
        assert row["bidirectional_duration_ms"] == pytest.approx(duration, abs=999 * ("duration" in lacking))
        assert row["src2dst_tcp_flags"] == row["dst2src_tcp_flags"] == (None if "flags" in lacking else CLOSED)
        assert row["src2dst_min_ps"] is row["icmp_type"] is None


@pytest.mark.parametrize("name", ["zeek tsv", "suricata-eve", "argus", "nfdump json", "nfstream"])
def test_ipv4_and_ipv6_in_one_file(tmp_path, name):
    flows = [FLOW, Flow(src="2001:db8::1", dst="2001:DB8:0::2", start=FLOW.start + 1)]
    table, _ = read_content(tmp_path, LOGS[name](flows))
    assert addresses(table, "dst_ip") == ["192.0.2.7", "2001:db8::2"]


@pytest.mark.parametrize(
    ("history", "sent", "received"),
    [
        ("S", SYN, 0),
        ("Sr", SYN, RST | ACK),
        ("ShR", SYN | RST, SYN | ACK),
        ("F", FIN, 0),
        ("^dAf", ACK, PSH | ACK | FIN),
        ("ShADTadtR", SYN | ACK | PSH | RST, SYN | ACK | PSH),
        ("-", None, None),
    ],
)
def test_flags_from_zeeks_history(tmp_path, history, sent, received):
    row = only_row(tmp_path, zeek_tsv([zeek_row(FLOW, history=history)]))
    assert (row["src2dst_tcp_flags"], row["dst2src_tcp_flags"]) == (sent, received)


@pytest.mark.parametrize(
    ("text", "flags"), [("...AP.S.", 26), ("SYN,ACK", 18), ("0x12", 18), ("18", 18), ("CE....S.", 194), ("......", 0)]
)
def test_spellings_of_flags(text, flags):
    assert words.tcp_flags(text, hexadecimal=False) == flags


def test_protocol_names_have_their_iana_numbers():
    numbers = {"igmp": 2, "GRE": 47, "esp": 50, "IPv6-ICMP": 58, "eigrp": 88, "ospf": 89, "pim": 103, "vrrp": 112}
    numbers |= {"l2tp": 115, "sctp": 132, "UDPLite": 136, "rohc": 142, "6.0": 6}
    assert {name: words.protocol(name) for name in numbers} == numbers


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (zeek_tsv([zeek_row(Flow(sport=3, dport=1), proto="icmp")]), (1, 3, 1)),
        (zeek_tsv([zeek_row(Flow("fe80::1", 135, "ff02::1", 136), proto="icmp")]), (58, 135, 0)),
        (delimited([argus_row(FLOW, Proto="icmp", Sport="0x0d03", Dport="0x4e1a", State="URFIL")]), (1, 3, 13)),
        (delimited([argus_row(Flow("fe80::1", "0x0001", "fe80::2", "0x0004"), Proto="ipv6-icmp")]), (58, 1, 4)),
        (json_lines([eve_row(FLOW, proto="ICMP", src_port=None, dest_port=None, icmp_type=8, icmp_code=0)]), (1, 8, 0)),
        (delimited([nf_row(Flow(sport=0, dport=0), PROTOCOL=1, ICMP_TYPE=771)]), (1, 3, 3)),
        (delimited([nfdump_newer_rows([FLOW])[0] | {"proto": 1, "srcPort": 0, "dstPort": "3.10"}]), (1, 3, 10)),
        (delimited([nfdump_newer_rows([FLOW])[0] | {"proto": 1, "srcPort": 0, "dstPort": 2048}]), (1, 8, 0)),
    ],
)
def test_icmp_has_a_type_and_code_and_no_ports(tmp_path, content, expected):
    row = only_row(tmp_path, content)
    assert (row["protocol"], row["icmp_type"], row["icmp_code"]) == expected
    assert not row["src_port"] and not row["dst_port"]


def test_joined_zeek_logs_may_differ_in_their_columns(tmp_path):
    later = dict(reversed(zeek_row(Flow(dport=22, start=FLOW.start + 1), vlan=7).items()))
    table, account = read_content(tmp_path, zeek_tsv([zeek_row(FLOW)]) + zeek_tsv([later]))
    assert (table["dst_port"].tolist(), table["vlan_id"].tolist(), account.complete) == ([443, 22], [MISSING, 7], True)


def test_another_zeek_log_joined_to_conn_log_is_not_taken_for_flows(tmp_path):
    query = dict(list(zeek_row(FLOW).items())[:7]) | {"query": "example.org"}
    table, account = read_content(tmp_path, zeek_tsv([zeek_row(FLOW)]) + zeek_tsv([query], "dns"))
    assert (len(table), account.protocol_rows, account.complete) == (1, 1, True)


@pytest.mark.parametrize("time", [1700000000.123, 1700000000123, "2023-11-14T22:13:20.123000Z"])
def test_zeeks_three_kinds_of_json_time(tmp_path, time):
    assert only_row(tmp_path, json_lines([zeek_row(FLOW, ts=time)]))[FIRST_SEEN] == FLOW.start


def test_zeek_leaves_out_a_duration_of_zero(tmp_path):
    assert only_row(tmp_path, zeek_tsv([zeek_row(FLOW, duration="-")]))["bidirectional_duration_ms"] == 0


def test_iot23_separates_its_labels_with_spaces(tmp_path):
    labels = ("-   Benign   -", "-   Malicious   C&C", "-   Malicious   -", "-   Background   -")
    rows = [
        zeek_row(flow, **{"tunnel_parents   label   detailed-label": label})
        for flow, label in zip(some_flows(4), labels, strict=True)
    ]
    assert read_content(tmp_path, zeek_tsv(rows))[0].labels.tolist() == ["benign", "cc", "attack", "unknown"]


def test_eve_skips_other_events_and_counts_vlan_tags(tmp_path):
    alert = eve_row(FLOW, event_type="alert", alert={"signature": "x"})
    untracked = eve_row(FLOW, vlan=[100, 7], tcp={"tcp_flags_ts": "00", "tcp_flags_tc": "00"})
    table, account = read_content(tmp_path, json_lines([alert] * 300 + [untracked]))
    (row,) = as_rows(table)
    assert (row["vlan_id"], row["src2dst_bytes"], row["src2dst_tcp_flags"]) == (7, 900 - 4 * 6, None)
    assert (account.protocol_rows, account.complete) == (300, True)


def test_eve_without_flow_records_is_not_clean(tmp_path):
    with pytest.raises(InputError, match="EVE's flow events"):
        read_content(tmp_path, json_lines([eve_row(FLOW, event_type="alert")]))


def test_argus_skips_what_is_not_ip_and_reads_ctu_labels(tmp_path):
    labels = ("flow=From-Botnet-V42-TCP-CC", "flow=To-Normal-V42", "flow=Background-UDP")
    rows = [argus_row(flow, Label=label) for flow, label in zip(some_flows(3), labels, strict=True)]
    rows += [argus_row(FLOW, Proto="arp"), argus_row(FLOW, Proto=34958, SrcAddr="0:c:29:1:2:3", Sport="*")]
    table, account = read_content(tmp_path, delimited(rows))
    assert table.labels.tolist() == ["botnet", "benign", "unknown"]
    assert (account.skipped, account.complete) == ({"not IP": 2}, True)


def without(row, *names):
    return {name: cell for name, cell in row.items() if name not in names}


def test_argus_totals_are_split_exactly_where_nothing_answered(tmp_path):
    probe = argus_row(Flow(packets=(3, 0), bytes=(180, 0)), State="S_")
    row = only_row(tmp_path, delimited([without(probe, "SrcPkts", "SrcBytes")]))
    assert [row[f"{way}_{count}"] for way in ("src2dst", "dst2src") for count in ("packets", "bytes")] == [3, 180, 0, 0]


@pytest.mark.parametrize("lacking", [("SrcPkts",), ("SrcPkts", "SrcBytes")])
def test_an_estimated_split_is_scored_but_not_written(tmp_path, lacking):
    table, account = read_content(tmp_path, delimited([without(argus_row(FLOW), *lacking)]))
    (row,) = as_rows(table)
    assert (table["src2dst_packets"][0], table["dst2src_packets"][0]) == (5, 5)
    assert (row["bidirectional_packets"], row["bidirectional_bytes"], row["src2dst_packets"]) == (10, 3300, None)
    assert (row["src2dst_bytes"] is None) == ("SrcBytes" in lacking)
    assert "estimated" in account.notes[0]


def test_aws_rows_without_data(tmp_path):
    rows = aws_rows([FLOW])
    blank = rows[0] | dict.fromkeys(("srcaddr", "dstaddr", "srcport", "dstport", "protocol", "packets", "bytes"), "-")
    table, account = read_content(tmp_path, delimited([*rows, blank | {"log-status": "NODATA"}], " "))
    assert (len(table), account.complete) == (1, True)
    table, account = read_content(tmp_path, delimited([*rows, blank | {"log-status": "SKIPDATA"}], " "))
    assert len(table) == 1 and "SKIPDATA" in account.problems[0]


@pytest.mark.parametrize(("logged", "size", "flags"), [(2, 60, SYN), (3, 500, CLOSED), (0, 52, ACK), (18, 60, 18)])
def test_aws_leaves_out_ack_and_psh(tmp_path, logged, size, flags):
    row = aws_rows([Flow(packets=(2, 0), bytes=(2 * size, 0))])[0] | {"tcp-flags": logged, "pkt-srcaddr": "10.9.9.9"}
    row = only_row(tmp_path, delimited([row], " "))
    assert (row["src_ip"], row["src2dst_tcp_flags"]) == ("10.9.9.9", flags)


def test_nfstream_set_to_count_ip_bytes(tmp_path):
    assert only_row(tmp_path, delimited([nfstream_row(FLOW, src2dst_bytes=6 * 40)]))["src2dst_bytes"] == 240


def test_a_negative_count_of_a_flag_sets_no_flag(tmp_path):
    counts = {f"dst2src_{flag}_packets": 0 for flag in ("fin", "psh")} | {"dst2src_syn_packets": 1}
    row = nfstream_row(FLOW, **counts, dst2src_ack_packets=-1)
    assert only_row(tmp_path, delimited([row]))["dst2src_tcp_flags"] == SYN


def test_nf_before_version_3(tmp_path):
    row = nf_row(Flow(packets=(1, 0), bytes=(44, 0)), FLOW_DURATION_MILLISECONDS=4293498, TCP_FLAGS=2, Label=1)
    row = without(row, "FLOW_START_MILLISECONDS", "FLOW_END_MILLISECONDS", "CLIENT_TCP_FLAGS", "SERVER_TCP_FLAGS")
    table, account = read_content(tmp_path, delimited([row | {"Attack": "DoS attacks-Hulk"}]), keep_own_columns=True)
    assert FIRST_SEEN not in table and table.duration_ms.tolist() == [1469]
    assert account.repaired == {"duration counted backwards": 1}
    assert (table["src2dst_tcp_flags"][0], table["dst2src_tcp_flags"][0]) == (SYN, 0)
    assert table.labels.tolist() == ["dos_attacks_hulk"]
    assert set(table.own) == {"protocol", "l7_proto", "tcp_flags", "flow_duration_milliseconds", "icmp_type"}


def test_unsw_as_published(tmp_path):
    first, second, third = (replace(FLOW, start=FLOW.start + 1000 * second) for second in range(3))
    rows = [
        unsw_row(first, attack_cat=" Fuzzers ", Label=1, sport="0xc0a8", ct_ftp_cmd=" "),
        unsw_row(second, attack_cat="Backdoors", Label=1, sport="-"),
        unsw_row(third, proto="arp"),
    ]
    table, account = read_content(tmp_path, "\ufeff" + delimited(rows, header=False), keep_own_columns=True)
    assert table.labels.tolist() == ["fuzzers", "backdoor", "benign"] and account.complete
    assert table["src_port"][:2].tolist() == [0xC0A8, MISSING]
    assert np.array_equal(table.own["ct_ftp_cmd"], [np.nan, 0, 0], equal_nan=True)
    assert not {"srcip", "sport", "stime", "sttl", "ct_state_ttl", "stcpb", "label", "attack_cat"} & set(table.own)


def test_nsl_kdd_has_five_classes_and_its_41_columns(tmp_path):
    labels = ("normal", "neptune", "satan", "rootkit", "snmpguess")
    rows = [
        published_without_header("nsl-kdd", duration=n, protocol_type="tcp", service="http", flag="SF", label=label)
        for n, label in enumerate(labels)
    ]
    table, _ = read_content(tmp_path, delimited(rows, header=False), keep_own_columns=True)
    assert table.labels.tolist() == ["benign", "dos", "probe", "u2r", "r2l"]
    assert len(table.own) == 41 and "src2dst_bytes" not in table and "src_ip" not in table


def test_cic_as_published(tmp_path):
    rows = [cic_row(FLOW, time="6/7/2017 3:56", label="Web Attack \x96 XSS"), cic_row(FLOW, time="6/7/2017 9:05")]
    content = delimited(rows) + "," * 15 + "\n" + delimited(rows[1:])
    table, account = read_content(tmp_path, content.encode("latin-1"))
    times = table[FIRST_SEEN].astype("datetime64[ms]").astype("datetime64[m]").astype(str).tolist()
    assert times == ["2017-07-06T09:05", "2017-07-06T09:05", "2017-07-06T15:56"]
    assert table.labels.tolist() == ["benign", "benign", "web_attack_xss"] and account.complete
    assert (table["src2dst_max_ps"][0], table["src2dst_max_piat_ms"][0]) == (140, 2.5)


def test_cic_takes_arp_for_two_hosts_and_may_write_a_value_without_a_name(tmp_path):
    added = {"Avg Bwd Segment Size": 0, "unnamed": 64, "Idle Min": 0}
    rows = [
        without(cic_row(flow), " Label") | added | {"Label": "DDoS"} for flow in (FLOW, Flow("8.6.0.1", 0, "8.0.6.4"))
    ]
    table, account = read_content(tmp_path, delimited(rows).replace("unnamed,", ""))
    assert (table.labels.tolist(), account.skipped, account.complete) == (["ddos"], {"not IP": 1}, True)


@pytest.mark.parametrize("duration", [1.5, 1_500_000])
def test_the_cicflowmeter_package_counts_frames_and_seconds_or_microseconds(tmp_path, duration):
    row = {"src_ip": FLOW.src, "dst_ip": FLOW.dst, "src_port": 9, "dst_port": 443, "protocol": 6}
    row |= {"timestamp": "2023-11-14 22:13:20", "flow_duration": duration, "flow_pkts_s": 10 / 1.5, "flow_iat_mean": 0}
    row |= {"tot_fwd_pkts": 6, "tot_bwd_pkts": 4, "totlen_fwd_pkts": FLOW.frames(0), "totlen_bwd_pkts": FLOW.frames(1)}
    row = only_row(tmp_path, delimited([row | {"fwd_pkt_len_min": 54, "fwd_header_len": 120}]))
    assert (row["bidirectional_duration_ms"], row["src2dst_bytes"], row["dst2src_bytes"]) == (1500, *FLOW.bytes)


def test_times_that_a_spreadsheet_destroyed_are_missing(tmp_path):
    table, account = read_content(tmp_path, delimited([cic_row(FLOW, time="18:17.0")]))
    assert FIRST_SEEN not in table and table.duration_ms.tolist() == [1500] and "spreadsheet" in account.notes[0]


@pytest.mark.parametrize(("state", "flags"), [("REJ", (SYN, RST | ACK)), ("OTH", (None, None))])
def test_ton_iot_flags_from_the_state(tmp_path, state, flags):
    row = only_row(tmp_path, delimited([ton_row(FLOW, conn_state=state, src_bytes=0, dst_bytes=0)]))
    assert (row["src2dst_tcp_flags"], row["dst2src_tcp_flags"]) == flags


def test_an_own_columns_type_does_not_depend_on_the_order_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("nidscli.flows.tables.sources.BLOCK_BYTES", 500)
    rows = [
        ton_row(flow, mixed="n" if n > 100 else 5, dirty="oops" if n == 7 else n, gateway="10.0.0.254")
        for n, flow in enumerate(some_flows(200))
    ]
    own, reverse = (read_content(tmp_path, delimited(its), keep_own_columns=True)[0].own for its in (rows, rows[::-1]))
    assert Counter(own["mixed"]) == Counter(reverse["mixed"]) == {"5": 101, "n": 99}
    assert own["dirty"].dtype == np.float32 and np.isnan(own["dirty"]).sum() == 1
    assert "gateway" not in own


@pytest.mark.parametrize(
    ("file", "records", "attacks"),
    [
        ("datasets/cic-ddos2019/Portmap_first3000.csv.gz", 3000 - 12, 508),
        ("datasets/cic-ddos2019/DrDoS_NTP_part.csv.gz", 8438 - 15, 1542),
        ("datasets/cic-ids2017/TrafficLabelling_attacks_only.csv.gz", 2652, 2652),
        ("datasets/cic-ids2017/cleaned_53col_sample.csv.gz", 12000, 10285),
        ("datasets/iot-23/CTU-IoT-Malware-Capture-34-1.conn.log.labeled.gz", 23145, 21222),
        ("datasets/nf-bot-iot-v2/NF-BoT-IoT-v2_sample.csv.gz", 278781, 278781 - 1285),
        ("datasets/nsl-kdd/KDDTest+.txt.gz", 22544, 12833),
        ("datasets/stratosphere-zeek/001-njrat.conn.log.labeled.gz", 992, 244),
        ("datasets/ton-iot/train_test_network.csv.gz", 211043, 161043),
        ("datasets/unsw-nb15/UNSW-NB15_raw_pooled.csv.gz", 60904, 32769),
        ("datasets/unsw-nb15/UNSW_NB15_partition_82332.csv.gz", 82332, 45332),
        ("formats/argus/stratospherelinuxips__2013-10-21_capture-1.binetflow", 2398 - 18, None),
        ("formats/argus/stratospherelinuxips__2015-03-24_capture1-only-dns.binetflow", 2914, None),
        ("formats/argus/openargus__no_year.csv", 299 - 19, None),
        ("formats/cicflowmeter/cicflowmeter__85_values_84_names.csv", 199 - 2, 0),
        ("formats/aws-vpc/beats__accept-reject-traffic.log", 4, None),
        ("formats/aws-vpc/beats__tcp-flag-sequence.log", 3, None),
        ("formats/nfstream-csv/derived__android_stats.csv", 63, None),
        ("formats/suricata-eve/suricataevetomysql__eve.json", 4, None),
        ("formats/zeek/zat__conn.json.log", 50, None),
        ("formats/zeek/zat__conn.log", 360, None),
    ],
)
def test_real_files(shared, file, records, attacks):
    reading = read_inputs([str(shared / file)])
    labels, (account,) = reading.table.labels, reading.inputs
    assert (account.records, account.problems) == (records, [])
    assert (None if labels is None else sum(label not in ("benign", "unknown") for label in labels)) == attacks


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_totals_agree_with_nfdumps_summary(shared, suffix):
    rows = as_rows(read_inputs([str(shared / f"formats/nfdump-text/derived__nfdump171.{suffix}")]).table)
    assert [sum(row[f"bidirectional_{count}"] for row in rows) for count in ("bytes", "packets")] == [329055, 1386]


def test_nfstreams_csv_agrees_with_our_meter(shared):
    def summary(file):
        rows = as_rows(read_inputs([str(shared / "formats" / file)], ReadOptions(meter="compiled")).table)
        names = ("src_ip", "src_port", "dst_ip", FIRST_SEEN, "src2dst_packets", "src2dst_bytes", "dst2src_tcp_flags")
        return sorted(json.dumps([row[name] for name in names]) for row in rows)

    assert summary("nfstream-csv/derived__android_stats.csv") == summary("pcap/nfstream__android.pcap")
