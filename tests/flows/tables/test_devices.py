"""What firewalls, clouds and collectors mean by their rows."""

import io
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nidscli.errors import InputError
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, PSH, RST, SYN
from tests.flows.tables import cloud_builders as clouds
from tests.flows.tables import firewall_builders as firewalls
from tests.flows.tables.builders import (
    LOGS,
    START_MS,
    Flow,
    as_rows,
    aws_rows,
    delimited,
    ecs_row,
    goflow2_rows,
    json_lines,
    probes,
    read_content,
    some_flows,
)

FLOW = Flow(start=START_MS, duration=2000)
DENYING = (
    "azure nsg",
    "azure vnet",
    "fortigate",
    "palo-alto",
    "cisco-asa",
    "filterlog",
    "iptables",
    "windows-firewall",
)
ENDS = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol")


def values(folder, content, *names):
    table, account = read_content(folder, content)
    assert account.complete, account.problems
    return [tuple(row[name] for name in names) for row in as_rows(table)]


@pytest.mark.parametrize("name", DENYING)
def test_a_denied_flow_is_unanswered(tmp_path, name):
    found = values(
        tmp_path, LOGS[name](probes(3)), "dst_port", "src2dst_packets", "dst2src_packets", "src2dst_tcp_flags"
    )
    assert found == [(port, 1, 0, SYN) for port in (1, 2, 3)]


@pytest.mark.parametrize("name", ["filterlog", "iptables", "windows-firewall"])
def test_an_allowed_flow_is_not_taken_for_unanswered(tmp_path, name):
    found = values(tmp_path, LOGS[name]([FLOW, *probes(1)]), "dst_port", "dst2src_packets", "src2dst_tcp_flags")
    assert sorted(found) == [(1, 0, SYN), (443, None, None)]


@pytest.mark.parametrize("name", ["filterlog", "iptables", "windows-firewall"])
def test_a_blocked_packet_and_its_retransmissions_are_one_flow(tmp_path, name):
    probe = Flow("2001:db8::9", 41000, "2001:db8::20", 22, START_MS, 0, (1, 0), (80, 0))
    content = LOGS[name]([replace(probe, start=START_MS + delay) for delay in (0, 1000, 3000)])
    assert values(tmp_path, content, "src2dst_packets", "src2dst_bytes", "bidirectional_duration_ms") == [
        (3, 240, 3000)
    ]


PF = "Nov 14 22:13:20 edge filterlog[9]: 9,,,02f4,em0,match,block,in,"
KERNEL = "Nov 14 22:13:20 newton kernel: IN=eth0 OUT= SRC=10.0.0.5 DST=10.0.0.9 LEN=84 TOS=0x00 TTL=64 ID=1 "
HOSTS = ("10.0.0.5", "10.0.0.9")


def asa(message):
    return firewalls.asa_line(START_MS, message)[:-1]


