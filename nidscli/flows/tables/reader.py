"""Recognises a log or table by its content, and reads it into flow records and events."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.readers import Chunk
from nidscli.flows.streams import HEAD_BYTES, Stream
from nidscli.flows.tables.delimited import likely_header
from nidscli.flows.tables.layout import EXAMPLE_MAP, Layout, key, known_layouts, read_column_map
from nidscli.flows.tables.parquet import MAGIC, open_parquet, read_parquet
from nidscli.flows.tables.recognition import MessageCutter, OddLines, find_cutter, is_binary
from nidscli.flows.tables.rows import UNREADABLE
from nidscli.flows.tables.sorting import OTHER_MESSAGE, Sorter
from nidscli.flows.tables.sources import (
    Cutter,
    Cutting,
    RowBatch,
    RowTooLong,
    blocks,
    excerpt,
    first_fit,
    head_text,
    in_parallel,
)
from nidscli.progress import Progress, no_progress

ANY_TABLE = Layout().format
FORMATS = (*sorted({layout.format for layout in known_layouts()}), ANY_TABLE)

_SMALL_BYTES = 1 << 19
_REFUSALS = {
    rb"\A(\xff\xfe|\xfe\xff)": "it is UTF-16 text; save it as UTF-8",
    rb"(?s)\APK\x03\x04.*(\[Content_Types\]|xl/|opendocument)": "it is a spreadsheet; save it as CSV",
    rb"Src IP Addr:Port": (
        "it is nfdump's fixed-width text, which shortens IPv6 addresses and rounds counts; "
        "give the nfcapd file, or the output of nfdump -o csv or -o json"
    ),
    rb"(?m)^ *StartTime [^,;|\t]* SrcAddr ": "it is Argus's fixed-width text, which cuts long fields; use ra -c ,",
    rb"\A\W*No\.\W+Time\W+Source\W+Destination": "it is Wireshark's list of packets; give the capture itself",
}
_UNKNOWN_ORDER = {
    rb"(?m)(^| )eni-[0-9a-f]+ ": (
        "it is an AWS flow log whose fields are not in the default order, and it has no header that names them; "
        "put the log's format above it, such as: version account-id interface-id srcaddr dstaddr ..."
    )
}
# What lies beside logs, and holds no flows.
_ASIDES = {
    rb"\A\s*>== Total === ": "Zeek's summary of connections",
    rb"\A(max memory size|data seg size|core file size|virtual memory) +\(": "Zeek's stdout.log",
    rb"\A(.*: )?(listening on \S+|[\d.]+ received termination signal)": "Zeek's stderr.log",
    rb"\A[\d.]+ -{20,}\n[\d.]+ (Command line|Memory): ": "Zeek's prof.log",
    rb"\A.{0,120}This is Suricata version \d": "Suricata's suricata.log",
    rb"\A[\d/]+-[\d:.]+ +(\[\w+\] )?\[\*\*\] \[\d+:\d+:\d+\] ": "a list of alerts (fast.log)",
    rb"\A-{70,}\r?\nDate: .* \(uptime: ": "Suricata's stats.log",
    rb'\A\s*\{\s*"records"\s*:\s*\[\s*\]\s*\}\s*\Z': "an Azure flow log without records",
}
_JOINED_LOG = rb'\n(#separator|\{"\w+":)'  # as when all of a folder was given to cat


def detect(head: bytes) -> str | None:
    """ANY_TABLE, since only `read` can say which logs are in a file, or why it cannot be read."""
    if head.startswith((MAGIC, b"#separator")) or _explanation(head, _REFUSALS | _ASIDES | _UNKNOWN_ORDER):
        return ANY_TABLE
    return ANY_TABLE if _likely_names(head) or _find_cutter(head, known_layouts(), False) else None


def read(
    stream: Stream, account: InputAccount, options: ReadOptions, progress: Progress = no_progress
) -> Iterator[Chunk]:
    own_map = read_column_map(options.column_map) if options.column_map else None
    layouts = [own_map] if own_map else []
    head = stream.peek(HEAD_BYTES)[:HEAD_BYTES]
    clues = f"{Path(stream.path).name}\n".encode(errors="replace") + head
    layouts += [
        layout
        for layout in known_layouts()
        if options.input_format in (None, ANY_TABLE, layout.format) and re.search(layout.clue.encode(), clues)
    ]
    if (what := _explanation(head, _ASIDES)) and not re.search(_JOINED_LOG, head):
        account.set_aside(what)
        return
    if (refusal := _explanation(head, _REFUSALS)) and not (own_map and find_cutter(head, [own_map], False)):
        raise InputError(account.path, refusal)

    names, batches = _open(stream, head, layouts, options.keep_own_columns)
    sorter = Sorter(account, options, _last_written(stream))
    with np.errstate(all="ignore"):  # NaN stands for an empty cell, and passes through all arithmetic
        yield from _collect(stream, batches, sorter, progress)
        yield from sorter.finish()
    account.notes[:] = dict.fromkeys(account.notes)
    names = sorter.unknown_names or names
    if sorter.rows:
        layout = max(sorter.rows, key=lambda layout: sorter.rows[layout].count)
        account.format = layout.format
        account.notes += sorted({layout.note for layout in sorter.rows if layout.note})
        if own_map and own_map not in sorter.rows and account.records:
            account.notes.append("The column map does not fit it, and was not used.")
    elif not sorter.other_kind:
        cause = _explanation(head, _UNKNOWN_ORDER) or _unknown(names or _likely_names(head), own_map, account, options)
        raise InputError(account.path, cause)
    if not account.records and not account.protocol_rows:
        _explain_emptiness(sorter, account)


def _find_cutter(head: bytes, layouts: Collection[Layout], all_columns: bool) -> Cutter | None:
    return find_cutter(head, layouts, all_columns) or (MessageCutter() if MessageCutter.suits(head, layouts) else None)


def _open(
    stream: Stream, head: bytes, layouts: list[Layout], all_columns: bool
) -> tuple[list[str], Iterator[RowBatch]]:
    """The columns' names, where they are known beforehand, and the batches."""
    if head.startswith(MAGIC):
        file, names = open_parquet(stream)
        fit = first_fit(layouts, set(map(key, names)))
        return names, read_parquet(file, names, *fit, all_columns) if fit else iter(())
    if not (cutter := _find_cutter(head, layouts, all_columns)):
        return [], iter(())
    odd_lines = OddLines(layouts, all_columns)
    cuttings, small = _cuttings(stream, cutter), (stream.size or math.inf) < _SMALL_BYTES
    batches = in_parallel(cuttings) if cutter.in_threads and not small else (cutting() for cutting in cuttings)
    return [], (inner for batch in batches for inner in odd_lines.follow(batch))


