"""Collects a table's batches as numbers by field, and accounts for each row that is not a flow."""

import re
import socket
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy
from nidscli.flows.accounting import InputAccount
from nidscli.flows.table import ICMP, ICMPV6
from nidscli.flows.tables import layout as kinds
from nidscli.flows.tables import words
from nidscli.flows.tables.cells import BAD, BLANK, BLANK_TEXTS, each_distinct, number, numbers
from nidscli.flows.tables.layout import Layout, key, tidy
from nidscli.flows.tables.own import OwnColumn, is_own, left_out
from nidscli.flows.tables.sources import Batch, excerpt
from nidscli.flows.tables.times import Clock
from nidscli.flows.tables.two_way import Fields
from nidscli.text import spreadsheet_text

UNREADABLE, OTHER_KIND = "unreadable row", "not a flow record"
_LINK_ADDRESS = re.compile(r"(?:[0-9a-fA-F]{1,2}:){5}[0-9a-fA-F]{1,2}")
_IPV4_PREFIX = bytes(10) + b"\xff\xff"
_WIDE_FIELDS = {*kinds.ADDRESS_FIELDS, *kinds.TIME_FIELDS, *kinds.COUNT_FIELDS, *kinds.NAME_FIELDS, "duration"}
_EXPECTED = {
    **dict.fromkeys(kinds.ADDRESS_FIELDS, "an IP address"),
    **dict.fromkeys(kinds.PORT_FIELDS, "a port number"),
    **dict.fromkeys(kinds.TIME_FIELDS, "a date or a Unix time (a spreadsheet's day numbers are neither)"),
    **dict.fromkeys(kinds.FLAG_FIELDS, "a set of TCP flags"),
    **dict.fromkeys(("protocol", "duration", *kinds.STATISTIC_FIELDS), "a number"),
}


