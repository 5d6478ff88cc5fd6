"""Collects a table's batches as numbers by field, and accounts for each row that is not a flow."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from dataclasses import field as attribute
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_numpy, is_present, map_texts, matches, scalar, take, to_numpy
from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.addresses import pack_addresses, parse_addresses
from nidscli.flows.table import ICMP, ICMPV6, TEXT_COLUMNS
from nidscli.flows.tables import layout as kinds
from nidscli.flows.tables import words
from nidscli.flows.tables.cells import BAD, BLANK, BLANK_TEXTS, each_distinct, number, numbers
from nidscli.flows.tables.layout import Layout, key, tidy
from nidscli.flows.tables.own import OwnColumn, is_own, left_out
from nidscli.flows.tables.sources import RowBatch, excerpt
from nidscli.flows.tables.times import Clock, Times
from nidscli.flows.tables.two_way import Fields
from nidscli.text import spreadsheet_text

UNREADABLE = "unreadable row"
_LINK_ADDRESS = re.compile(r"(?:[0-9a-fA-F]{1,2}:){5}[0-9a-fA-F]{1,2}")
_WIDE_FIELDS = {*kinds.ADDRESS_FIELDS, *kinds.TIME_FIELDS, *kinds.COUNT_FIELDS, *kinds.NAME_FIELDS, "duration"}
_WIDE_FIELDS |= {*kinds.DETAIL_FIELDS, "connection"}
_ENDS = {"src_ip": "src|source|orig|client|from", "dst_ip": "dst|dest|resp|server|target|to"}
_EXPECTED = {
    **dict.fromkeys(kinds.ADDRESS_FIELDS, "an IP address"),
    **dict.fromkeys(kinds.PORT_FIELDS, "a port number"),
    **dict.fromkeys(kinds.TIME_FIELDS, "a date or a Unix time (a spreadsheet's day numbers are neither)"),
    **dict.fromkeys(kinds.FLAG_FIELDS, "a set of TCP flags"),
    **dict.fromkeys(("protocol", "duration", *kinds.STATISTIC_FIELDS), "a number"),
}


def reject(account: InputAccount, count: int, fault: str) -> None:
    account.lose(UNREADABLE, count, f"In the first, {fault}.")


def columns_of(field: str, layout: Layout, batch: RowBatch) -> Iterator[tuple[str, pa.Array]]:
    """The name and cells of each column that holds the field and is not empty."""
    for name in layout.columns.get(field, ()):
        parts = [name] if key(name) in batch.columns else name.split("+")
        if key(parts[0]) not in batch.columns:
            continue
        cells, *others = (_single(batch.columns[key(part)], field) for part in parts if key(part) in batch.columns)
        if others:
            texts = (other.cast(pa.string()).fill_null(scalar("")) for other in others)
            cells = pc.ascii_rtrim_whitespace(pc.binary_join_element_wise(cells.cast(pa.string()), *texts, scalar(" ")))
        if cells.null_count < len(cells):
            yield batch.names.get(key(name), name), cells


def _single(cells: pa.Array, field: str) -> pa.Array:
    """Of a list, such as one of VLAN tags, the last; all words of a verdict."""
    if not pa.types.is_list(cells.type):
        return cells
    if field in kinds.VERDICT_FIELDS:
        return pc.binary_join(cells, scalar(" "))
    offsets = to_numpy(cells.offsets, np.int64, 0)
    return take(cells.values, np.where(np.diff(offsets) > 0, offsets[1:] - 1, -1))


@dataclass
class RowLot:
    """Rows that are converted together."""

    text_columns: dict[str, list[pa.Array]]
    count: int = 0
    parts: dict[str, list[tuple[int, np.ndarray]]] = attribute(default_factory=lambda: defaultdict(list))
    hosts: list[bytes] = attribute(default_factory=list)  # an address field holds a place in these; they may repeat
    host_count: int = 0
    texts: dict[str, int] = attribute(default_factory=dict)  # a label or name field holds a place in these
    own: dict[str, OwnColumn] = attribute(default_factory=lambda: defaultdict(OwnColumn))

    def fields(self) -> Fields:
        fields = Fields(self.count)
        while self.parts:
            name, parts = self.parts.popitem()
            values = np.full(self.count, BLANK, parts[0][1].dtype)
            for first_row, part in parts:
                values[first_row : first_row + len(part)] = part
            if not np.isnan(values).all():
                fields[name] = values
        return fields


class Rows:
    def __init__(self, layout: Layout, account: InputAccount, options: ReadOptions, clock: Clock) -> None:
        self.layout, self.account, self.clock = layout, account, clock
        self.count = 0
        self._texts = [name for name in TEXT_COLUMNS if name in layout.columns and (options.events or name == "uid")]
        self.lot = RowLot({name: [] for name in self._texts})
        self._escaped = False  # text may have been guarded against spreadsheets, as in our own CSV
        self._left_out = left_out(layout) if options.keep_own_columns else None

    def take_lot(self) -> RowLot:
        lot, self.lot = self.lot, RowLot({name: [] for name in self._texts})
        return lot

    def add(self, batch: RowBatch) -> None:
        """All its rows are flows, or should be."""
        self._escaped = batch.delimited and self.layout.ours
        fields, keep = self._parse(batch, self._stray_addresses(batch))
        chosen = slice(None) if keep.all() else keep
        for name, values in fields.items():
            narrow = name not in _WIDE_FIELDS and not name.endswith("_shift")
            self.lot.parts[name].append(
                (self.lot.count, values[chosen].astype(np.float32 if narrow else np.float64, copy=False))
            )
        for name, parts in self.lot.text_columns.items():
            cells = next(columns_of(name, self.layout, batch), ("", pa.nulls(batch.rows)))[1].cast(pa.string())
            cells = map_texts(cells, _unguarded) if self._escaped else cells
            parts.append((cells if keep.all() else cells.filter(from_numpy(keep))).cast(TEXT_COLUMNS[name]))
        for name in filter(self._is_own, batch.names.values()):
            cells = _single(batch.columns[key(name)], "")
            self.lot.own[tidy(name)].add(self.lot.count, cells.filter(from_numpy(keep)), batch.decimal_comma)
        self.lot.count += int(keep.sum())
        self.count += int(keep.sum())

    def _is_own(self, name: str) -> bool:
        return self._left_out is not None and is_own(name, self._left_out)

    def _stray_addresses(self, batch: RowBatch) -> dict[str, str]:
        """By field, the column that holds an address under a name that the layout does not know."""
        layout = self.layout
        lacking = [end for end in kinds.ADDRESS_FIELDS if not layout.has(end, batch.columns)]
        unmapped = not all(end in layout.columns for end in lacking)
        if not lacking or not (layout.optional_addresses or unmapped):
            return {}
        known = layout.keys | set(map(key, layout.ignore))
        strays = [name for name in batch.names.values() if key(name) not in known and _holds_addresses(name, batch)]
        if len(strays) < len(lacking) and (unmapped or (len(lacking) == 2 and not strays)):
            return {}
        found = {end: [name for name in strays if re.search(f"(^|_)({_ENDS[end]})", tidy(name))] for end in lacking}
        if any(len(names) != 1 for names in found.values()):
            named = f"; they may be in {', '.join(map(excerpt, strays[:8]))}" if strays else ""
            raise InputError(
                self.account.path,
                f"it has the columns of {layout.format}, but its addresses were not recognised{named}. "
                f"Give them as {' and '.join(lacking)} in a --column-map, or list them under its `ignore`",
            )
        notes = (f"The column {excerpt(name)} was read as {end}." for end, (name,) in found.items())
        self.account.notes += [note for note in notes if note not in self.account.notes]
        return {end: name for end, (name,) in found.items()}

    def _parse(self, batch: RowBatch, strays: dict[str, str]) -> tuple[Fields, np.ndarray]:
        """Every field's numbers, and which rows are flows."""
        fields = Fields(batch.rows)
        faults: list[tuple[np.ndarray, str, pa.Array, str]] = []
        # The protocol comes first, since it says what the ports mean.
        numeric = {*self.layout.columns, *strays} - {"kind", *TEXT_COLUMNS}
        for field in sorted(numeric, key=lambda name: (name != "protocol", name)):
            stray = [(strays[field], batch.columns[key(strays[field])])] if field in strays else None
            for name, cells in stray or columns_of(field, self.layout, batch):
                gaps = np.isnan(fields[field])
                for part, values in self._values(field, cells, batch.decimal_comma, fields).items():
                    fields[part] = values if gaps.all() else np.where(gaps, values, fields[part])
                if (bad := (fields[field] == BAD) & gaps).any() and field in (*kinds.DETAIL_FIELDS, "packet_rate"):
                    fields[field][bad] = BLANK  # the flow is whole without it
                elif bad.any():
                    faults.append((bad, name, cells, _EXPECTED.get(field, "a count")))
                if not np.isnan(fields[field]).any():
                    break
        keep = self._filled_rows(batch, fields)
        if batch.open_cell is not None and keep[-1] and self._is_cut_short(batch, fields):
            self.account.lose("last row", 1, "It has no line end, and may be cut short; add one if the row is whole.")
            keep[-1] = False
        not_ip = (fields["src_ip"] == words.NOT_IP) | (fields["dst_ip"] == words.NOT_IP)
        if (by_protocol := fields["protocol"] == words.NOT_IP).any():
            fields["protocol"][by_protocol] = BLANK
            not_ip |= by_protocol & (not self.layout.keep_non_ip)
        self.account.skip("not IP", int((not_ip & keep).sum()))
        keep &= ~not_ip
        for bad, name, cells, expected in sorted(faults, key=lambda fault: (fault[0] & keep).argmax()):
            example = excerpt(str(cells[int((bad & keep).argmax())].as_py()))
            reject(self.account, (bad & keep).sum(), f"{excerpt(name)} is {example}, which is not {expected}")
            keep &= ~bad
        return fields, keep

    def _filled_rows(self, batch: RowBatch, fields: Fields) -> np.ndarray:
        """A row of empty cells is no row. One with values only where we do not look is."""
        filled = np.zeros(batch.rows, bool)
        for values in fields.values():
            filled |= ~np.isnan(values)
        if empty := int((~filled).sum()):
            blank = min(batch.count_blank_rows(), empty) if batch.count_blank_rows else 0
            self.account.units -= blank
            reject(self.account, empty - blank, f"none of the columns of {self.layout.format} has a value")
        return filled

    def _is_cut_short(self, batch: RowBatch, fields: Fields) -> bool:
        """Of a last row without a line end: it lacks what all others have, or its last value may have been longer."""
        if batch.rows > 1 and any(
            np.isnan(values[-1]) and not np.isnan(values[:-1]).any() for values in fields.values()
        ):
            return True
        cell = batch.open_cell or ""
        ending = (field for field, names in self.layout.columns.items() if cell in map(key, names))
        if not (read := set(ending) - {"kind", *TEXT_COLUMNS, *kinds.DETAIL_FIELDS, *kinds.VERDICT_FIELDS}):
            return False
        texts, index = distinct(_single(batch.columns[cell], ""))
        last = texts[index[-1]]
        if not last[-1:].isdigit() or read <= set(kinds.LABEL_FIELDS):
            return bool(last) and any(text != last and text.startswith(last) for text in texts)
        if read <= {*kinds.TIME_FIELDS, *kinds.FLAG_FIELDS, "protocol"}:  # they do not outgrow those of other rows
            return len(last) < max(map(len, texts))
        return last != "0"

    def _values(self, field: str, cells: pa.Array, decimal_comma: bool, fields: Fields) -> dict[str, np.ndarray]:
        if field in (*kinds.ADDRESS_FIELDS, "nat_dst_ip"):
            return {field: self._addresses(cells)}
        if field in (*kinds.TIME_FIELDS, *kinds.DETAIL_TIME_FIELDS):
            times, shifts, local = self.clock.read(_padded(cells) if field == "event_ms" else cells, decimal_comma)
            parts = {f"{field}_shift": shifts, f"{field}_local": local if np.any(local) else None}
            added = {name: np.where(np.isnan(times), BLANK, part) for name, part in parts.items() if part is not None}
            return {field: times} | added
        if field in kinds.VERDICT_FIELDS:
            return {field: np.where(matches(cells.cast(pa.string()), self.layout.words[field], True), 1, BLANK)}
        if parse := self._word_parser(field):
            return {field: each_distinct(cells, parse)}
        values = numbers(cells, decimal_comma, whole=field not in ("duration", "packet_rate", *kinds.STATISTIC_FIELDS))
        if field in (*kinds.PORT_FIELDS, "duration") and (worded := values == BAD).any():
            parse = words.duration if field == "duration" else words.port
            values[worded] = each_distinct(cells.filter(from_numpy(worded)), parse)
        if field == "dst_port" and self.layout.icmp_ports == "netflow" and cells.type == pa.string():
            icmp = np.isin(fields["protocol"], (ICMP, ICMPV6))
            values[icmp] = each_distinct(cells.filter(from_numpy(icmp)), _icmp_port)
        return {field: values}

    def times(self, field: str, fields: Fields) -> np.ndarray:
        """Take a time out of the fields, in UTC."""
        values, shifts, local = (fields.pop(field + part, None) for part in ("", "_shift", "_local"))
        if values is None:
            return fields[field]
        return self.clock.settle(Times(values, shifts, local is not None and local == 1))

    def _word_parser(self, field: str) -> Callable[[str], float] | None:
        if field == "protocol" or field in kinds.STATE_FIELDS:
            return getattr(words, field)
        if field in kinds.FLAG_FIELDS:
            return partial(words.tcp_flags, hexadecimal=self.layout.flags == "suricata")
        if field == "exporter":
            return lambda text: zlib.crc32(text.encode()) >> 1  # the same in every file
        if field in kinds.LABEL_FIELDS:
            return lambda text: self._place(words.label(text, self.layout.classes))
        if field in kinds.NAME_FIELDS:
            return lambda text: self._place(_unguarded(text) if self._escaped else text)
        return None

    def _place(self, text: str) -> int:
        return self.lot.texts.setdefault(text, len(self.lot.texts))

    def _addresses(self, cells: pa.Array) -> np.ndarray:
        texts, index = distinct(cells)
        packed, faulty = pack_addresses(texts[:-1])
        places = np.append(self.lot.host_count + np.arange(len(texts) - 1), BLANK)
        places[faulty] = [_other_than_address(texts[place].strip()) for place in faulty]
        for text in set(self.layout.not_ip_hosts).intersection(texts):
            places[texts.index(text)] = words.NOT_IP
        self.lot.hosts.append(packed)
        self.lot.host_count += len(texts) - 1
        return places[index]


def _holds_addresses(name: str, batch: RowBatch) -> bool:
    sample = _single(batch.columns[key(name)], "").drop_null()[:20]
    by_name = re.search(f"(^|_)({'|'.join(_ENDS.values())})[a-z]*_?(ip|ipv[46]|addr|address)$", tidy(name))
    return bool(by_name) or (len(sample) > 0 and is_present(parse_addresses(sample)).mean() > 0.5)


def _padded(times: pa.Array) -> pa.Array:
    """nfdump writes an event's 9 milliseconds as ".9"."""
    times = pc.replace_substring_regex(times.cast(pa.string()), r"\.(\d\d?)$", r".00\1")
    return pc.replace_substring_regex(times, r"\.0(0\d\d)$", r".\1")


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
