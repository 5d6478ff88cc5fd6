"""What particular programs mean by their rows, where a column's name cannot say it."""

from dataclasses import replace

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.table import ACK, SYN, TCP, sorted_rows
from nidscli.flows.tables.layout import COUNT_FIELDS, MILLISECONDS, Layout, key
from nidscli.flows.tables.two_way import Fields

_PACKET_LENGTHS = {"length", "len", "framelen", "iplen", "packetlength", "packetsize", "pktlen"}
_SMALLEST_TCP_FRAME = 54
_LONGEST_REPORT_INTERVAL_MS = 600_000


def as_written(layout: Layout, fields: Fields, account: InputAccount) -> Layout:
    """The layout, with what the values show where the same columns are written in more than one way."""
    if "packet_rate" in fields:
        return _as_cicflowmeter_wrote(layout, fields)
    size = next((name for name in ("src2dst_bytes", "bytes") if name in fields), None)
    is_length = size and key(layout.columns[size][0]) in _PACKET_LENGTHS
    if size and is_length and not layout.one_way and not fields.keys() & {*COUNT_FIELDS, "end", "duration"} - {size}:
        account.notes.append("Its rows are packets, and were joined into flows.")
        fields["src2dst_bytes"] = fields.pop(size)
        return replace(layout, one_way=True, blank=layout.blank | {"src2dst_packets": 1})
    return layout


def _as_cicflowmeter_wrote(layout: Layout, fields: Fields) -> Layout:
    """The Python package has the Java program's columns, but counts frames, and in its later versions seconds."""
    packets = fields["src2dst_packets"] + fields["dst2src_packets"]
    unit_ms = 1000 * packets / (fields.pop("packet_rate") * fields["duration"])
    unit_ms = unit_ms[np.isfinite(unit_ms) & (unit_ms > 0)]
    in_seconds = len(unit_ms) > 0 and 0.5 < np.median(unit_ms) / MILLISECONDS["s"] < 2
    # It gives the IP header's length for the transport's, and no TCP packet of its own is without payload.
    tcp = fields["protocol"] == TCP
    framed = (fields["src2dst_min_ps"] >= _SMALLEST_TCP_FRAME) & (
        fields["src2dst_header_bytes"] == 20 * fields["src2dst_packets"]
    )
    if in_seconds or (tcp.any() and framed[tcp].mean() > 0.9):
        return replace(layout, bytes="ethernet", duration_unit="s" if in_seconds else layout.duration_unit)
    return layout


def put_clients_first(fields: Fields) -> None:
    """Turn the rows that name the server first: as an ordered row of that connection shows, or else the ports."""
    if "unordered" not in fields:
        return
    unordered, connection = fields["unordered"] == 1, fields["connection"]
    backwards = fields["src_port"] < fields["dst_port"]
    if len(ordered := np.flatnonzero(~unordered & ~np.isnan(connection))):
        ordered = ordered[np.argsort(connection[ordered])]
        other = ordered[np.searchsorted(connection[ordered], connection).clip(max=len(ordered) - 1)]
        for end, as_named in (("src", True), ("dst", False)):
            same = connection[other] == connection
            for part in ("ip", "port"):
                same &= fields[f"src_{part}"][other] == fields[f"{end}_{part}"]
            backwards = np.where(same, not as_named, backwards)
    backwards &= unordered
    for part in ("ip", "port"):
        source, destination = fields[f"src_{part}"], fields[f"dst_{part}"]
        fields[f"src_{part}"] = np.where(backwards, destination, source)
        fields[f"dst_{part}"] = np.where(backwards, source, destination)


def apply_verdicts(fields: Fields, layout: Layout) -> None:
    """A denied flow is unanswered. Of one that was only seen to begin, the size and the answer are unknown."""
    if "denied" not in layout.columns:
        return
    counts = fields.keys() & COUNT_FIELDS
    counted = np.zeros(fields.rows, bool)
    for name in counts:
        counted |= fields[name] > 0
    tcp, flags = fields["protocol"] == TCP, fields["src2dst_tcp_flags"]
    denied = (fields["denied"] == 1) & ~(fields["dst2src_packets"] > 0) & ~(fields["dst2src_bytes"] > 0)
    only_begun = (fields["allowed"] == 1) & ~denied & ~(tcp & (flags // ACK % 2 == 1))
    for name in counts:
        fields[name] = np.where(counted & ~only_begun, fields[name], np.nan)
    if "src2dst_tcp_flags" in fields:
        fields["src2dst_tcp_flags"] = np.where(only_begun, np.nan, flags)
    if "src2dst_bytes" in fields:  # a packet of unknown size
        fields["src2dst_bytes"] = np.where(denied & (fields["src2dst_bytes"] == 0), np.nan, fields["src2dst_bytes"])
    fields.fill("src2dst_packets", np.fmax(fields["packets"], 1), denied)
    fields.fill("src2dst_bytes", fields["bytes"], denied & (fields["bytes"] > 0))
    for count in ("packets", "bytes"):
        fields.fill(f"dst2src_{count}", 0, denied)
    fields.fill("src2dst_tcp_flags", SYN, denied & tcp)


def since_previous_row(fields: Fields, times: np.ndarray) -> np.ndarray:
    """When each row's counts begin: a continued flow's at the row before it."""
    keys = [
        np.nan_to_num(fields[name]) for name in ("src_ip", "dst_ip", "src_port", "dst_port", "protocol", "exporter")
    ]
    continued = fields["continued"] == 1
    order = sorted_rows(
        [*(column.astype(np.int64) for column in (*keys, np.nan_to_num(times), continued))], fields.rows
    )
    follows = continued[order[1:]] & (np.diff(times[order]) <= _LONGEST_REPORT_INTERVAL_MS)
    for column in keys:
        follows &= np.diff(column[order]) == 0
    starts = times.copy()
    starts[order[1:][follows]] = times[order[:-1][follows]]
    return starts