@pytest.mark.parametrize(
    ("line", "ports", "protocol", "icmp_type", "flags"),
    [
        (PF + "4,0x0,,64,1,0,none,17,udp,78,10.0.0.5,10.0.0.9,137,138,58", (137, 138), 17, None, 0),
        (PF + "4,0x0,,64,1,0,none,1,icmp,84,10.0.0.5,10.0.0.9,request,7,1", (0, 0), 1, 8, 0),
        (PF + "4,0xc0,,1,1,0,DF,2,igmp,32,10.0.0.5,10.0.0.9,datalength=8", (0, 0), 2, None, 0),
        (PF + "4,0x0,,64,1,0,DF,6,tcp,60,10.0.0.5,10.0.0.9,9,22,0,SEW,1,,9,,mss;nop", (9, 22), 6, None, SYN | 192),
        (KERNEL + "PROTO=UDP SPT=5353 DPT=53 LEN=64", (5353, 53), 17, None, 0),
        (KERNEL + "PROTO=TCP SPT=9 DPT=22 WINDOW=9 RES=0x00 URGP=0", (9, 22), 6, None, 0),
        (KERNEL + "PROTO=TCP SPT=9 DPT=22 WINDOW=9 RES=0x00 ACK PSH FIN URGP=0", (9, 22), 6, None, ACK | PSH | FIN),
        (
            KERNEL + "PROTO=ICMP TYPE=3 CODE=3 [SRC=10.0.0.9 DST=10.0.0.5 LEN=56 "
            "PROTO=TCP SPT=1 DPT=2 WINDOW=9 RES=0x00 SYN URGP=0 ]",
            *((0, 0), 1, 3, 0),
        ),
        (asa("4-106023: Deny icmp src a:10.0.0.5 dst b:10.0.0.9 (type 8, code 0) by access-group x"), (0, 0), 1, 8, 0),
        (asa("4-106023: Deny protocol 47 src a:10.0.0.5 dst b:10.0.0.9 by access-group x"), (0, 0), 47, None, 0),
        (asa("2-106006: Deny inbound UDP from 10.0.0.5/9 to 10.0.0.9/53 on interface a"), (9, 53), 17, None, 0),
        (
            asa("6-106015: Deny TCP (no connection) from 10.0.0.5/9 to 10.0.0.9/22 flags RST  on interface a"),
            (9, 22),
            6,
            None,
            RST,
        ),
        (
            asa("6-106100: access-list in denied tcp a/10.0.0.5(9) -> b/10.0.0.9(22) hit-cnt 1 first hit"),
            (9, 22),
            6,
            None,
            SYN,
        ),
        (asa("3-710003: TCP access denied by ACL from 10.0.0.5/9 to a:10.0.0.9/23"), (9, 23), 6, None, SYN),
        (
            asa(
                "6-302020: Built outbound ICMP connection for faddr 10.0.0.9/0 "
                "gaddr 192.0.2.1/1 laddr 10.0.0.5/1 type 8 code 0"
            ),
            (0, 0),
            1,
            8,
            0,
        ),
        (
            asa(
                "6-302014: Teardown TCP connection 1 for a:10.0.0.9/22 to b:10.0.0.5/900(LOCAL\\x) "
                "duration 0:00:30 bytes 0 SYN Timeout"
            ),
            *((900, 22), 6, None, SYN),
        ),
    ],
    ids=range(16),
)
def test_a_firewalls_other_messages(tmp_path, line, ports, protocol, icmp_type, flags):
    (found,) = values(tmp_path, line + "\n", *ENDS, "icmp_type", "src2dst_tcp_flags")
    assert found[:6] == (HOSTS[0], ports[0], HOSTS[1], ports[1], protocol, icmp_type)
    assert (found[6] or 0) == flags


def test_asa_takes_the_client_from_built_and_the_size_from_teardown(tmp_path):
    flow = replace(FLOW, sport=20, dport=50000, duration=600_000)
    translation = asa("6-305011: Built dynamic TCP translation from a:10.0.0.1/20 to b:192.0.2.1/20\n") + "\n"
    found = values(
        tmp_path, translation + firewalls.asa_lines(flow), *ENDS, "bidirectional_duration_ms", "bidirectional_bytes"
    )
    assert found == [(flow.src, 20, flow.dst, 50000, 6, 600_000, flow.payload(0) + flow.payload(1))]


def test_an_asa_message_about_traffic_that_fits_no_template_is_not_harmless(tmp_path):
    _, account = read_content(tmp_path, firewalls.asa_lines(FLOW) + asa("6-302013: Built sideways") + "\n")
    assert account.skipped == {"unreadable row": 1}


def test_fortigates_reports_on_one_session_count_once(tmp_path):
    early, late = (replace(FLOW, duration=120_000 * n, packets=(10 * n, n), bytes=(900 * n, 90 * n)) for n in (1, 2))
    start = firewalls.fortigate_line(
        replace(FLOW, duration=0), action="start", sentbyte=0, rcvdbyte=0, sentpkt=0, rcvdpkt=0
    )
    others = [firewalls.fortigate_line(FLOW, type="utm"), firewalls.fortigate_line(FLOW, type="event", srcip=None)]
    lines = [start, firewalls.fortigate_line(early, action="accept"), *others, firewalls.fortigate_line(late)]
    assert values(tmp_path, "".join(lines), "src2dst_packets", FIRST_SEEN) == [(20, START_MS)]
    with pytest.raises(InputError, match="utm records, but not those of the traffic"):
        read_content(tmp_path, others[0])


