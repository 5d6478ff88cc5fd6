"""The same made-up conversations as each program would log them."""

import io
import json

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.addresses import unpack_address
from nidscli.flows.read import read_inputs
from nidscli.flows.tables.layout import known_layouts
from nidscli.flows.write import write_flows
from tests.flows.tables import cloud_builders as clouds
from tests.flows.tables import firewall_builders as firewalls
from tests.flows.tables.traffic import (  # noqa: F401
    CLOSED,
    START_MS,
    Flow,
    delimited,
    iso,
    json_lines,
    one_way,
    probes,
    some_flows,
    stamp,
)


def zeek_tsv(rows, path="conn"):
    return f"#separator \\x09\n#path\t{path}\n#fields\t" + delimited(rows, "\t") + "#close\t2023-11-14-23-00-00\n"


def zeek_row(flow, **changes):
    return {
        "ts": flow.start / 1000,
        "uid": "CHhAvVGS1DHFjwGM9",
        "id.orig_h": flow.src,
        "id.orig_p": flow.sport,
        "id.resp_h": flow.dst,
        "id.resp_p": flow.dport,
        "proto": "tcp",
        "service": "ssl",
        "duration": flow.duration / 1000,
        "orig_bytes": flow.payload(0),
        "resp_bytes": flow.payload(1),
        "conn_state": "SF",
        "missed_bytes": 0,
        "history": "ShADadFf",
        "orig_pkts": flow.packets[0],
        "orig_ip_bytes": flow.bytes[0],
        "resp_pkts": flow.packets[1],
        "resp_ip_bytes": flow.bytes[1],
    } | changes


def eve_row(flow, **changes):
    start, end = (stamp(time + 3_600_000, "%Y-%m-%dT%H:%M:%S.%f+0100") for time in (flow.start, flow.end))
    counts = {"pkts_toserver": flow.packets[0], "pkts_toclient": flow.packets[1]}
    counts |= {"bytes_toserver": flow.frames(0), "bytes_toclient": flow.frames(1)}
    return {
        "timestamp": end,
        "flow_id": 1785133986132363,
        "event_type": "flow",
        "src_ip": flow.src,
        "src_port": flow.sport,
        "dest_ip": flow.dst,
        "dest_port": flow.dport,
        "proto": "TCP",
        "flow": counts | {"start": start, "end": end, "age": 1, "state": "closed", "reason": "timeout"},
        "tcp": {"tcp_flags": "1b", "tcp_flags_ts": "1b", "tcp_flags_tc": "1b", "state": "closed"},
    } | changes


def eve_netflow_rows(flows):
    for number, (flow, side, src, sport, dst, dport) in enumerate(one_way(flows)):
        row = eve_row(flow, event_type="netflow", src_ip=src, src_port=sport, dest_ip=dst, dest_port=dport)
        whole = row.pop("flow")
        counts = {"pkts": flow.packets[side], "bytes": flow.frames(side), "start": whole["start"], "end": whole["end"]}
        yield row | {"flow_id": number - side, "netflow": counts, "tcp": {"tcp_flags": "1b"}}


def argus_row(flow, **changes):
    return {
        "StartTime": stamp(flow.start, "%Y/%m/%d %H:%M:%S.%f"),
        "Dur": f"{flow.duration / 1000:.6f}",
        "Proto": "tcp",
        "SrcAddr": flow.src,
        "Sport": flow.sport,
        "Dir": "   ->",
        "DstAddr": flow.dst,
        "Dport": flow.dport,
        "State": "FSPA_FSPA",
        "TotPkts": sum(flow.packets),
        "TotBytes": flow.frames(0) + flow.frames(1),
        "SrcBytes": flow.frames(0),
        "SrcPkts": flow.packets[0],
        "Label": "",
    } | changes