def _cuttings(stream: Stream, cutter: Cutter) -> Iterator[Cutting]:
    try:
        for block in blocks(stream, cutter.block_end):
            yield from cutter.cuttings(block, False)
    except InputError:
        yield from cutter.cuttings(b"", True)
        raise
    yield from cutter.cuttings(b"", True)


def _collect(stream: Stream, batches: Iterator[RowBatch], sorter: Sorter, progress: Progress) -> Iterator[Chunk]:
    """Keeps all that precedes damage."""
    account = sorter.account
    while True:
        try:
            batch = next(batches, None)
        except (InputError, RowTooLong, pa.ArrowException, OSError) as error:
            cause = getattr(error, "cause", None) or f"it is damaged ({error})"
            if not account.units:
                raise InputError(stream.path, cause) from error
            account.problems.append(f"Reading stopped after {account.units:,} rows: {cause}.")
            return
        if batch is None:
            return
        sorter.add(batch)
        yield from sorter.ready()
        progress("Reading rows", stream.position, stream.size)


def _last_written(stream: Stream) -> date | None:
    with suppress(OSError, ValueError, OverflowError):
        modified = Path(stream.path).stat().st_mtime
        # Some archives and build tools set every file's time to 1970 or 1980.
        return date.fromtimestamp(modified) if stream.size is not None and modified > 1e9 else None
    return None


def _explain_emptiness(sorter: Sorter, account: InputAccount) -> None:
    if account.skipped[UNREADABLE]:
        fault = account.advice[UNREADABLE].removeprefix("In the first, ").removesuffix(".")
        raise InputError(account.path, f"no row could be read as {account.format}: {fault}")
    if sorter.alert_kind:
        raise InputError(account.path, f"it has {sorter.alert_kind} records, but not those of the traffic itself")
    if sorter.other_kind and account.complete:
        account.set_aside(f"the {excerpt(sorter.other_kind)} log")


def _explanation(head: bytes, explanations: dict[bytes, str]) -> str | None:
    return next((text for pattern, text in explanations.items() if re.search(pattern, head[:512])), None)


def _likely_names(head: bytes) -> list[str]:
    return [] if is_binary(head) else likely_header(head_text(head).split("\n"))


def _unknown(names: list[str], column_map: Layout | None, account: InputAccount, options: ReadOptions) -> str:
    if account.skipped[OTHER_MESSAGE]:
        return f"none of its messages is a known record of traffic. {account.advice.get(UNREADABLE, '')}".strip(" .")
    if not names:
        return f"it is not a table of flows. {account.advice.get(UNREADABLE, '')}".strip(" .")
    columns = ", ".join(map(excerpt, names[:30])) + (", ..." if len(names) > 30 else "")
    if column_map:
        keys = set(map(key, names))
        lacking = ", ".join(repr(name) for name in column_map.needs if key(name) not in keys)
        return f"it has no column {lacking}, which {options.column_map} names; its columns are {columns}"
    if options.input_format not in (None, ANY_TABLE):
        return f"it does not have the columns of {options.input_format}; its columns are {columns}"
    return (
        f"it is a table of no known layout, with the columns {columns}. "
        f"Pass --column-map a TOML file that says which is which, such as: {EXAMPLE_MAP}"
    )
