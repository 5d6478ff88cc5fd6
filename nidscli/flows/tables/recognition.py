"""Which cutter a text needs, and what becomes of the lines that it leaves over."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc

from nidscli.arrow import from_numpy, matches
from nidscli.flows.streams import HEAD_BYTES
from nidscli.flows.tables.delimited import DelimitedCutter, carrier_header, find_header, zeek_header
from nidscli.flows.tables.documents import DocumentCutter
from nidscli.flows.tables.layout import Layout
from nidscli.flows.tables.lines import (
    TWO_ADDRESSES,
    join_lines,
    split_lines,
    syslog_prefix,
    syslog_program,
)
from nidscli.flows.tables.sources import Cutter, Cutting, RowBatch, head_text
from nidscli.flows.tables.templates import TemplateCutter, cut_lines

MAX_CUTTERS = 8  # for one file: the logs that are mixed in it, and the wrappings around them
_CONTROL_BYTES = bytes(byte for byte in range(32) if not chr(byte).isspace())
_JSON_START = re.compile(r"\s*(?:\[\s*)?\{\s*\"")
_JSON_MESSAGE = re.compile(r'^(?:[^{"\n]{1,1000}[ \t:\]])?\{\s*"[^"\n]+"\s*:', re.M)
_PAIRS = re.compile(r"(?:\b\w+=[^=\n]{0,200}){4}")


def is_binary(head: bytes) -> bool:
    return len(head) - len(head.translate(None, _CONTROL_BYTES)) > len(head) // 100 + 2


def find_cutter(head: bytes, layouts: Collection[Layout], all_columns: bool, first: bool = True) -> Cutter | None:
    """`first`: the text is a file's beginning, where there may be a title, or half a row."""
    head = head.replace(b"\0", b"") if head.startswith(b"#Version") else head  # Windows pads its log
    if is_binary(head):
        return None
    text = head_text(head)
    # A log that was cut from a larger one may begin in the middle of a row.
    if _JSON_START.match(text) or _JSON_START.match(text, text.find("}\n") + 1):
        return DocumentCutter(layouts)
    lines, sample = text.split("\n"), text.encode()
    if cutter := _find_prefixed_table(lines, layouts, all_columns):
        return cutter
    if found := find_header(lines, layouts):
        layout, header = found
        return DelimitedCutter(header if first else replace(header, title_lines=0), layout, layouts, all_columns)
    if unknown_log := zeek_header(lines):
        return DelimitedCutter(replace(unknown_log, title_lines=0), None, layouts, all_columns)
    if first and (export := carrier_header(lines)) and matches(split_lines(sample), TWO_ADDRESSES).any():
        return DelimitedCutter(export, None, layouts, all_columns)
    return _find_for_messages(sample, layouts)


def _find_for_messages(sample: bytes, layouts: Collection[Layout]) -> Cutter | None:
    text = sample.decode()
    if _JSON_MESSAGE.search(text):
        return DocumentCutter(layouts)
    lines = split_lines(sample)
    for layout in (layout for layout in layouts if layout.templates):
        if matches(lines, layout.marks).any() and cut_lines(sample, layout).rows:
            return TemplateCutter(layout)
    if _PAIRS.search(text) and any(batch.rows for batch in DocumentCutter(layouts, pairs=True).batches(sample, True)):
        return DocumentCutter(layouts, pairs=True)
    return None


def _find_prefixed_table(lines: list[str], layouts: Collection[Layout], all_columns: bool) -> Cutter | None:
    for program in list(dict.fromkeys(filter(None, map(syslog_program, lines[:20]))))[:5]:
        prefix = syslog_prefix(re.escape(program))
        rows, _ = _without_prefix("\n".join(lines[:20]).encode(), prefix)
        if found := find_header(rows.decode().split("\n"), layouts):
            return _PrefixedCutter(prefix, DelimitedCutter(found[1], found[0], layouts, all_columns))
    return None


def _without_prefix(text: bytes, prefix: str) -> tuple[bytes, bytes]:
    """The messages that have this prefix, and the other lines."""
    lines = split_lines(text)
    messages = pc.replace_substring_regex(lines, prefix, "", max_replacements=1)
    had_prefix = pc.less(pc.binary_length(messages), pc.binary_length(lines))
    rows = join_lines(messages.filter(had_prefix)).replace(b"#011", b"\t")  # as rsyslog writes a tab
    unended = len(lines) and had_prefix[-1].as_py() and not text.endswith(b"\n")
    return rows[:-1] if unended else rows, join_lines(lines.filter(pc.invert(had_prefix)))


class _PrefixedCutter:
    """A table whose every line one program sent to syslog."""

    block_end, in_threads = b"\n", True

    def __init__(self, prefix: str, inner: Cutter) -> None:
        self.prefix, self.inner = prefix, inner

    def cuttings(self, block: bytes, last: bool) -> Iterator[Cutting]:
        rows, others = _without_prefix(block, self.prefix)
        yield from self.inner.cuttings(rows, last)
        yield partial(RowBatch, odd_lines=others)


class MessageCutter:
    """Messages among which no traffic has been seen so far."""

    block_end, in_threads = b"\n", True

    @staticmethod
    def suits(head: bytes, layouts: Collection[Layout]) -> bool:
        lines = split_lines(head_text(head).encode())
        known = (syslog_prefix(), *(layout.other_lines for layout in layouts if layout.other_lines))
        return len(lines) > 0 and matches(lines, "|".join(known)).mean() > 0.5

    def cuttings(self, block: bytes, last: bool) -> Iterator[Cutting]:
        yield partial(RowBatch, odd_lines=block)


class OddLines:
    """A chain of cutters, each of which is found by, and then given, what the one before it leaves over."""

    def __init__(self, layouts: Collection[Layout], all_columns: bool) -> None:
        self.layouts, self.all_columns = layouts, all_columns
        self.cutters: list[Cutter] = []

    def follow(self, batch: RowBatch, depth: int = 0) -> Iterator[RowBatch]:
        """The batch and all that its odd lines give. Only those that no cutter wants are still odd."""
        if not batch.odd_lines or not (depth < len(self.cutters) or self._extend(batch.odd_lines)):
            yield batch
            return
        yield replace(batch, odd_lines=b"")
        for cutting in self.cutters[depth].cuttings(batch.odd_lines, True):
            inner = replace(cutting(), odd_fault=batch.odd_fault, odd_from_program=batch.odd_from_program)
            yield from self.follow(inner, depth + 1)

    def _extend(self, text: bytes) -> bool:
        if len(self.cutters) == MAX_CUTTERS:
            return False
        cutter = find_cutter(text[:HEAD_BYTES], self.layouts, self.all_columns, first=False)
        if not cutter and len(text) > HEAD_BYTES:
            lines = split_lines(text)
            promising = join_lines(lines.filter(from_numpy(matches(lines, TWO_ADDRESSES))))
            cutter = find_cutter(promising[:HEAD_BYTES], self.layouts, self.all_columns, first=False)
        self.cutters += [cutter] if cutter else []
        return cutter is not None
