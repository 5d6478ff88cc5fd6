"""Logs as shippers, exports and `cat` leave them, and the balance of what went in."""

import csv
import io
import json
import random
from contextlib import suppress

import pytest

from nidscli.errors import InputError
from nidscli.flows.read import read_inputs
from nidscli.flows.tables import documents, sources, tokens
from tests.flows.tables.builders import (
    LOGS,
    Flow,
    argus_row,
    as_rows,
    aws_rows,
    delimited,
    eve_netflow_rows,
    eve_row,
    json_lines,
    nfstream_row,
    probes,
    read_content,
    some_flows,
    zeek_row,
    zeek_tsv,
)
from tests.flows.tables.firewall_builders import syslog

FLOWS = some_flows(30)
ZEEK, EVE = [zeek_row(flow) for flow in FLOWS], [eve_row(flow) for flow in FLOWS]
BARE_AWS = LOGS["aws-vpc bare"](FLOWS)
QUERY = dict(list(ZEEK[0].items())[:7]) | {"trans_id": 7, "query": "example.org"}


def counts(table):
    names = ("src_ip", "src_port", "dst_ip", "dst_port", "src2dst_packets", "dst2src_bytes")
    return sorted(tuple(row[name] for name in names) for row in as_rows(table))


EXPECTED = sorted((flow.src, flow.sport, flow.dst, flow.dport, flow.packets[0], flow.bytes[1]) for flow in FLOWS)


def as_strings(value):
    return {name: as_strings(member) for name, member in value.items()} if isinstance(value, dict) else str(value)


def search_reply(rows):
    hits = [{"_index": "ids", "_id": str(number), "_source": row} for number, row in enumerate(rows)]
    return {"took": 3, "_shards": {"total": 1}, "hits": {"total": {"value": len(rows)}, "hits": hits}}


def nested_ends(row):
    ends = {name[3:]: value for name, value in row.items() if name.startswith("id.")}
    return {name: value for name, value in row.items() if not name.startswith("id.")} | {"id": ends}


def export(lines):
    text = io.StringIO()
    csv.writer(text).writerows([("_time", "host", "_raw"), *((1, "edge", line) for line in lines.splitlines())])
    return text.getvalue()


