"""From a table's fields, in its own units and habits, to the flow table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nidscli.flows.addresses import is_ipv4, unique_hosts
from nidscli.flows.records import Records
from nidscli.flows.repairs import with_plain_ports
from nidscli.flows.table import (
    BENIGN,
    COLUMNS,
    DIRECTIONS,
    FIRST_SEEN,
    ICMP,
    ICMPV6,
    LAST_SEEN,
    MISSING,
    TCP,
    UDP,
    UNKNOWN,
    FlowTable,
)
from nidscli.flows.tables import habits
from nidscli.flows.tables.layout import (
    ADDRESS_FIELDS,
    DETAIL_FIELDS,
    DETAIL_TIME_FIELDS,
    FLAG_FIELDS,
    MILLISECONDS,
    NAME_FIELDS,
    PORT_FIELDS,
    TIME_FIELDS,
    Layout,
)
from nidscli.flows.tables.rows import RowLot, Rows, reject
from nidscli.flows.tables.two_way import Counting, Fields, derive_counts
from nidscli.flows.tables.words import ATTACK

_LONGEST_FLOW_MS = 10 * 365 * 86_400_000
_RESOLUTIONS_MS = (3_600_000, 900_000, 600_000, 300_000, 60_000, 30_000, 10_000, 5000, 1000)
_SHORTEST_INTERIM_MS = 5000
_LARGEST = {
    **dict.fromkeys(("protocol", "icmp_type", "icmp_code"), 255),
    **dict.fromkeys((*PORT_FIELDS, "icmp_type_and_code"), 65535),
    **dict.fromkeys(("vlan_id", *FLAG_FIELDS), 4095),
    "sampling_rate": 1 << 30,
    "time_resolution_ms": 1 << 30,
    "counts_scaled": 1,
}
# For these requests and replies Zeek gives the other's type as the second port; for the rest, the code.
_PAIRED_ICMP = {ICMP: (0, 8, 9, 10, 13, 14, 15, 16, 17, 18), ICMPV6: (128, 129, 130, 131, 133, 134, 135, 136, 139, 140)}


class Converter:
    """For the lots of one layout in one file. Its habits are judged on the first lot, and hold for the others."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.counting = rows, Counting()
        self.layout: Layout | None = None
        self.placing: set[str] = set()  # the addresses and times that some row has had
        self.resolution = 0
        self.needs_ports = self.has_ports = False

    def convert(self, lot: RowLot) -> Records:
        records = _to_records(lot, self)
        table, layout = records.table, self.rows.layout
        with_ports = np.isin(table["protocol"], (TCP, UDP, MISSING))
        self.needs_ports |= "dst_ip" in table and bool(with_ports.any())
        self.has_ports |= bool((table["dst_port"][with_ports] != MISSING).any())
        if not self.resolution or (np.maximum(table[FIRST_SEEN], 0) % self.resolution).any():
            self.resolution = _time_resolution(table, self.rows.clock.without_seconds)
        if self.resolution <= (1000 if layout.ours else 1) or "time_resolution_ms" in table:
            return records
        if self.resolution > 1000:
            seconds = self.resolution // 1000
            self.rows.account.notes.append(f"Its times are rounded to {seconds:,} s, so no quicker rhythm can be seen.")
        return replace(records, table=table.with_columns(time_resolution_ms=np.full(len(table), self.resolution)))

    def close(self) -> None:
        self.counting.close(self.rows.account)
        if self.needs_ports and not self.has_ports:
            self.rows.account.problems.append(
                "Its rows have no destination ports, without which most attacks cannot be seen. Name that column in a "
                "column map; or, if the rows are packets, give the capture itself."
            )