class Rows:
    def __init__(self, layout: Layout, account: InputAccount, keep_own_columns: bool, escaped: bool) -> None:
        """`escaped`: text may have been guarded against spreadsheets, as in our own CSV."""
        self.layout, self.account, self.escaped = layout, account, escaped
        self.clock = Clock(account.path, layout)
        self.count = 0
        self.first_fault = ""
        self.hosts: list[bytes] = []  # an address field holds a place in these, 16 bytes each; they may repeat
        self.texts: dict[str, int] = {}  # a text field holds a place in these
        self.own: dict[str, OwnColumn] = defaultdict(OwnColumn)
        self._host_count = 0
        self._parts: dict[str, list[tuple[int, np.ndarray]]] = defaultdict(list)
        self._mapped = {key(name) for names in layout.columns.values() for name in names}
        self._left_out = left_out(layout) if keep_own_columns else None

    def wants(self, name: str) -> bool:
        return key(name) in self._mapped or self._is_own(name)

    def add(self, batch: Batch) -> None:
        self.reject(batch.bad_rows, batch.example)
        columns = self._flows_only(batch.columns)
        count = len(next(iter(columns.values()), ()))
        if not count:
            return
        fields, keep = self._parse(columns, count, batch.decimal_comma)
        for name, values in fields.items():
            narrow = name not in _WIDE_FIELDS and not name.endswith("_shift")
            self._parts[name].append(
                (self.count, values[keep].astype(np.float32 if narrow else np.float64, copy=False))
            )
        for name in filter(self._is_own, columns):
            self.own[tidy(name)].add(self.count, columns[name].filter(from_numpy(keep)), batch.decimal_comma)
        self.count += int(keep.sum())

    def reject(self, count: int, fault: str) -> None:
        if count:
            self.account.skipped[UNREADABLE] += int(count)
            self.first_fault = self.first_fault or fault

    def fields(self) -> Fields:
        fields = Fields(self.count)
        while self._parts:
            name, parts = self._parts.popitem()
            values = np.full(self.count, BLANK, parts[0][1].dtype)
            for first_row, part in parts:
                values[first_row : first_row + len(part)] = part
            if not np.isnan(values).all():
                fields[name] = values
        return fields

    def _is_own(self, name: str) -> bool:
        return self._left_out is not None and is_own(name, self._left_out)

    def _flows_only(self, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        cells = next(iter(self._columns_of("kind", columns).values()), None)
        if cells is None:
            return columns
        texts, index = distinct(cells)
        flow_kinds, lost_kinds = (
            {key(kind) for kind in its} for its in (self.layout.flow_kinds, self.layout.lost_kinds)
        )
        is_flow = np.array([key(text) in flow_kinds or not key(text) for text in texts])
        for text, count, flow in zip(texts, np.bincount(index, minlength=len(texts)).tolist(), is_flow, strict=True):
            if key(text) in lost_kinds:
                self.account.skipped[f"{text.strip()} row"] += count
                problem = f"It has {text.strip()} rows, which stand for traffic that was left out of the log."
                self.account.problems += [problem] * (problem not in self.account.problems)
            elif not flow:
                self.account.skipped[OTHER_KIND] += count
        keep = is_flow[index]
        return columns if keep.all() else {name: cells.filter(from_numpy(keep)) for name, cells in columns.items()}

    def _columns_of(self, field: str, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        names = {key(name): name for name in reversed(columns)} if field in self.layout.columns else {}
        found = [names[key(name)] for name in self.layout.columns.get(field, ()) if key(name) in names]
        return {name: columns[name] for name in found if columns[name].null_count < len(columns[name])}

    def _parse(self, columns: dict[str, pa.Array], count: int, decimal_comma: bool) -> tuple[Fields, np.ndarray]:
        """Every field's numbers, and which rows are flows."""
        fields = Fields(count)
        faults: list[tuple[np.ndarray, str, pa.Array, str]] = []
        # The protocol comes first, since it says what the ports mean.
        for field in sorted(self.layout.columns.keys() - {"kind"}, key=lambda name: (name != "protocol", name)):
            for name, cells in self._columns_of(field, columns).items():
                values = self._values(field, cells, decimal_comma, fields)
                if field in fields:
                    values = np.where(np.isnan(fields[field]), values, fields[field])
                if (bad := values == BAD).any():
                    faults.append((bad, name, cells, _EXPECTED.get(field, "a count")))
                fields[field] = values
        keep = np.zeros(count, bool)
        for values in fields.values():
            keep |= ~np.isnan(values)  # a row of empty cells is no row
        not_ip = (fields["src_ip"] == words.NOT_IP) | (fields["dst_ip"] == words.NOT_IP)
        if (by_protocol := fields["protocol"] == words.NOT_IP).any():
            fields["protocol"][by_protocol] = BLANK
            not_ip |= by_protocol & (not self.layout.keep_non_ip)
        self.account.skipped += {"not IP": int(not_ip.sum())}
        keep &= ~not_ip
        for bad, name, cells, expected in sorted(faults, key=lambda fault: (fault[0] & keep).argmax()):
            example = excerpt(str(cells[int((bad & keep).argmax())].as_py()))
            self.reject((bad & keep).sum(), f"{excerpt(name)} is {example}, which is not {expected}")
            keep &= ~bad
        return fields, keep

    def _values(self, field: str, cells: pa.Array, decimal_comma: bool, fields: Fields) -> np.ndarray:
        if field in kinds.ADDRESS_FIELDS:
            return self._addresses(cells)
        if field in kinds.TIME_FIELDS:
            times, shifts = self.clock.read(cells, decimal_comma)
            if shifts is not None:
                fields[f"{field}_shift"] = np.where(np.isnan(times), BLANK, shifts)
            return times
        if parse := self._word_parser(field):
            return each_distinct(cells, parse)
        values = numbers(cells, decimal_comma, whole=field not in ("duration", *kinds.STATISTIC_FIELDS))
        if field in kinds.PORT_FIELDS and (named := values == BAD).any():
            values[named] = each_distinct(cells.filter(from_numpy(named)), words.port)
        if field == "dst_port" and self.layout.icmp_ports == "netflow" and cells.type == pa.string():
            icmp = np.isin(fields["protocol"], (ICMP, ICMPV6))
            values[icmp] = each_distinct(cells.filter(from_numpy(icmp)), _icmp_port)
        return values

    def _word_parser(self, field: str) -> Callable[[str], float] | None:
        if field == "protocol" or field in kinds.STATE_FIELDS:
            return getattr(words, field)
        if field in kinds.FLAG_FIELDS:
            return partial(words.tcp_flags, hexadecimal=self.layout.flags == "suricata")
        if field in kinds.LABEL_FIELDS:
            return lambda text: self._place(words.label(text, self.layout.classes))
        if field in kinds.NAME_FIELDS:
            return lambda text: self._place(_unguarded(text) if self.escaped else text)
        return None

    def _place(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def _addresses(self, cells: pa.Array) -> np.ndarray:
        texts, index = distinct(cells)
        packed, faulty = pack_addresses(texts[:-1])
        places = np.append(self._host_count + np.arange(len(texts) - 1), BLANK)
        places[faulty] = [_other_than_address(texts[place].strip()) for place in faulty]
        self.hosts.append(packed)
        self._host_count += len(texts) - 1
        return places[index]


def pack_addresses(texts: list[str]) -> tuple[bytes, list[int]]:
    """Sixteen bytes for each text, in network order, and the places of those that are no address."""
    with suppress(OSError, ValueError):  # all IPv4, as in a spoofed flood: no Python runs for each address
        return _IPV4_PREFIX.join([b"", *map(partial(socket.inet_pton, socket.AF_INET), texts)]), []
    packed, faulty = [], []
    for text in texts:
        try:
            if ":" in text:
                packed.append(socket.inet_pton(socket.AF_INET6, text.strip(" \t[]").partition("%")[0]))
            else:
                packed.append(_IPV4_PREFIX + socket.inet_pton(socket.AF_INET, text.strip()))
        except (OSError, ValueError):
            faulty.append(len(packed))
            packed.append(bytes(16))
    return b"".join(packed), faulty


def _other_than_address(text: str) -> float:
    return BLANK if text in BLANK_TEXTS else words.NOT_IP if _LINK_ADDRESS.fullmatch(text) else BAD


def _unguarded(text: str) -> str:
    return ";".join(part[1:] if spreadsheet_text(part[1:]) == part else part for part in text.split(";"))


def _icmp_port(text: str) -> float:
    """nfdump may write the type and code as 3.1."""
    kind, point, code = text.partition(".")
    if point and kind.isdecimal() and code.isdecimal() and len(kind + code) <= 6 and int(kind) < 256:
        return int(kind) * 256 + int(code)
    return number(text, whole=True)