WRAPPED = {
    "Elasticsearch's hits": json_lines(search_reply(EVE)["hits"]["hits"]),
    "Elasticsearch's reply": json.dumps(search_reply(EVE), indent=2),
    "pages of a scroll": json_lines([search_reply(ZEEK[:20]), search_reply(ZEEK[20:]), search_reply([])]),
    "bulk requests": json_lines(line for row in ZEEK for line in ({"index": {"_index": "zeek"}}, row)),
    "Wazuh": json_lines({"timestamp": "x", "rule": {"groups": ["ids"]}, "data": as_strings(row)} for row in EVE),
    "Logstash": json_lines({"@timestamp": "x", "host": {"name": "a"}} | nested_ends(row) for row in ZEEK),
    "kcat": json_lines({"topic": "zeek", "offset": 1, "payload": json.dumps({"conn": row})} for row in ZEEK),
    "Docker in Filebeat": json_lines({"message": json.dumps({"log": json.dumps(row) + "\n"})} for row in EVE),
    "edited by hand": "// Tuesday\n" + json_lines(ZEEK).replace("}", ",}"),
    "Fluentd": "".join(f"2023-11-14T22:13:20Z\tzeek.conn\t{json.dumps(row)}\n" for row in ZEEK),
    "Splunk's JSON": json_lines({"result": {"_raw": line}} for line in LOGS["fortigate"](FLOWS).splitlines()),
    "Splunk's CSV": export(LOGS["suricata-eve"](FLOWS)),
    "CloudWatch's CSV": export(BARE_AWS),
    "AWS behind syslog": syslog("flowlogs", FLOWS * 2, BARE_AWS),
    "Argus behind syslog": syslog("ra[7]", FLOWS * 2, LOGS["argus"](FLOWS)),
    "Zeek behind syslog": syslog("zeek", FLOWS * 2, zeek_tsv(ZEEK).replace("\t", "#011")),
    "RFC 5424": "".join(f'<14>1 2023-11-14T22:13:20Z a b 1 - [x y="\\]"] {row}\n' for row in BARE_AWS.splitlines()),
    "Zeek's and Suricata's joined": json_lines(ZEEK[:15] + EVE[15:]),
    "three programs in one syslog": "".join(
        syslog(program, FLOWS, LOGS[name](FLOWS[first : first + 10]))
        for first, program, name in ((0, "suricata", "suricata-eve"), (10, "fw", "fortigate"), (20, "pan", "palo-alto"))
    ),
    "AWS with other fields": LOGS["aws-vpc"](FLOWS[:15])
    + delimited([dict(reversed(row.items())) for row in aws_rows(FLOWS[15:])], " "),
    "AWS with more fields and no header": LOGS["aws-vpc"](FLOWS[:15])
    + delimited([row | {"version": 3, "vpc-id": "vpc-1"} for row in aws_rows(FLOWS[15:])], " ", header=False),
    "a header only later": LOGS["aws-vpc bare"](FLOWS[:15])
    + delimited([dict(list(row.items())[3:]) for row in aws_rows(FLOWS[15:])], " "),
    "Corelight's reduced rows": json_lines(row | {"_path": "conn_red"} for row in ZEEK),
    "whole and one-way events": json_lines(
        [*(row | {"flow_id": 2 * number} for number, row in enumerate(EVE[:20])), *eve_netflow_rows(FLOWS)]
    ),
    "renamed addresses": delimited([nfstream_row(flow) for flow in FLOWS])
    .replace("src_ip", "Client")
    .replace("dst_ip", "To"),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapped_or_joined_log_gives_its_flows(tmp_path, name):
    table, account = read_content(tmp_path, WRAPPED[name])
    assert (counts(table), account.problems, account.unaccounted) == (EXPECTED, [], 0)


@pytest.mark.parametrize(
    "content", [WRAPPED["Elasticsearch's reply"], LOGS["azure vnet"](FLOWS), json.dumps(ZEEK)], ids=len
)
def test_a_document_larger_than_a_block_is_read_piece_by_piece(tmp_path, monkeypatch, content):
    monkeypatch.setattr(documents, "LONGEST_UNSPLIT", 1500)
    monkeypatch.setattr(sources, "MAX_ROW_BYTES", 5000)
    monkeypatch.setattr("nidscli.flows.tables.reader.blocks", lambda *_: small_blocks(content.encode()))
    table, account = read_content(tmp_path, content)
    assert (counts(table), account.problems) == (EXPECTED, [])


def small_blocks(text):
    while text:
        cut = text.find(b",", 700) + 1 or len(text)
        yield text[:cut]
        text = text[cut:]


def test_a_reply_that_is_cut_gives_the_rows_before_the_cut(tmp_path):
    content = json.dumps(search_reply(ZEEK))
    table, account = read_content(tmp_path, content[: content.index('"_id": "20"') + 60])
    assert (len(table), account.skipped) == (20, {"unreadable row": 1})


@pytest.mark.parametrize("cut", ['{"ts":', '{"ts":1', '{"uid":"C', '{"a":[1,', '{"conn":{"ts":1,'])
def test_a_cut_json_row_does_not_take_the_next_with_it(tmp_path, cut):
    table, account = read_content(tmp_path, json_lines(ZEEK[:9]) + cut + "\n" + json_lines(ZEEK[9:]))
    assert (counts(table), account.skipped) == (EXPECTED, {"unreadable row": 1})


STRANGERS = {
    "an unknown object": (json_lines(ZEEK), '{"from":"10.0.0.1","to":"10.0.0.2","host":{"name":"x"}}\n'),
    "an unknown kind": (json_lines(ZEEK), '{"_path":"flows","ts":1,"a":"10.0.0.1","b":"10.0.0.2"}\n'),
    "an unknown hit": (json.dumps(search_reply([*EVE, {"peer": "10.0.0.1"}])), ""),
    "an unknown Zeek log": (zeek_tsv(ZEEK), zeek_tsv([{"ts": 1, "a": "10.0.0.1", "b": "10.0.0.2"}], "flows")),
    "another order of fields": (BARE_AWS, BARE_AWS.splitlines()[0].replace("ACCEPT OK", "OK ACCEPT") + "\n"),
    "another firewall": (LOGS["fortigate"](FLOWS), "Nov 14 22:13:20 edge ipfw: Deny TCP 10.0.0.1:1 10.0.0.2:22\n"),
    "half a message": (LOGS["palo-alto"](FLOWS), LOGS["palo-alto"](FLOWS)[:75] + "\n"),
    "values only in unread columns": (zeek_tsv(ZEEK), "\t".join("-" * 9 + "5" + "-" * 8) + "\n"),
}


@pytest.mark.parametrize("name", STRANGERS)
def test_what_may_be_traffic_and_is_not_read_makes_the_input_incomplete(tmp_path, name):
    table, account = read_content(tmp_path, "".join(STRANGERS[name]))
    assert (len(table), account.skipped, account.complete) == (30, {"unreadable row": 1}, False)


def test_other_programs_messages_are_harmless_however_many_come_first(tmp_path):
    chatter = (
        "Nov 14 22:13:20 edge kernel: usb 1-1: new device\nNov 14 22:13:20 edge dhcpd: 10.0.0.7 via 10.0.0.1\n" * 900
    )
    table, account = read_content(tmp_path, chatter + LOGS["iptables"](probes(5)))
    assert (len(table), account.skipped.total(), account.complete) == (5, 1800, True)
    with pytest.raises(InputError, match="none of its messages is a known record of traffic"):
        read_content(tmp_path, chatter)


def test_aws_fields_in_an_unknown_order_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="not in the default order"):
        read_content(tmp_path, BARE_AWS.replace("ACCEPT OK", "OK ACCEPT"))