def aws_rows(flows):
    return [
        {"version": 2, "account-id": 123456789010, "interface-id": "eni-0123456789abcdef0"}
        | {"srcaddr": src, "dstaddr": dst, "srcport": sport, "dstport": dport, "protocol": 6}
        | {"packets": flow.packets[side], "bytes": flow.bytes[side], "start": flow.start // 1000}
        | {"end": flow.end // 1000, "action": "ACCEPT", "log-status": "OK"}
        for flow, side, src, sport, dst, dport in one_way(flows)
    ]


def nfdump_csv(flows):
    rows = [
        {"ts": stamp(flow.start)[:19], "te": stamp(flow.end)[:19], "td": f"{flow.duration / 1000:.3f}"}
        | {"sa": src, "da": dst, "sp": sport, "dp": dport, "pr": "TCP", "flg": "...AP.SF", "fwd": 0, "stos": 0}
        | {"ipkt": flow.packets[side], "ibyt": flow.bytes[side], "opkt": 0, "obyt": 0}
        for flow, side, src, sport, dst, dport in one_way(flows)
    ]
    return delimited(rows) + "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n2,3300,10,17600,6,330\n"


def nfdump_newer_rows(flows):
    return [
        {"firstSeen": stamp(flow.start)[:23], "duration": f"{flow.duration / 1000:.3f}", "proto": 6}
        | {"srcAddr": src, "srcPort": sport, "dstAddr": dst, "dstPort": dport}
        | {"packets": flow.packets[side], "bytes": flow.bytes[side], "flows": 1}
        for flow, side, src, sport, dst, dport in one_way(flows)
    ]


def nfdump_json(flows):
    rows = [
        {"type": "FLOW", "sampled": 0, "export_sysid": 1}
        | {name: stamp(time)[:23].replace(" ", "T") for name, time in (("first", flow.start), ("last", flow.end))}
        | {"in_packets": flow.packets[side], "in_bytes": flow.bytes[side], "proto": 6, "tcp_flags": "...AP.SF"}
        | {"src_port": sport, "dst_port": dport}
        | {f"src{6 if ':' in src else 4}_addr": src, f"dst{6 if ':' in dst else 4}_addr": dst, "label": "<none>"}
        for flow, side, src, sport, dst, dport in one_way(flows)
    ]
    return "[\n" + ",\n".join(json.dumps(row, indent="\t", separators=(",", " : ")) for row in rows) + "]\n"


def goflow2_rows(flows):
    return [
        {"type": "IPFIX", "time_received_ns": (flow.end + 5000) * 10**6, "sampling_rate": 0}
        | {
            "sampler_address": "192.0.2.1",
            "time_flow_start_ns": flow.start * 10**6,
            "time_flow_end_ns": flow.end * 10**6,
        }
        | {"bytes": flow.bytes[side], "packets": flow.packets[side], "src_addr": src, "dst_addr": dst, "etype": "IPv4"}
        | {"proto": "TCP", "src_port": sport, "dst_port": dport, "in_if": 1 + side, "out_if": 2 - side, "vlan_id": 0}
        | {"tcp_flags": CLOSED, "icmp_type": 0, "icmp_code": 0, "as_path": []}
        for flow, side, src, sport, dst, dport in one_way(flows)
    ]


def rwcut(flows):
    widths = {"sIP": 39, "dIP": 39, "sPort": 5, "dPort": 5, "pro": 3, "packets": 10, "bytes": 10, "flags": 8}
    widths |= {"sTime": 23, "duration": 9, "eTime": 23, "sen": 3}
    rows = [list(widths)]
    for flow, side, src, sport, dst, dport in one_way(flows):
        start, end = (stamp(time, "%Y/%m/%dT%H:%M:%S.%f")[:-3] for time in (flow.start, flow.end))
        counts = flow.packets[side], flow.bytes[side], "FS PA   "
        rows.append([src, dst, sport, dport, 6, *counts, start, f"{flow.duration / 1000:.3f}", end, "S0"])
    return "".join(
        "".join(f"{cell:>{width}}|" for cell, width in zip(row, widths.values(), strict=True)) + "\n" for row in rows
    )


def ecs_row(flow, **changes):
    return {
        "@timestamp": iso(flow.end),
        "event": {"kind": "event", "category": ["network"], "type": ["connection"], "action": "network_flow"}
        | {"start": iso(flow.start), "end": iso(flow.end), "duration": flow.duration * 10**6},
        "source": {"ip": flow.src, "port": flow.sport, "packets": flow.packets[0], "bytes": flow.bytes[0]},
        "destination": {"ip": flow.dst, "port": flow.dport, "packets": flow.packets[1], "bytes": flow.bytes[1]},
        "network": {"transport": "tcp", "packets": sum(flow.packets), "bytes": sum(flow.bytes)},
        "host": {"name": "sensor"},
    } | changes


def nfstream_row(flow, **changes):
    row = {"id": 0, "expiration_id": 0, "src_ip": flow.src, "src_port": flow.sport, "dst_ip": flow.dst}
    row |= {"dst_port": flow.dport, "protocol": 6, "vlan_id": 0}
    row |= {"bidirectional_first_seen_ms": flow.start, "bidirectional_last_seen_ms": flow.end}
    for side, direction in enumerate(("src2dst", "dst2src")):
        row |= {f"{direction}_packets": flow.packets[side], f"{direction}_bytes": flow.frames(side)}
        row |= {f"{direction}_{flag}_packets": 2 for flag in ("syn", "ack", "psh", "fin")}
    return row | {"application_name": "TLS"} | changes


def nf_row(flow, **changes):
    """Version 3; the earlier ones have fewer of these columns."""
    return {
        "FLOW_START_MILLISECONDS": flow.start,
        "FLOW_END_MILLISECONDS": flow.end,
        "IPV4_SRC_ADDR": flow.src,
        "L4_SRC_PORT": flow.sport,
        "IPV4_DST_ADDR": flow.dst,
        "L4_DST_PORT": flow.dport,
        "PROTOCOL": 6,
        "L7_PROTO": 91.0,
        "IN_BYTES": flow.bytes[0],
        "IN_PKTS": flow.packets[0],
        "OUT_BYTES": flow.bytes[1],
        "OUT_PKTS": flow.packets[1],
        "TCP_FLAGS": CLOSED,
        "CLIENT_TCP_FLAGS": CLOSED,
        "SERVER_TCP_FLAGS": CLOSED,
        "FLOW_DURATION_MILLISECONDS": flow.duration,
        "MIN_TTL": 64,
        "ICMP_TYPE": 35840,
        "Label": 0,
        "Attack": "Benign",
    } | changes


def published_without_header(format, **cells):
    header = next(layout.header for layout in known_layouts() if layout.format == format)
    return dict.fromkeys(header, 0) | cells


def unsw_row(flow, **changes):
    cells = {"srcip": flow.src, "sport": flow.sport, "dstip": flow.dst, "dsport": flow.dport, "proto": "tcp"}
    cells |= {"state": "FIN", "dur": flow.duration / 1000, "Stime": flow.start // 1000, "Ltime": flow.end // 1000}
    cells |= {"sbytes": flow.bytes[0], "dbytes": flow.bytes[1], "Spkts": flow.packets[0], "Dpkts": flow.packets[1]}
    return published_without_header("unsw-nb15", **cells | {"service": "-", "attack_cat": ""} | changes)


CIC_2017 = (
    "Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp, Flow Duration, Total Fwd Packets,"
    " Total Backward Packets,Total Length of Fwd Packets, Total Length of Bwd Packets, Fwd Packet Length Max,"
    " Flow IAT Mean, Fwd IAT Max, Fwd Header Length, Label"
)
CIC_2018 = (
    "Src IP,Src Port,Dst IP,Dst Port,Protocol,Timestamp,Flow Duration,Tot Fwd Pkts,Tot Bwd Pkts,TotLen Fwd Pkts,"
    "TotLen Bwd Pkts,Fwd Pkt Len Max,Flow IAT Mean,Fwd IAT Max,Fwd Header Len,Label"
)


def cic_row(flow, header=CIC_2017, time=None, label="BENIGN"):
    cells = (flow.src, flow.sport, flow.dst, flow.dport, 6, time or stamp(flow.start), flow.duration * 1000)
    cells += (*flow.packets, flow.payload(0), flow.payload(1), 100, "Infinity", 2500, 20 * flow.packets[0], label)
    return dict(zip(header.split(","), cells, strict=True))


def ton_row(flow, **changes):
    row = {"ts": flow.start // 1000, "src_ip": flow.src, "src_port": flow.sport, "dst_ip": flow.dst}
    row |= {"dst_port": flow.dport, "proto": "tcp", "duration": flow.duration / 1000, "conn_state": "SF"}
    for side, end in enumerate(("src", "dst")):
        row |= {f"{end}_bytes": flow.payload(side), f"{end}_pkts": flow.packets[side]}
        row |= {f"{end}_ip_bytes": flow.bytes[side]}
    return row | {"label": 0, "type": "normal"} | changes


def _each(make_row, join=delimited, **options):
    return lambda flows: join([make_row(flow, **options) for flow in flows])


LOGS = {  # the part before a space is the format's name
    "zeek tsv": _each(zeek_row, zeek_tsv),
    "zeek json": _each(zeek_row, json_lines),
    "suricata-eve": _each(eve_row, json_lines),
    "argus": _each(argus_row),
    "aws-vpc": lambda flows: delimited(aws_rows(flows), " "),
    "aws-vpc bare": lambda flows: delimited(aws_rows(flows), " ", header=False),
    "aws-vpc cloudwatch": lambda flows: delimited(
        [{"": "2023-11-14T22:15:00.000Z"} | row for row in aws_rows(flows)], " ", header=False
    ),
    "nfdump csv": nfdump_csv,
    "nfdump newer csv": lambda flows: delimited(nfdump_newer_rows(flows)),
    "nfdump json": nfdump_json,
    "nfstream": _each(nfstream_row),
    "nf": _each(nf_row),
    "unsw-nb15": _each(unsw_row, lambda rows: delimited(rows, header=False)),
    "cicflowmeter 2017": _each(cic_row),
    "cicflowmeter 2018": _each(cic_row, header=CIC_2018),
    "ton-iot": _each(ton_row),
    "zeek kafka": _each(lambda flow: {"conn": zeek_row(flow)}, json_lines),
    "suricata-eve netflow": lambda flows: json_lines(eve_netflow_rows(flows)),
    "suricata-eve syslog": lambda flows: firewalls.syslog("suricata[311]", flows, LOGS["suricata-eve"](flows)),
    "aws-vpc json": lambda flows: clouds.cloudwatch_json(delimited(aws_rows(flows), " ", header=False)),
    "azure nsg": clouds.azure_nsg,
    "azure vnet": clouds.azure_vnet,
    "gcp-vpc": lambda flows: json_lines(clouds.gcp_rows(flows)),
    "goflow2": lambda flows: json_lines(goflow2_rows(flows)),
    "rwcut": rwcut,
    "ecs": _each(ecs_row, json_lines),
    "fortigate": _each(firewalls.fortigate_line, "".join),
    "palo-alto": _each(firewalls.palo_alto_line, "".join),
    "palo-alto export": _each(firewalls.palo_alto_row),
    "cisco-asa": _each(firewalls.asa_lines, "".join),
    "filterlog": _each(firewalls.filterlog_line, "".join),
    "iptables": _each(firewalls.iptables_line, "".join),
    "windows-firewall": firewalls.windows_firewall,
}
_COARSE = {"milliseconds", "flags"}
CANNOT_TELL = {  # of a connection that was answered. Without "duration" it has whole seconds; without "end", none
    **{name: set() for name in LOGS},
    **dict.fromkeys(("nfdump csv", "ton-iot"), frozenset({"milliseconds"})),
    **dict.fromkeys(("nfdump newer csv", "cicflowmeter 2017", "cicflowmeter 2018"), frozenset({"flags"})),
    **dict.fromkeys(("azure vnet", "gcp-vpc", "ecs"), frozenset({"flags"})),
    **dict.fromkeys(("aws-vpc", "aws-vpc bare", "aws-vpc cloudwatch", "aws-vpc json"), _COARSE | {"duration"}),
    **dict.fromkeys(("azure nsg", "fortigate", "palo-alto", "palo-alto export"), _COARSE | {"duration"}),
    "unsw-nb15": _COARSE,
    "cisco-asa": {"milliseconds", "duration", "counts"},
    **dict.fromkeys(("filterlog", "iptables", "windows-firewall"), _COARSE | {"duration", "end", "counts"}),
}


def read_content(folder, content, **options):
    """The table and the account of a file with this content."""
    path = folder / "input"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    reading = read_inputs([str(path)], ReadOptions(**options))
    return reading.table, reading.inputs[0]


def written(table, format, **added):
    file = io.BytesIO()
    write_flows(table, file, format, added)
    return file.getvalue()


def as_rows(table):
    """What a user of `nids flows` sees."""
    return [json.loads(line) for line in written(table, "jsonl").splitlines()]


def addresses(table, end):
    return [str(unpack_address(table.hosts[host])) for host in table[end]]