def _to_records(lot: RowLot, so_far: Converter) -> Records:
    rows, fields, account = so_far.rows, lot.fields(), so_far.rows.account
    written = habits.as_written(rows.layout, fields, account)
    layout = so_far.layout = so_far.layout or written
    for name, value in layout.unset.items():
        fields[name] = np.where(fields[name] == value, np.nan, fields[name])
    for name, value in layout.blank.items():
        fields.fill(name, value)
    hosts = _number_hosts(fields, lot.hosts)
    ipv6 = np.append(~is_ipv4(hosts), False)[_as_column(fields["src_ip"], np.int32)]
    _convert_times(fields, rows, layout)
    _clear_impossible_values(fields, rows)
    _icmp_from_ports(fields, ipv6, layout.icmp_ports)
    habits.put_clients_first(fields)
    habits.apply_verdicts(fields, layout)
    derive_counts(fields, ipv6, layout, so_far.counting)

    placed = np.ones(fields.rows, bool)
    required = {end for end in ADDRESS_FIELDS if end in layout.columns and not layout.optional_addresses}
    so_far.placing |= fields.keys() & {*ADDRESS_FIELDS, FIRST_SEEN}
    # Our own files may hold flows from sources without these.
    for name in required | so_far.placing if not layout.ours else ():
        placed &= ~np.isnan(fields[name])
    reject(account, (~placed).sum(), "an address or the time is empty")
    if layout.row and layout.one_way:  # the one change in the order of fields that their shapes do not show
        swapped = placed & (fields["src2dst_bytes"] > 0) & (fields["src2dst_bytes"] < fields["src2dst_packets"])
        reject(account, swapped.sum(), "there are more packets than bytes")
        placed &= ~swapped
    details = {name: _as_column(fields[name], np.int64)[placed] for name in DETAIL_FIELDS if name in fields}
    if layout.running_totals:
        # Two long flows cannot share their ports and their start, so such rows are safe to compare.
        long = fields[LAST_SEEN] - fields[FIRST_SEEN] >= _SHORTEST_INTERIM_MS
        details["is_total"] = (long | (fields["interim"] == 1))[placed].astype(np.int8)
    table = _as_table(fields, lot, hosts)
    table = table if placed.all() else table.take(placed)
    return Records(table, layout.one_way or layout.pieces, exported=layout.exported, details=details)


def _as_table(fields: Fields, lot: RowLot, hosts: np.ndarray) -> FlowTable:
    texts = np.array([*lot.texts, None], object)
    text_columns = {name: pa.concat_arrays(parts) for name, parts in lot.text_columns.items() if parts}
    table = FlowTable(
        columns={name: _as_column(fields.pop(name), kind) for name, kind in COLUMNS.items() if name in fields},
        hosts=hosts,
        labels=_labels(fields, texts),
        own={name: values for name, own in lot.own.items() if (values := own.finish(lot.count)) is not None},
        names={name: texts[_as_column(fields[name], np.int32)] for name in NAME_FIELDS if name in fields},
        texts={name: cells for name, cells in text_columns.items() if cells.null_count < len(cells)},
    )
    if "src_port" in table or "dst_port" in table:
        table = with_plain_ports(table)
    filled = {name: column for name, column in table.columns.items() if _has_values(column)}
    return replace(table, columns=filled or table.columns)


def _time_resolution(table: FlowTable, without_seconds: bool) -> int:
    """The step to which the starts are rounded, in milliseconds."""
    timed = table[FIRST_SEEN] > 0
    starts = table[FIRST_SEEN][timed]
    if not len(starts) or (starts % 1000).any():
        return 1
    if (step := int(np.gcd.reduce(starts))) == 1000:
        return step
    pairs = (table["src_ip"].astype(np.int64) + table["dst_ip"])[timed]
    count = len(np.unique(starts))
    # One pair of hosts may really talk on the minute, as cron makes it. Many flows do not, unless their times were cut.
    if count < 5 or (count == len(starts) and not np.ptp(pairs)):
        return 60_000 if without_seconds and not step % 60_000 else 1000
    return next(resolution for resolution in _RESOLUTIONS_MS if not step % resolution)


def _has_values(column: np.ndarray) -> bool:
    return not (np.isnan(column) if column.dtype.kind == "f" else column == MISSING).all()


def _as_column(values: np.ndarray, kind: type[np.generic]) -> np.ndarray:
    return (values if kind is np.float32 else np.where(np.isnan(values), MISSING, values)).astype(kind)


def _number_hosts(fields: Fields, packed: list[bytes]) -> np.ndarray:
    seen = np.frombuffer(b"".join(packed), ">u8").reshape(-1, 2)
    places = {end: _as_column(fields[end], np.int64) for end in (*ADDRESS_FIELDS, "nat_dst_ip") if end in fields}
    places = {end: np.maximum(place, MISSING) for end, place in places.items()}
    used = np.zeros(len(seen) + 1, bool)  # the last is for MISSING
    for place in places.values():
        used[place] = True
    used[-1] = False
    numbers = np.full(len(used), np.nan)
    hosts, numbers[used] = unique_hosts(seen[used[:-1]].astype(np.uint64))
    fields.update({end: numbers[place] for end, place in places.items()})
    return hosts


