"""The scan document for programs. The line formats have one line for each finding."""

import csv
import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import fields as fields_of
from dataclasses import replace
from datetime import datetime
from typing import Any, TextIO
from zlib import crc32

from nidscli.findings.classes import attack_class
from nidscli.findings.finding import EPOCH, Edge, Finding, Indicators
from nidscli.findings.techniques import TECHNIQUES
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
_CSV_LATER_COLUMNS = ("basis", "accounts")  # these follow the edge's, so that no older column moves
_CSV_FIELDS = {"attack_class", *_CSV_COLUMNS, *_CSV_LATER_COLUMNS}
_EVE_SEVERITY = {"critical": 1, "high": 1, "medium": 2, "low": 3}
_EVE_PROTOCOLS = {ICMP: "ICMP", TCP: "TCP", UDP: "UDP", ICMPV6: "IPv6-ICMP", 132: "SCTP"}
_LOCAL_SIGNATURES = 1_000_000  # the million ids from here are kept for a site's own rules


def write_json(document: Envelope, stream: TextIO) -> None:
    """A scan's findings are written one at a time, since together they may be a hundred megabytes."""
    findings = document.findings if isinstance(document, ScanDocument) else []
    rest = document.model_copy(update={"findings": []}) if findings else document
    before, key, after = _in_ascii(rest.model_dump_json(indent=2)).partition('\n  "findings": [')
    stream.write(before + key)
    for number, finding in enumerate(findings):
        text = "\n" + _in_ascii(finding.model_dump_json(indent=2))
        stream.write("," * (number > 0) + text.replace("\n", "\n    "))
    stream.write("\n  " * bool(findings) + after + "\n")


def _in_ascii(text: str) -> str:
    """All JSON is written so, and no control character reaches a terminal unescaped."""
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub("[^\x00-~]+", lambda found: json.dumps(found[0])[1:-1], text)


def write_jsonl(document: ScanDocument, stream: TextIO) -> None:
    stream.writelines(json.dumps(finding.model_dump(mode="json")) + "\n" for finding in document.findings)


def write_eve(document: ScanDocument, stream: TextIO) -> None:
    stream.writelines(json.dumps(_alert(finding, document)) + "\n" for finding in document.findings)


def write_csv(document: ScanDocument, stream: TextIO) -> None:
    def cell(value: object, separator: str = ";") -> object:
        value = separator.join(value) if isinstance(value, list) else value
        return spreadsheet_text(value) if isinstance(value, str) else value

    writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    top_columns, indicator_columns = [f"top_{name}" for name in _CSV_EDGE_COLUMNS], list(Indicators.model_fields)
    writer.writerow(
        [*_CSV_COLUMNS, *top_columns, *_CSV_LATER_COLUMNS, *(f"indicator_{name}" for name in indicator_columns)]
    )
    for finding in document.findings:
        fields, edge = finding.model_dump(mode="json", include=_CSV_FIELDS), _top_edge(finding)
        cells = [cell(fields[name], " " if name == "reasons" else ";") for name in _CSV_COLUMNS]
        cells += [cell(getattr(edge, name)) for name in _CSV_EDGE_COLUMNS]
        cells += [cell(fields[name]) for name in _CSV_LATER_COLUMNS]
        writer.writerow(cells + [cell(getattr(finding.indicators, name)) for name in indicator_columns])


def _top_edge(finding: Finding) -> Edge:
    """A finding without a flow gives its first source and target."""
    if finding.top_edges:
        return finding.top_edges[0]
    unknown: dict[str, Any] = dict.fromkeys(field.name for field in fields_of(Edge))
    ends = [next(iter(hosts), None) for hosts in (finding.sources, finding.targets)]
    return replace(Edge(**unknown), src_ip=ends[0], dst_ip=ends[1], from_server=False)


WRITERS: dict[str, Callable[[ScanDocument, TextIO], None]] = {
    "json": write_json,
    "jsonl": write_jsonl,
    "eve": write_eve,
    "csv": write_csv,
}


def _alert(finding: Finding, document: ScanDocument) -> dict[str, object]:
    """The five-tuple is the top edge's; the whole finding is under `nids`."""
    edge = _top_edge(finding).client_first()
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
        "mitre_technique_name": [TECHNIQUES.get(name, name).replace(" ", "_") for name in finding.techniques],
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
        "app_proto": edge.application.split(".")[0].lower() if edge.application else edge.service,
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": _LOCAL_SIGNATURES + crc32(finding.attack_class.encode()) % _LOCAL_SIGNATURES,
            "rev": 1,
            "signature": f"NIDS {finding.attack_class}",
            "category": attack_class(finding.attack_class).eve_category,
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