def test_fortigate_without_an_event_time_and_as_csv(tmp_path):
    line = firewalls.fortigate_line(
        replace(FLOW, start=START_MS + 3_600_000), eventtime=None, tz='"+0100"', policyname=None
    )
    cells = line[5:-1].replace("United States", "US").replace('"', '""').split(" ")
    for content in (line, ",".join(f'"{cell}"' for cell in cells) + "\n"):
        assert values(tmp_path, content, FIRST_SEEN, "dst2src_bytes") == [(START_MS, 2400)]


def test_palo_altos_start_and_threat_rows_add_nothing(tmp_path):
    start = firewalls.palo_alto_line(replace(FLOW, duration=0, packets=(3, 1), bytes=(200, 60)), subtype="start")
    end = firewalls.palo_alto_line(FLOW)
    assert values(tmp_path, start + end.replace("TRAFFIC", "THREAT") + end, "src2dst_packets") == [(6,)]


def test_windows_pads_its_log_and_tells_of_lost_events(tmp_path):
    lost = "2023-11-14 22:13:20 INFO-EVENTS-LOST" + " -" * 12 + " 9 - -\n"
    table, account = read_content(
        tmp_path, LOGS["windows-firewall"](probes(3)).replace("\n\n", "\n" + "\0" * 200) + lost
    )
    assert (len(table), account.skipped) == (3, {"INFO-EVENTS-LOST row": 1})


def test_azures_tuples_count_from_the_one_before(tmp_path):
    ends = "10.0.0.1,192.0.2.7,50000,443,T,O,A"
    tuples = [f"1700000000,{ends},B,,,,", f"1700000300,{ends},C,5,500,4,400", f"1700000500,{ends},E,2,80,1,40"]
    content = clouds.azure_nsg_records(tuples[:2], [], [tuples[2], "1700000501,10.0.0.2,10.0.0.1,9,22,T,I,D"])
    found = values(tmp_path, content, "dst_port", "bidirectional_duration_ms", "src2dst_packets", "dst2src_bytes")
    assert found == [(443, 500_000, 7, 440), (22, 0, 1, 0)]


@pytest.mark.parametrize(
    "content",
    [
        json_lines(clouds.gcp_rows([FLOW], "SRC") + clouds.gcp_rows([FLOW], "DEST")),
        delimited([row | {"interface-id": name} for name in ("eni-1", "eni-2") for row in aws_rows([FLOW])], " "),
        clouds.azure_nsg_records(
            *([its.replace(",O,", way) for its in clouds.azure_nsg_tuples([FLOW])] for way in (",O,", ",I,"))
        ),
    ],
    ids=["gcp", "aws", "azure"],
)
def test_traffic_that_both_ends_logged_counts_once(tmp_path, content):
    assert values(tmp_path, content, "src2dst_packets", "dst2src_packets") == [FLOW.packets]


def parquet(rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), content)
    return content.getvalue()


def test_cloud_logs_as_parquet_and_json_objects(tmp_path):
    flows = some_flows(5)
    aws = [{name.replace("-", "_"): value for name, value in row.items()} for row in aws_rows(flows)]
    lake = [
        {f"{end}_endpoint": {"ip": row[f"{end}addr"], "port": row[f"{end}port"]} for end in ("src", "dst")}
        | {"traffic": {"packets": row["packets"], "bytes": row["bytes"]}, "connection_info": {"protocol_num": 6}}
        | {"start_time": row["start"] * 1000, "end_time": row["end"] * 1000}
        for row in aws
    ]
    for content in (parquet(aws), json_lines(aws), parquet(lake), parquet(clouds.gcp_rows(flows))):
        found = values(tmp_path, content, "src_port", "src2dst_bytes", "dst2src_bytes")
        assert sorted(found) == [(flow.sport, *flow.bytes) for flow in flows]