def test_addresses_under_names_that_say_nothing_are_not_left_out(tmp_path):
    content = delimited([nfstream_row(flow) for flow in FLOWS]).replace("src_ip", "Quelle").replace("dst_ip", "Ziel")
    with pytest.raises(InputError, match="may be in 'Quelle', 'Ziel'"):
        read_content(tmp_path, content)


ZEEKS_OTHER_ROWS = {
    "stats": {"ts": 1, "peer": "zeek", "mem": 80, "pkts_proc": 9},
    "capture_loss": {"ts": 1, "ts_delta": 60, "peer": "zeek", "gaps": 0, "acks": 9},
    "known_hosts": {"ts": 1, "host": "10.0.0.1"},
    "loaded_scripts": {"name": "/opt/zeek/share/zeek/base/init-bare.zeek"},
    "packet_filter": {"ts": 1, "node": "zeek", "filter": "ip or not ip", "init": True, "success": True},
}


@pytest.mark.parametrize("write", [zeek_tsv, lambda rows, _: json_lines(rows)], ids=["tsv", "json"])
def test_a_zeek_folder_is_complete(tmp_path, write):
    for path, rows in {"conn": ZEEK, "dns": [QUERY], **{path: [row] for path, row in ZEEKS_OTHER_ROWS.items()}}.items():
        (tmp_path / f"{path}.log").write_text(write(rows, path))
    (tmp_path / "stdout.log").write_text("max memory size         (kbytes, -m) unlimited\n")
    (tmp_path / "stderr.log").write_text("listening on eth0\n\n")
    (tmp_path / "conn-summary.log").write_text("\n>== Total === 2023-11-14-22-00-00 - 2023-11-14-23-00-00\n")
    reading = read_inputs([str(tmp_path)])
    assert (counts(reading.table), len(reading.events["dns"])) == (EXPECTED, 1)
    assert [account.problems for account in reading.inputs] == [[]] * 10


