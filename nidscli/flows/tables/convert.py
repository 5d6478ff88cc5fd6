"""From a table's fields, in its own units and habits, to the flow table."""

from dataclasses import replace

import numpy as np

from nidscli.flows.addresses import is_ipv4, unique_hosts
from nidscli.flows.records import with_plain_ports
from nidscli.flows.table import (
    BENIGN,
    COLUMNS,
    DIRECTIONS,
    FIRST_SEEN,
    ICMP,
    ICMPV6,
    LAST_SEEN,
    MISSING,
    UNKNOWN,
    FlowTable,
)
from nidscli.flows.tables.layout import ADDRESS_FIELDS, FLAG_FIELDS, MILLISECONDS, NAME_FIELDS, PORT_FIELDS, TIME_FIELDS
from nidscli.flows.tables.rows import Rows
from nidscli.flows.tables.two_way import Fields, derive_counts
from nidscli.flows.tables.words import ATTACK

_LONGEST_FLOW_MS = 10 * 365 * 86_400_000
_LARGEST = {
    **dict.fromkeys(("protocol", "icmp_type", "icmp_code"), 255),
    **dict.fromkeys((*PORT_FIELDS, "icmp_type_and_code"), 65535),
    **dict.fromkeys(("vlan_id", *FLAG_FIELDS), 4095),
    "sampling_rate": 1 << 30,
    "counts_scaled": 1,
}
# For these requests and replies Zeek gives the other's type as the second port; for the rest, the code.
_PAIRED_ICMP = {ICMP: (0, 8, 9, 10, 13, 14, 15, 16, 17, 18), ICMPV6: (128, 129, 130, 131, 133, 134, 135, 136, 139, 140)}


def to_flow_table(rows: Rows) -> FlowTable:
    fields = rows.fields()
    for name, value in rows.layout.unset.items():
        fields[name] = np.where(fields[name] == value, np.nan, fields[name])
    for name, value in rows.layout.blank.items():
        fields.fill(name, value)
    hosts = _number_hosts(fields, rows.hosts)
    ipv6 = np.append(~is_ipv4(hosts), False)[_as_column(fields["src_ip"], np.int32)]
    _convert_times(fields, rows)
    _clear_impossible_values(fields, rows)
    _icmp_from_ports(fields, ipv6, rows.layout.icmp_ports)
    derive_counts(fields, ipv6, rows.layout, rows.account)

    placed = np.ones(fields.rows, bool)
    # Our own files may hold flows from sources without these.
    for name in fields.keys() & {*ADDRESS_FIELDS, FIRST_SEEN} if not rows.layout.ours else ():
        placed &= ~np.isnan(fields[name])
    rows.reject((~placed).sum(), "an address or the time is empty")
    texts = np.array([*rows.texts, None], object)
    table = FlowTable(
        columns={name: _as_column(fields.pop(name), kind) for name, kind in COLUMNS.items() if name in fields},
        hosts=hosts,
        labels=_labels(fields, texts),
        own={name: values for name, own in rows.own.items() if (values := own.finish(rows.count)) is not None},
        names={name: texts[_as_column(fields[name], np.int32)] for name in NAME_FIELDS if name in fields},
    )
    if "src_port" in table or "dst_port" in table:
        table = with_plain_ports(table)
    filled = {name: column for name, column in table.columns.items() if _has_values(column)}
    table = replace(table, columns=filled)
    return table if placed.all() else table.take(placed)


def _has_values(column: np.ndarray) -> bool:
    return not (np.isnan(column) if column.dtype.kind == "f" else column == MISSING).all()


def _as_column(values: np.ndarray, kind: type[np.generic]) -> np.ndarray:
    return (values if kind is np.float32 else np.where(np.isnan(values), MISSING, values)).astype(kind)


def _number_hosts(fields: Fields, packed: list[bytes]) -> np.ndarray:
    seen = np.frombuffer(b"".join(packed), ">u8").reshape(-1, 2)
    places = {end: _as_column(fields[end], np.int64) for end in ADDRESS_FIELDS if end in fields}
    used = np.zeros(len(seen) + 1, bool)  # the last is for MISSING
    for place in places.values():
        used[place] = True
    used[-1] = False
    numbers = np.full(len(used), np.nan)
    hosts, numbers[used] = unique_hosts(seen[used[:-1]].astype(np.uint64))
    fields.update({end: numbers[place] for end, place in places.items()})
    return hosts


def _convert_times(fields: Fields, rows: Rows) -> None:
    layout, repaired = rows.layout, rows.account.repaired
    start, end = (rows.clock.settle(fields[name], fields.get(f"{name}_shift")) for name in TIME_FIELDS)
    rows.account.notes += sorted(rows.clock.notes)
    scale = MILLISECONDS[layout.duration_unit]
    for name in (f"{direction}_{gap}_piat_ms" for direction in DIRECTIONS for gap in ("max", "stddev")):
        if name in fields:
            fields[name] = fields[name] * np.float32(scale)
    duration = fields["duration"].astype(np.float64) * scale
    if layout.duration_wraps_at and "start" not in fields:
        wrapped = (duration > 0.9 * layout.duration_wraps_at) & (duration <= layout.duration_wraps_at)
        duration = np.where(wrapped, layout.duration_wraps_at - duration, duration)
        repaired += {"duration counted backwards": int(wrapped.sum())}
    # The duration is often finer than the times, so it comes first.
    backwards = (duration < 0) | (duration > _LONGEST_FLOW_MS) | (np.isnan(duration) & (end < start))
    duration = np.where(backwards | np.isnan(duration), np.abs(end - start), duration)
    duration = np.where(backwards, np.fmax(duration, 0), duration)
    start = np.where(backwards, np.fmin(start, end), start)
    repaired += {"end before start": int(backwards.sum())}
    start = np.where(np.isnan(start), np.maximum(end - duration, 0), start)
    for name, values in (
        (FIRST_SEEN, start),
        (LAST_SEEN, start + duration),
        ("bidirectional_duration_ms", np.where(np.isnan(start), duration, np.nan)),
    ):
        if not np.isnan(values).all():
            fields[name] = np.floor(values + 5e-4)  # half a microsecond, since 1.001 s is not exact in binary
    for name in (*TIME_FIELDS, "duration"):
        fields.pop(name, None)


def _clear_impossible_values(fields: Fields, rows: Rows) -> None:
    for name in sorted(fields.keys() & {*COLUMNS, *_LARGEST, "packets", "bytes"}):
        impossible = (fields[name] < 0) | (fields[name] > _LARGEST.get(name, 1 << 53))
        if impossible.any():
            fields[name] = np.where(impossible, np.nan, fields[name])
            rows.account.repaired[f"impossible {name} left out"] += int(impossible.sum())


def _icmp_from_ports(fields: Fields, ipv6: np.ndarray, style: str) -> None:
    """NetFlow's way is left to `with_plain_ports`."""
    if style == "zeek" and "protocol" in fields:
        fields["protocol"] = np.where(ipv6 & (fields["protocol"] == ICMP), np.float32(ICMPV6), fields["protocol"])
    protocol, first, second = fields["protocol"], fields["src_port"], fields["dst_port"]
    icmp = np.isin(protocol, (ICMP, ICMPV6))
    if style == "zeek":
        paired = sum((protocol == number) & np.isin(first, kinds) for number, kinds in _PAIRED_ICMP.items())
        kind, code = first % 256, np.where(paired, 0, second % 256)
    elif style == "argus":
        code, kind = np.divmod(first, 256)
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
