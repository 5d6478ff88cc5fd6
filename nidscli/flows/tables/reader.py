"""Recognises a table by its content, and reads it into flow records."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.records import Records
from nidscli.flows.streams import HEAD_BYTES, Stream
from nidscli.flows.tables.convert import to_flow_table
from nidscli.flows.tables.delimited import find_header, likely_header, read_delimited
from nidscli.flows.tables.json_rows import find_shape, read_json
from nidscli.flows.tables.layout import EXAMPLE_MAP, Layout, key, known_layouts, read_column_map
from nidscli.flows.tables.parquet import MAGIC, open_parquet, read_parquet
from nidscli.flows.tables.rows import OTHER_KIND, UNREADABLE, Rows
from nidscli.flows.tables.sources import Batch, Wanted, excerpt, first_fit, head_text
from nidscli.progress import Progress, no_progress

ANY_TABLE = Layout().format
FORMATS = (*sorted({layout.format for layout in known_layouts()}), ANY_TABLE)

_CONTROL_BYTES = bytes(byte for byte in range(32) if not chr(byte).isspace())
_REFUSALS = {
    rb"\A(\xff\xfe|\xfe\xff)": "it is UTF-16 text; save it as UTF-8",
    rb"(?s)\APK\x03\x04.*(\[Content_Types\]|xl/|opendocument)": "it is a spreadsheet; save it as CSV",
    rb"Src IP Addr:Port": (
        "it is nfdump's fixed-width text, which shortens IPv6 addresses and rounds counts; "
        "give the nfcapd file, or the output of nfdump -o csv or -o json"
    ),
    rb"(?m)^ *StartTime [^,;|\t]* SrcAddr ": "it is Argus's fixed-width text, which cuts long fields; use ra -c ,",
    rb"(?m)^#path\t(?!conn)": "it is a Zeek log, but not conn.log, which alone holds the flows",
}


@dataclass(frozen=True)
class _Found:
    layout: Layout | None  # None: a table, but none that we know
    names: list[str]
    batches: Callable[[Stream, Layout, Wanted], Iterator[Batch]] | None = None
    delimited: bool = False


def detect(head: bytes) -> str | None:
    """The format's name; ANY_TABLE where only `read` can say which, or why it cannot be read."""
    if head.startswith(MAGIC) or _refusal(head):
        return ANY_TABLE
    found = _find_in_text(head, known_layouts())
    return found.layout.format if found.layout else ANY_TABLE if found.names else None


def read(stream: Stream, account: InputAccount, options: ReadOptions, progress: Progress = no_progress) -> Records:
    own_map = read_column_map(options.column_map) if options.column_map else None
    layouts = [own_map] if own_map else []
    layouts += [layout for layout in known_layouts() if options.input_format in (None, ANY_TABLE, layout.format)]
    head = stream.peek(HEAD_BYTES)[:HEAD_BYTES]
    found = _find_in_parquet(stream, layouts) if head.startswith(MAGIC) else _find_in_text(head, layouts)
    layout = found.layout
    if not layout or not found.batches or (layout is not own_map and _refusal(head)):
        raise InputError(account.path, _refusal(head) or _unknown(found.names, own_map, options))
    account.format = layout.format
    account.notes += [layout.note] if layout.note else []
    if own_map and layout is not own_map:
        account.notes.append(f"The column map does not fit it ({_lacking(found.names, own_map)}), and was not used.")

    rows = Rows(layout, account, options.keep_own_columns, escaped=found.delimited and layout.ours)
    with np.errstate(all="ignore"):  # NaN stands for an empty cell, and passes through all arithmetic
        _collect(stream, found.batches(stream, layout, rows.wants), rows, progress)
        table = to_flow_table(rows)
    if unreadable := account.skipped[UNREADABLE]:
        if not len(table):
            raise InputError(account.path, f"no row could be read as {layout.format}: {rows.first_fault}")
        account.problems.append(f"{unreadable:,} of its rows could not be read; in the first, {rows.first_fault}.")
    if not len(table) and account.skipped[OTHER_KIND] and not layout.lost_kinds:
        raise InputError(account.path, f"it has no records of the kind {layout.flow_kinds[0]!r}, which hold the flows")
    account.records += len(table)
    return Records(table, layout.one_way)


def _collect(stream: Stream, batches: Iterator[Batch], rows: Rows, progress: Progress) -> None:
    """Keeps all that precedes damage."""
    while True:
        try:
            batch = next(batches, None)
        except (InputError, pa.ArrowException, OSError) as error:
            cause = error.cause if isinstance(error, InputError) else f"it is damaged ({error})"
            if not rows.count:
                raise InputError(stream.path, cause) from error
            rows.account.problems.append(f"Reading stopped after {rows.count:,} rows: {cause}.")
            return
        if batch is None:
            return
        rows.add(batch)
        progress("Reading rows", stream.position, stream.size)


def _find_in_text(head: bytes, layouts: Collection[Layout]) -> _Found:
    if shape := find_shape(head):
        keys = set(map(key, shape.names))
        nested = (name for layout in layouts for name in layout.needs if set(map(key, name.split("/"))) <= keys)
        layout = first_fit(layouts, keys | set(map(key, nested)))
        return _Found(layout, shape.names, lambda stream, *how: read_json(stream, shape, *how))
    if len(head) - len(head.translate(None, _CONTROL_BYTES)) > len(head) // 100 + 2:
        return _Found(None, [])
    lines = head_text(head).split("\n")
    if known := find_header(lines, layouts):
        layout, header = known
        return _Found(layout, header.names, lambda stream, *how: read_delimited(stream, header, *how), delimited=True)
    return _Found(None, likely_header(lines))


def _find_in_parquet(stream: Stream, layouts: Collection[Layout]) -> _Found:
    file, names = open_parquet(stream)
    return _Found(first_fit(layouts, set(map(key, names))), names, lambda _, __, wanted: read_parquet(file, wanted))


def _refusal(head: bytes) -> str | None:
    return next((cause for pattern, cause in _REFUSALS.items() if re.search(pattern, head[:512])), None)


def _lacking(names: list[str], column_map: Layout) -> str:
    keys = set(map(key, names))
    return "it has no column " + ", ".join(repr(name) for name in column_map.needs if key(name) not in keys)


def _unknown(names: list[str], column_map: Layout | None, options: ReadOptions) -> str:
    if not names:
        return "it is not a table of flows"
    columns = ", ".join(map(excerpt, names[:30])) + (", ..." if len(names) > 30 else "")
    if column_map:
        return f"{_lacking(names, column_map)}, which {options.column_map} names; its columns are {columns}"
    if options.input_format not in (None, ANY_TABLE):
        return f"it does not have the columns of {options.input_format}; its columns are {columns}"
    return (
        f"it is a table of no known layout, with the columns {columns}. "
        f"Pass --column-map a TOML file that says which is which, such as: {EXAMPLE_MAP}"
    )
