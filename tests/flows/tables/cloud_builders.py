"""Conversations as cloud providers log them."""

import json

from tests.flows.tables.traffic import START_MS, iso, one_way


def cloudwatch_json(lines):
    """As `aws logs filter-log-events` prints a log."""
    events = [{"logStreamName": "eni-all", "timestamp": START_MS, "message": line} for line in lines.splitlines()]
    return json.dumps({"events": events, "searchedLogStreams": []}, indent=4) + "\n"


def _counts(flow):
    return f"{flow.packets[0]},{flow.bytes[0]},{flow.packets[1]},{flow.bytes[1]}"


def azure_nsg_tuples(flows):
    for flow in flows:
        ends = f"{flow.src},{flow.dst},{flow.sport},{flow.dport},T,O"
        yield f"{flow.start // 1000},{ends},{'A' if flow.answered else 'D'},B,,,,"
        if flow.answered:
            yield f"{flow.end // 1000},{ends},A,E,{_counts(flow)}"


def azure_nsg_records(*tuple_lists):
    records = [
        {"time": iso(START_MS), "macAddress": "020000000001", "category": "NetworkSecurityGroupFlowEvent"}
        | {
            "properties": {
                "Version": 2,
                "flows": [{"rule": "Out", "flows": [{"mac": "020000000001", "flowTuples": its}]}],
            }
        }
        for its in tuple_lists
    ]
    return json.dumps({"records": records}, separators=(",", ":"))


def azure_nsg(flows):
    return azure_nsg_records(*(list(azure_nsg_tuples(flows[first : first + 50])) for first in range(0, len(flows), 50)))


def azure_vnet(flows):
    tuples = []
    for flow in flows:
        ends = f"{flow.src},{flow.dst},{flow.sport},{flow.dport},6,O"
        tuples.append(f"{flow.start},{ends},{'B' if flow.answered else 'D'},NX,0,0,0,0")
        tuples += [f"{flow.end},{ends},E,NX,{_counts(flow)}"] * flow.answered
    groups = [{"aclID": "0", "flowGroups": [{"rule": "Out", "flowTuples": tuples}]}]
    record = {
        "time": iso(START_MS),
        "flowLogVersion": 4,
        "category": "FlowLogFlowEvent",
        "flowRecords": {"flows": groups},
    }
    return json.dumps({"records": [record]}, indent=2)


def gcp_rows(flows, reporter="SRC"):
    return [
        {
            "insertId": "1x2y3z",
            "jsonPayload": {
                "bytes_sent": str(flow.payload(side)),
                "connection": {"dest_ip": dst, "dest_port": dport, "protocol": 6, "src_ip": src, "src_port": sport},
                "end_time": iso(flow.end),
                "packets_sent": str(flow.packets[side]),
                "reporter": reporter,
                "start_time": iso(flow.start),
            },
            "logName": "projects/example/logs/compute.googleapis.com%2Fvpc_flows",
            "timestamp": iso(flow.end + 5000),
        }
        for flow, side, src, sport, dst, dport in one_way(flows)
    ]
