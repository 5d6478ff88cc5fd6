"""The scan document for programs. The line formats have one line for each finding."""

import csv
import hashlib
import json
from collections.abc import Callable
from datetime import datetime
from typing import TextIO
from zlib import crc32

from nidscli.findings.finding import EPOCH, Finding
from nidscli.findings.kinds import TECHNIQUES
from nidscli.flows.table import ICMP, ICMPV6, TCP, UDP
from nidscli.report.document import ScanDocument
from nidscli.report.envelope import Envelope
from nidscli.text import spreadsheet_text

_CSV_COLUMNS = (
    *("id", "class", "severity", "confidence", "title", "first_seen", "last_seen"),
    *("sources", "targets", "affected_hosts", "source_count", "target_count", "flows", "packets", "bytes"),
    *("techniques", "reasons", "filter"),
)
_CSV_EDGE_COLUMNS = (
    "src_ip",
    "src_port",
    "dst_ip",
    "dst_port",
    "protocol",
    "community_id",
    "application",
    "server_name",
)
_EVE_SEVERITY = {"critical": 1, "high": 1, "medium": 2, "low": 3}
_EVE_PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMPV6: "IPv6-ICMP", 132: "SCTP"}
_EVE_CATEGORIES = {  # as in Suricata's classification.config
    "scan": "Detection of a Network Scan",
    "dos": "Detection of a Denial of Service Attack",
    "ddos": "Detection of a Denial of Service Attack",
    "bruteforce": "Attempted User Privilege Gain",
    "botnet": "Malware Command and Control Activity Detected",
    "tunnel": "Potential Corporate Privacy Violation",
    "webattack": "Web Application Attack",
    "lateral": "Attempted Administrator Privilege Gain",
}
_LOCAL_SIGNATURES = 1_000_000  # the million ids from here are kept for a site's own rules


# All JSON is written as ASCII, so that no control character reaches a terminal unescaped.
def write_json(document: Envelope, stream: TextIO) -> None:
    stream.write(json.dumps(document.model_dump(mode="json"), indent=2) + "\n")


def write_jsonl(document: ScanDocument, stream: TextIO) -> None:
    stream.writelines(json.dumps(finding.model_dump(mode="json")) + "\n" for finding in document.findings)


def write_eve(document: ScanDocument, stream: TextIO) -> None:
    stream.writelines(json.dumps(_alert(finding, document)) + "\n" for finding in document.findings)


def write_csv(document: ScanDocument, stream: TextIO) -> None:
    def cell(value: object, separator: str = ";") -> object:
        value = separator.join(value) if isinstance(value, list) else value
        return spreadsheet_text(value) if isinstance(value, str) else value

    writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*_CSV_COLUMNS, *(f"top_{name}" for name in _CSV_EDGE_COLUMNS)])
    for finding in document.findings:
        fields = finding.model_dump(mode="json")
        own = [cell(fields[name], " " if name == "reasons" else ";") for name in _CSV_COLUMNS]
        writer.writerow(own + [cell(fields["top_edges"][0][name]) for name in _CSV_EDGE_COLUMNS])


WRITERS: dict[str, Callable[[ScanDocument, TextIO], None]] = {
    "json": write_json,
    "jsonl": write_jsonl,
    "eve": write_eve,
    "csv": write_csv,
}


def _alert(finding: Finding, document: ScanDocument) -> dict[str, object]:
    """The five-tuple is the top edge's; the whole finding is under `nids`."""
    edge = finding.top_edges[0]
    icmp = edge.protocol in (ICMP, ICMPV6)
    flow = {
        "pkts_toserver": edge.src2dst_packets,
        "pkts_toclient": edge.dst2src_packets,
        "bytes_toserver": edge.src2dst_bytes,
        "bytes_toclient": edge.dst2src_bytes,
        "start": _eve_time(edge.first_seen),
    }
    metadata = {
        "finding_id": [finding.id],
        "mitre_technique_id": finding.techniques,
        "mitre_technique_name": [TECHNIQUES[name].replace(" ", "_") for name in finding.techniques],
    }
    event = {
        "timestamp": _eve_time(finding.first_seen),
        "flow_id": int.from_bytes(hashlib.sha256(finding.id.encode()).digest()[:6]),  # exact even as a double
        "event_type": "alert",
        "src_ip": edge.src_ip,
        "src_port": None if icmp else edge.src_port,
        "dest_ip": edge.dst_ip,
        "dest_port": None if icmp else edge.dst_port,
        "proto": None if edge.protocol is None else _EVE_PROTOCOLS.get(edge.protocol, f"{edge.protocol:03}"),
        "icmp_type": edge.icmp_type,
        "icmp_code": edge.icmp_code,
        "community_id": edge.community_id,
        "app_proto": edge.application and edge.application.split(".")[0].lower(),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": _LOCAL_SIGNATURES + crc32(finding.attack_class.encode()) % _LOCAL_SIGNATURES,
            "rev": 1,
            "signature": f"NIDS {finding.attack_class}",
            "category": _EVE_CATEGORIES.get(finding.attack_class.lower(), "Potentially Bad Traffic"),
            "severity": _EVE_SEVERITY[finding.severity],
            "metadata": {name: values for name, values in metadata.items() if values},
        },
        "flow": _without_nulls(flow),
        "nids": {**finding.model_dump(mode="json"), "complete": document.summary.complete},
    }
    return _without_nulls(event)


def _eve_time(moment: datetime | None) -> str:
    return f"{moment or EPOCH:%Y-%m-%dT%H:%M:%S.%f%z}"


def _without_nulls(fields: dict) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
