"""How each option's output is known by its content, since that is all that the option may replace unasked."""

import json
import mmap
import re
import struct
import zipfile
from pathlib import Path

_LONGEST_LINE = 16 << 20
_FLOW_KEY = ["src_ip", "src_port", "dst_ip", "dst_port", "protocol", "ip_version"]
_FINDING_KEY = ["id", "class", "severity", "confidence", "title"]
_ENVELOPE = rb'\A\{\s*"schema_version": ?\d+,\s*"tool": ?\{\s*"name": ?"nids"'


def column_names(path: Path) -> list[str]:
    """Of a table as nids writes one: Parquet, JSON Lines or CSV."""
    with path.open("rb") as file:
        line = file.readline(_LONGEST_LINE)
    if line.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        return pq.read_schema(path).names
    return list(json.loads(line)) if line.startswith(b"{") else line.decode().rstrip("\n").replace('"', "").split(",")


def holds(path: Path, *patterns: bytes) -> bool:
    """Whether every one of these regular expressions is found in the file."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all((re.match if one.startswith(rb"\A") else re.search)(one, content) for one in patterns)


def flow_table(path: Path) -> bool:
    names = column_names(path)
    return names[: len(_FLOW_KEY)] == _FLOW_KEY and "src2dst_tcp_flags" in names and "finding" not in names


def scored_flow_table(path: Path) -> bool:
    names = column_names(path)
    return names[: len(_FLOW_KEY)] == _FLOW_KEY and names[-1] == "finding"


def scan_report(path: Path) -> bool:
    """In any of its formats."""
    if holds(path, _ENVELOPE):
        return holds(path, rb'"summary": ?\{\s*"verdict"')
    if holds(path, rb'\A\{"timestamp"'):  # alerts may have been added to a sensor's own EVE log, or it to them
        with path.open("rb") as lines:
            return all(b'"nids": {' in line for line in lines)
    if holds(path, rb"\A(No findings|Nothing to judge|INCOMPLETE|[\d,]+ findings? \()"):
        return holds(path, rb"\n  Model +\S[^\0]{0,400}\([0-9a-f]{12}\)[^\0]{0,80}\Z")
    return column_names(path)[: len(_FINDING_KEY)] == _FINDING_KEY


def scan_page(path: Path) -> bool:
    return _page(path, b"nids scan of ")


def attack_page(path: Path) -> bool:
    return _page(path, b"Robustness of ")


def evaluation_page(path: Path) -> bool:
    return _page(path, b"Scores of ")


def _page(path: Path, title: bytes) -> bool:
    return holds(path, rb"\A<!doctype html>", b"<title>" + title, b"<footer>Written by nids ")


def evidence(path: Path) -> bool:
    """The manifest, or a finding's packets. Capture tools name themselves in the section header, and we do not."""
    if path.suffix == ".json":
        return holds(path, _ENVELOPE, b'"without_packets":')
    with path.open("rb") as file:
        return file.read(36) == struct.pack("=3I2HqI2I", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1, 0, -1, 28, 1, 32)


def exported_network(path: Path) -> bool:
    return holds(path, rb"\A\x08", rb"\n\x0cmodel_sha256\x12")  # protobuf: the IR version, and our key in its metadata


def exported_example(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"flow.npy", "context.npy", "attack_logit.npy"} <= set(archive.namelist())