def test_goflow2_keeps_the_sampling_rate(tmp_path):
    rows = [row | {"type": "SFLOW_5", "sampling_rate": 100} for row in goflow2_rows([FLOW])]
    assert values(tmp_path, json_lines(rows), "sampling_rate", "vlan_id", "icmp_type") == [(100, None, None)]


def test_goflow2s_samples_of_arp_are_harmless(tmp_path):
    rows = [row | {"etype": "IPv4"} for row in goflow2_rows([FLOW])]
    arp = rows[0] | {"etype": "ARP", "src_addr": "", "dst_addr": ""}
    assert values(tmp_path, json_lines([*rows, arp]), "src2dst_packets") == [(6,)]


def test_a_denied_ipv6_packet_gets_its_header_and_no_answer(tmp_path):
    line = (
        "May 10 11:37:52 fw filterlog[7]: 4,,,1,igb0,match,block,in,6,0x00,0x00000,255,ICMPv6,58,32,fe80::1,ff02::1,\n"
    )
    assert values(tmp_path, line, "src2dst_bytes", "dst2src_bytes") == [(72, 0)]


@pytest.mark.parametrize("mark", ["-- Boot 12ab --", "-- Reboot --", "[    0.000000] Linux version 6.1"])
def test_what_journalctl_and_dmesg_print_between_packets_is_harmless(tmp_path, mark):
    assert values(tmp_path, f"{mark}\n{LOGS['iptables'](probes(2))}", "dst_port") == [(1,), (2,)]


def test_a_packet_that_an_asa_has_no_route_for_is_unanswered(tmp_path):
    message = "%ASA-6-110002: Failed to locate egress interface for TCP from outside:192.0.2.7/4001 to 10.0.0.9/24"
    assert values(tmp_path, f"May 10 2024 11:37:59 asa : {message}\n", "dst_port", "dst2src_packets") == [(24, 0)]


def test_packetbeats_reports_on_one_flow_count_once_and_its_transactions_not_at_all(tmp_path):
    early = ecs_row(replace(FLOW, duration=100, packets=(2, 1))) | {"flow": {"id": "a", "final": False}}
    query = ecs_row(FLOW, dns={"question": {"name": "example.org"}}, source={"ip": FLOW.src, "port": 9, "bytes": 30})
    rows = [early, query, ecs_row(FLOW) | {"flow": {"id": "a", "final": True}}]
    assert values(tmp_path, json_lines(rows), "src2dst_packets") == [(6,)]


def test_suricatas_alerts_in_ecs_do_not_repeat_their_flow(tmp_path):
    rows = [ecs_row(FLOW, suricata={"eve": {"event_type": kind}}) for kind in ("alert", "flow")]
    assert values(tmp_path, json_lines(rows), "src2dst_packets") == [(6,)]


def test_a_firewalls_event_in_ecs(tmp_path):
    row = {"@timestamp": "2023-11-14T22:13:20Z", "event.type": ["denied", "connection"], "network.transport": "tcp"}
    row |= {"source.ip": "10.0.0.5", "source.port": 9, "destination.ip": "10.0.0.9", "destination.port": 22}
    assert values(tmp_path, json_lines([row]), FIRST_SEEN, "dst2src_packets") == [(START_MS, 0)]


def test_a_packet_that_an_asa_denies_without_naming_its_destination_is_not_read(tmp_path):
    message = "%ASA-3-313001: Denied ICMP type=8, code=0 from 192.0.2.7 on interface outside"
    _, account = read_content(tmp_path, f"{LOGS['cisco-asa'](probes(2))}May 10 2024 11:37:59 asa : {message}\n")
    assert not account.complete


def test_times_without_a_date_go_on_past_midnight(tmp_path):
    header = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,SrcPkts\n"
    row = "{},1.0,tcp,10.0.0.1,{},->,10.0.0.2,22,CON,20,3000,1500,10\n"
    content = header + row.format("23:59:58.000000", 50000) + row.format("00:00:02.000000", 50001)
    assert values(tmp_path, content, "src_port", FIRST_SEEN) == [(50000, 86_398_000), (50001, 86_402_000)]
