"""Text with a row on each line: finding its header and separator, and cutting it into cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.csv

from nidscli.flows.streams import Stream
from nidscli.flows.tables.cells import BLANK_TEXTS
from nidscli.flows.tables.layout import Layout, key
from nidscli.flows.tables.sources import (
    BYTE_ORDER_MARK,
    MAX_COLUMNS,
    Batch,
    Cutting,
    Wanted,
    blocks,
    excerpt,
    first_fit,
    in_parallel,
)

_SEPARATORS = ",\t;| "
_LINES_SEARCHED = 50
_ZEEK_LINE = re.compile(
    rb"^\"?#(separator|set_separator|empty_field|unset_field|path|open|close|fields|types)\b.*", re.M
)
_NOISE = re.compile(r"[\s,;|\"]*$|```|# ")
_DECIMAL_COMMA = re.compile(r"-?[\d. \xa0\u202f]*\d,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS_COMMA = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    line: str  # as written; empty if the file has none
    title_lines: int  # above the header, or above the first row
    decimal_comma: bool = False


def split(line: str, separator: str) -> list[str]:
    if line.startswith("#fields\t"):  # IoT-23 adds its labels to Zeek's logs with three spaces instead of a tab
        line = line.replace("   ", "\t")
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []
    return cells[1:] if cells[:1] == ["#fields"] else cells


def find_header(lines: list[str], layouts: Collection[Layout]) -> tuple[Layout, Header] | None:
    """The first line that is the header of one of `layouts`, or a row of one that is published without."""
    for number, line in enumerate(lines[:_LINES_SEARCHED]):
        for separator in filter(line.__contains__, _SEPARATORS):
            cells = split(line, separator)
            if len(cells) > MAX_COLUMNS:
                continue
            if layout := first_fit(layouts, set(map(key, cells))):
                return layout, _fitted(Header(cells, separator, line, number), lines)
            for layout in layouts:
                width = len(cells) - (not cells[-1]) if cells else 0
                # KDD Cup files lack the last column of NSL-KDD's.
                if layout.row and 0 <= len(layout.header) - width <= 1 and re.match(layout.row, ",".join(cells)):
                    return layout, _fitted(Header(layout.header[: len(cells)], separator, "", number), lines)
    return None


def likely_header(lines: list[str]) -> list[str]:
    """The column names of a table that is none of ours; nothing if the text is not a table."""
    best: list[str] = []
    for separator in _SEPARATORS.strip(" "):
        rows = [cells for line in lines[:_LINES_SEARCHED] if sum(map(bool, cells := split(line, separator))) > 1]
        for width, count in Counter(map(len, rows)).most_common(1):
            if count > 1 and width > len(best):
                best = next(cells for cells in rows if len(cells) == width)
    return best


def _fitted(header: Header, lines: list[str]) -> Header:
    """The header with what the first rows show: empty columns at the end, and how numbers are written."""
    names = header.names
    # What stands above it is a title only if it cannot be a row: that may be a damaged one, or the file was sorted.
    filled = (sum(map(bool, split(line, header.separator))) * (line[:1] != "#") for line in lines[: header.title_lines])
    titles = next((number for number, count in enumerate(filled) if count > 0.7 * len(names)), header.title_lines)
    sample = lines[header.title_lines + bool(header.line) :][:200]
    rows = [split(line, header.separator) for line in sample if not line.startswith("#") and not _NOISE.match(line)]
    for width, _ in Counter(map(len, rows)).most_common(1):
        if not any(names[width:]) and not any(any(row[len(names) :]) for row in rows if len(row) == width):
            names = (names + [""] * width)[:width]
    cells = [cell for row in rows for cell in row if "," in cell and len(cell) < 40]
    commas = any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS_COMMA.fullmatch(cell) for cell in cells)
    return replace(header, names=names, title_lines=titles, decimal_comma=commas)


def read_delimited(stream: Stream, header: Header, layout: Layout, wanted: Wanted) -> Iterator[Batch]:
    return in_parallel(_cuttings(stream, header, layout, wanted))


def _cuttings(stream: Stream, header: Header, layout: Layout, wanted: Wanted) -> Iterator[Cutting]:
    titles = header.title_lines
    for block in blocks(stream):
        if titles:
            *above, block = (block + b"\n").split(b"\n", titles)
            titles -= len(above)
        if layout.footer:
            start = block.rfind(b"\n", 0, max(len(block) - 1024, 0)) + 1
            block = block[:start] + re.sub(b"(?m)^(?:" + layout.footer.encode() + b").*", b"", block[start:])
        # Zeek's logs are often joined end to end, and each may have other columns.
        pieces, position = [], 0
        for directive in _zeek_lines(block):
            pieces.append(block[position : directive.start()])
            position = directive.end()
            if directive[1] == b"fields" and (line := directive[0].decode()) != header.line:
                yield partial(_parse, b"".join(pieces), header, layout, wanted)
                pieces, header = [], replace(header, names=split(line, header.separator), line=line)
        yield partial(_parse, b"".join([*pieces, block[position:]]), header, layout, wanted)


def _zeek_lines(block: bytes) -> Iterator[re.Match[bytes]]:
    position = 0
    while (mark := block.find(b"#", position)) >= 0:  # far quicker than a search by the expression
        if found := _ZEEK_LINE.match(block, block.rfind(b"\n", 0, mark) + 1):
            yield found
        position = block.find(b"\n", mark) + 1 or len(block)


def _parse(text: bytes, header: Header, layout: Layout, wanted: Wanted) -> Batch:
    zeek = header.line.startswith("#fields\t")
    if zeek and "   " in header.line:
        text = text.replace(b"   ", b"\t")
    if not text.endswith(b"\n"):
        text += b"\n"
    if header.line and not zeek:  # it comes again wherever files were joined
        text = text.replace(BYTE_ORDER_MARK, b"") if BYTE_ORDER_MARK[:1] in text else text
        text = text.replace(header.line.encode() + b"\n", b"")
    places = {name: str(place) for place, name in reversed(list(enumerate(header.names))) if wanted(name)}
    if not text or not places or not layout.fits(set(map(key, header.names))):
        rows = sum(map(bool, text.splitlines()))
        return Batch({}, bad_rows=rows, example=f"the columns are not those of {layout.format}")
    quoted = not zeek and b'"' in text
    table, odd_rows = _cells(text, header, list(places.values()), quoted)
    lines = [line for line in text.split(b"\n") if line] if quoted else []
    lost = 0
    if len(lines) > len(table) + len(odd_rows):  # a quote was left open, and swallowed the next rows
        closed = b"\n".join(line for line in lines if line.count(b'"') % 2 == 0) + b"\n"
        table, odd_rows = _cells(closed, header, list(places.values()), quoted)
        lost = len(lines) - len(table) - len(odd_rows)
    bad = [row for row in odd_rows if not (_NOISE.match(row) or (layout.footer and re.match(layout.footer, row)))]
    return Batch(
        {name: table[place].combine_chunks() for name, place in reversed(places.items())},
        header.decimal_comma,
        len(bad) + lost,
        f"{excerpt(bad[0])} does not have {len(header.names)} columns" if bad else "a quote is not closed",
    )


def _cells(text: bytes, header: Header, places: list[str], quoted: bool) -> tuple[pa.Table, list[str]]:
    """The columns at `places` as text, and the rows that have too many or too few."""
    odd_rows = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows.append(row.text)
        return "skip"

    names = [str(place) for place in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            quote_char='"' if quoted else False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=places,
            column_types=dict.fromkeys(places, pa.string()),
            null_values=BLANK_TEXTS,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, odd_rows
