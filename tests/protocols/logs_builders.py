"""Zeek's logs and Suricata's EVE, written from rows."""

import json
from datetime import UTC, datetime

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.flows.write_events import shown_columns

CLIENT, SERVER = "10.0.0.5", "203.0.113.7"
START = 1_772_442_000


def zeek_row(kind, second=0, uid="C1", port=80, **fields):
    """`__` in a name stands for a dot."""
    ends = (
        {"id.orig_h": CLIENT, "id.orig_p": 50000 + int(uid[1:]), "id.resp_h": SERVER, "id.resp_p": port} if uid else {}
    )
    row = {"ts": START + second} | ({"uid": uid} if uid else {}) | ends
    return kind, row | {name.replace("__", "."): cell for name, cell in fields.items()}


def conn(second=0, uid="C1", port=80, proto="tcp", **fields):
    counts = {"orig_pkts": 5, "orig_ip_bytes": 500, "resp_pkts": 4, "resp_ip_bytes": 900}
    usual = {"service": None, "duration": 60.0, "orig_bytes": 300, "resp_bytes": 700, "conn_state": "SF"}
    return zeek_row("conn", second, uid, port, proto=proto, **usual | counts | fields)


def _cell(value):
    if isinstance(value, list):
        return ",".join(_cell(item).replace(",", "\\x2c") for item in value) or "(empty)"
    if isinstance(value, bool):
        return "T" if value else "F"
    return "-" if value is None else str(value).replace("\\", "\\\\") or "(empty)"


def zeek_tsv(path, rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    head = ["#separator \\x09", "#set_separator\t,", "#empty_field\t(empty)", "#unset_field\t-", f"#path\t{path}"]
    lines = ("\t".join(_cell(row.get(name)) for name in names) for row in rows)
    return "\n".join([*head, "\t".join(["#fields", *names]), *lines, "#close\t2026-03-02-10-00-00\n"])


def json_lines(rows):
    return "".join(json.dumps({name: cell for name, cell in row.items() if cell is not None}) + "\n" for row in rows)


def write_zeek(folder, rows, form="tsv"):
    """As a folder of TSV logs, or as one file of JSON."""
    folder.mkdir(exist_ok=True)
    if form == "json":
        (folder / "all.json").write_text(json_lines({"_path": path} | row for path, row in rows))
    for path in {path for path, _ in rows} if form == "tsv" else ():
        (folder / f"{path}.log").write_text(zeek_tsv(path, [row for its_path, row in rows if its_path == path]))
    return str(folder)


def _eve_time(second):
    return f"{datetime.fromtimestamp(START + second, UTC):%Y-%m-%dT%H:%M:%S.%f%z}"


def eve(event_type, body, second=0, port=80, proto="TCP", back=False, **fields):
    ends = [(CLIENT, 50000), (SERVER, port)][:: -1 if back else 1]
    named = dict(zip(("src_ip", "src_port", "dest_ip", "dest_port"), (*ends[0], *ends[1]), strict=True))
    head = {"timestamp": _eve_time(second), "flow_id": 1785133986130000 + port, "event_type": event_type}
    return head | named | {"proto": proto, event_type: body} | fields


def write_eve(folder, rows):
    """With a flow event for each connection."""
    counts = {"pkts_toserver": 5, "pkts_toclient": 4, "bytes_toserver": 570, "bytes_toclient": 956}
    body = counts | {"start": _eve_time(0), "end": _eve_time(60)}
    connections = {(row["flow_id"] - 1785133986130000, row["proto"]) for row in rows}
    flows = [eve("flow", body, 120, port, proto) for port, proto in sorted(connections)]
    (folder / "eve.json").write_text(json_lines([*rows, *flows]))
    return str(folder / "eve.json")


def read(*paths, **options):
    return read_inputs(paths, ReadOptions(**options))


def said(reading, event_type, names):
    """A tuple of these columns for each event."""
    columns = shown_columns(event_type, reading.events[event_type], reading.table)
    return list(zip(*(columns[name].to_pylist() for name in names.split()), strict=True))