def test_the_other_logs_of_zeek_and_suricata_are_harmless(tmp_path):
    ends = {"src_addr": "10.0.0.1", "dst_addr": "10.0.0.2"}
    logs = {
        "conn": zeek_tsv(ZEEK, "conn"),
        "analyzer": zeek_tsv([{"ts": 1, "analyzer_name": "IP", "id.orig_h": "-", "id.resp_h": "-"}], "analyzer"),
        "signatures": json_lines([{"ts": ZEEK[0]["ts"], "uid": ZEEK[0]["uid"], **ends, "note": "a", "sig_id": "b"}]),
        "traceroute": zeek_tsv([{"ts": 1, "src": "10.0.0.1", "dst": "10.0.0.2", "proto": "udp"}], "traceroute"),
        "weird_stats": json_lines([{"ts": 1, "name": "truncated_IP", "num_seen": 3}]),
        "prof": f"0.000000 {'-' * 24}\n0.000000 Command line: zeek -r a.pcap\n",
        "suricata": "[7 - Suricata-Main] 2024-05-10 11:37:47 Notice: suricata: This is Suricata version 7.0.3\n",
        "fast": "05/10/2024-11:37:47.000000  [**] [1:2:3] A rule [**] {TCP} 10.0.0.1:50000 -> 10.0.0.2:22\n",
    }
    for name, content in logs.items():
        (tmp_path / f"{name}.log").write_text(content)
    assert [account.problems for account in read_inputs([str(tmp_path)]).inputs] == [[]] * len(logs)


def test_a_log_that_follows_a_summary_in_one_file_is_read(tmp_path):
    table, _ = read_content(tmp_path, "\n>== Total === 2023-11-14-22-00-00\n" + zeek_tsv(ZEEK, "conn"))
    assert counts(table) == EXPECTED


def test_the_quote_of_an_unreadable_row_has_no_secret(tmp_path):
    _, account = read_content(tmp_path, zeek_tsv(ZEEK, "conn") + "10.0.0.1 10.0.0.2 /?password=hunter2\n")
    assert "/?password=***" in account.problems[0]


@pytest.mark.parametrize("nulls", [{}, dict.fromkeys(ZEEK[0])], ids=["left out", "null"])
def test_joined_json_logs_are_told_apart_by_their_columns(tmp_path, nulls):
    table, account = read_content(tmp_path, json_lines([*ZEEKS_OTHER_ROWS.values(), nulls | QUERY, *ZEEK]))
    assert (counts(table), account.protocol_rows, account.skipped.total(), account.complete) == (EXPECTED, 1, 5, True)


def test_names_that_are_data_do_not_crowd_out_the_columns(tmp_path):
    rows = [
        ZEEK[0],
        *({"ts": 1, "peer": "a", "mem": 1, f"n{number}": 1} for number in range(tokens.MAX_PATHS)),
        *ZEEK[1:],
    ]
    assert counts(read_content(tmp_path, json_lines(rows))[0]) == EXPECTED


WITHOUT_LABEL = delimited([dict(list(argus_row(flow).items())[:12]) for flow in FLOWS])


@pytest.mark.parametrize(
    "content",
    [
        zeek_tsv(ZEEK).rpartition("\n#close")[0][:-2],
        WITHOUT_LABEL[:-3],
        WITHOUT_LABEL.rpartition(",")[0] + ",",
        LOGS["fortigate"](FLOWS).rpartition(" appcat")[0][:-1],
        LOGS["fortigate"](FLOWS).rpartition(" sentpkt")[0] + " sen",
        LOGS["cisco-asa"](FLOWS).rpartition(" TCP FINs")[0][:-1],
    ],
    ids=len,
)
def test_a_last_row_that_may_be_cut_is_not_believed(tmp_path, content):
    _, account = read_content(tmp_path, content)
    assert account.skipped == {"last row": 1} and "no line end" in account.problems[0]