def _convert_times(fields: Fields, rows: Rows, layout: Layout) -> None:
    repaired = rows.account.repaired
    start, end = (rows.times(name, fields) for name in TIME_FIELDS)
    for name in fields.keys() & DETAIL_TIME_FIELDS:
        fields[name] = np.floor(rows.times(name, fields) + 5e-4)
    if "continued" in fields:
        start = habits.since_previous_row(fields, end)
    scale = MILLISECONDS[layout.duration_unit]
    for name in (f"{direction}_{gap}_piat_ms" for direction in DIRECTIONS for gap in ("max", "stddev")):
        if name in fields:
            fields[name] = fields[name] * np.float32(scale)
    duration = fields["duration"].astype(np.float64) * scale
    if layout.duration_wraps_at and "start" not in fields:
        wrapped = (duration > 0.9 * layout.duration_wraps_at) & (duration <= layout.duration_wraps_at)
        duration = np.where(wrapped, layout.duration_wraps_at - duration, duration)
        repaired += {"duration counted backwards": int(wrapped.sum())}
    # An exporter's record is passed on with zero for a time that it lacks; repairs.py knows what to make of that.
    no_start = layout.exported & (start == 0)
    no_end = layout.exported & ((end == 0) | (np.isnan(end) & (no_start | (duration > _LONGEST_FLOW_MS))))
    start, end = np.where(no_start & ~no_end, end, start), np.where(no_end, start, end)
    duration = np.where(no_start | no_end, 0, duration)
    # The duration is often finer than the times, so it comes first.
    backwards = (duration < 0) | (duration > _LONGEST_FLOW_MS) | (np.isnan(duration) & (end < start))
    duration = np.where(backwards | np.isnan(duration), np.abs(end - start), duration)
    duration = np.where(backwards, np.fmax(duration, 0), duration)
    start = np.where(backwards, np.fmin(start, end), start)
    repaired += {"end before start": int(backwards.sum())}
    start = np.where(np.isnan(start), np.fmin(np.maximum(end - duration, 0), end), start)
    for name, values in (
        (FIRST_SEEN, np.where(no_start, 0, start)),
        (LAST_SEEN, np.where(no_end, 0, start + duration)),
        ("bidirectional_duration_ms", np.where(np.isnan(start), duration, np.nan)),
    ):
        if not np.isnan(values).all():
            fields[name] = np.floor(values + 5e-4)  # half a microsecond, since 1.001 s is not exact in binary
    fields.pop("duration", None)


def _clear_impossible_values(fields: Fields, rows: Rows) -> None:
    for name in sorted(fields.keys() & {*COLUMNS, *_LARGEST, "packets", "bytes"}):
        impossible = (fields[name] < 0) | (fields[name] > _LARGEST.get(name, 1 << 53))
        if impossible.any():
            fields[name] = np.where(impossible, np.nan, fields[name])
            rows.account.repaired[f"impossible {name} left out"] += int(impossible.sum())


def _icmp_from_ports(fields: Fields, ipv6: np.ndarray, style: str) -> None:
    """NetFlow's way is left to `with_plain_ports`."""
    if "protocol" in fields:  # Zeek and Windows have one name for both
        fields["protocol"] = np.where(ipv6 & (fields["protocol"] == ICMP), np.float32(ICMPV6), fields["protocol"])
    protocol, first, second = fields["protocol"], fields["src_port"], fields["dst_port"]
    icmp = np.isin(protocol, (ICMP, ICMPV6))
    if style == "zeek":
        paired = sum((protocol == number) & np.isin(first, kinds) for number, kinds in _PAIRED_ICMP.items())
        kind, code = first % 256, np.where(paired, 0, second % 256)
    elif style == "argus":
        code, kind = np.divmod(first, 256)
        code = np.where((protocol == ICMPV6) & (kind < 128), second % 256, code)  # of an error
    else:
        kind, code = np.divmod(fields["icmp_type_and_code"], 256)
    fields.fill("icmp_type", kind, icmp)
    fields.fill("icmp_code", code, icmp)


def _labels(fields: Fields, texts: np.ndarray) -> np.ndarray | None:
    """The label's verdict, by the name of its class where there is one; None if no row has a verdict."""
    if not fields.keys() & {"label", "class"}:
        return None
    verdicts, classes = (_as_column(fields[name], np.int32) for name in ("label", "class"))
    names_attack = np.array([text not in (BENIGN, UNKNOWN, None) for text in texts])
    by_class = (verdicts == MISSING) | ((texts == ATTACK)[verdicts] & names_attack[classes])
    chosen = np.where(by_class, classes, verdicts)
    labels = np.append(texts[:-1], np.array([UNKNOWN], object))
    return labels[chosen] if (labels != UNKNOWN)[chosen].any() else None