@pytest.mark.parametrize("name", LOGS)
def test_a_whole_last_row_needs_no_line_end(tmp_path, name):
    table, account = read_content(tmp_path, LOGS[name](FLOWS[:5]).rstrip("\n"))
    assert (len(table), account.problems) == (5, [])


@pytest.mark.parametrize("name", LOGS)
def test_what_went_in_is_used_or_counted(tmp_path, name):
    """Lines are damaged at random. Unless the input is then incomplete, no flow has gone."""
    flows, rng = FLOWS[:8], random.Random(name)
    lines = LOGS[name](flows).splitlines(keepends=True)
    for _ in range(4):
        changed, place = lines.copy(), rng.randrange(len(lines) // 2, len(lines))
        cut = rng.randrange(len(lines[place]) // 3, len(lines[place]))
        changed[place] = lines[place][:cut] + rng.choice(("\n", "x" + lines[place][cut:], '"' + lines[place][cut:]))
        with suppress(InputError):
            table, account = read_content(tmp_path, "".join(changed))
            assert account.units == account.records + account.protocol_rows + account.skipped.total()
            assert len(table) >= len(flows) or not account.complete, changed[place]


def test_packets_are_joined_into_flows_or_refused(tmp_path):
    packets = [("10.0.0.5", 50000, "10.0.0.9", 22, 60), ("10.0.0.9", 22, "10.0.0.5", 50000, 52)] * 3
    names = ("Source", "sport", "Destination", "dport", "Length")
    rows = [{"No.": n, "Time": n / 10} | dict(zip(names, packet, strict=True)) for n, packet in enumerate(packets, 1)]
    with pytest.raises(InputError, match="Wireshark's list of packets"):
        read_content(tmp_path, delimited(rows).replace("sport,Destination", "Destination,sport"))
    columns = (
        'time_unit = "s"\n[columns]\nsrc_ip = "Source"\ndst_ip = "Destination"\nstart = "Time"\nbytes = "Length"\n'
    )
    (column_map := tmp_path / "map.toml").write_text(columns)
    assert "no destination ports" in read_content(tmp_path, delimited(rows), column_map=column_map)[1].problems[0]
    column_map.write_text(columns + 'src_port = "sport"\ndst_port = "dport"')
    table, account = read_content(tmp_path, delimited(rows), column_map=column_map)
    assert (counts(table), account.complete) == ([("10.0.0.5", 50000, "10.0.0.9", 22, 3, 156)], True)


def test_tsharks_fields(tmp_path):
    row = {"frame.time_epoch": 1700000000.5, "ip.src": "10.0.0.5", "ip.dst": "10.0.0.9", "ip.proto": 6}
    row |= {"tcp.srcport": 50000, "tcp.dstport": 22, "tcp.flags": "0x0002", "frame.len": 74}
    (flow,) = as_rows(read_content(tmp_path, delimited([row, row], "\t"))[0])
    assert (flow["src2dst_packets"], flow["src2dst_bytes"], flow["src2dst_tcp_flags"]) == (2, 120, 2)


def test_a_running_total_is_replaced_by_a_later_one_in_any_file(tmp_path):
    totals = [zeek_row(Flow(duration=600_000 * n, packets=(600 * n,) * 2, bytes=(60_000 * n,) * 2)) for n in (1, 2, 3)]
    (tmp_path / "conn_long.log").write_text(json_lines(totals[:2]))
    (tmp_path / "conn.log").write_text(json_lines(totals[2:]))
    assert read_inputs([str(tmp_path)]).table["src2dst_packets"].tolist() == [1800]


def test_argus_status_records_are_one_flow(tmp_path):
    reports = [argus_row(Flow(start=Flow.start + 5000 * n, duration=4000), State="PA_PA") for n in range(20)]
    (row,) = as_rows(read_content(tmp_path, delimited(reports))[0])
    assert (row["src2dst_packets"], row["bidirectional_duration_ms"]) == (120, 99_000)
