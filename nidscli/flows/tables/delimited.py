"""Text with a row on each line: finding its header and separator, and cutting it into cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nidscli.arrow import from_texts, matches, whole
from nidscli.flows.tables.cells import BLANK_TEXTS
from nidscli.flows.tables.layout import Layout, key
from nidscli.flows.tables.lines import TWO_ADDRESSES, join_lines
from nidscli.flows.tables.sources import (
    BYTE_ORDER_MARK,
    CARRIERS,
    MAX_COLUMNS,
    Cutting,
    RowBatch,
    first_fit,
    wanted_keys,
)

_SEPARATORS = ",\t;| "
_LINES_SEARCHED = 50
_LONGEST_NAME = 200
_DIRECTIVE = re.compile(  # Zeek's, and those of Windows
    r'"?#(separator|set_separator|empty_field|unset_field|path|open|close|fields|types|Version|Software|Time Format)\b'
)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's error
_NUMBER_CELL = re.compile(r"[,;|\t ]\d+[,;|\t ]")
_BLANK_ROW = re.compile(rb"(?m)^(?:[ \t,;|\"-]|NaN|nan|NA|N/A|n/a|null|NULL|None)+$|^# .*|^```.*")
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
    kind: str = ""  # Zeek's #path
    carrier: str = ""  # the key of the column that holds a log's lines


def split(line: str, separator: str) -> list[str]:
    if line.startswith("#fields\t"):  # IoT-23 adds its labels to Zeek's logs with three spaces instead of a tab
        line = line.replace("   ", "\t")
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []
    return cells[1:] if cells[:1] in (["#fields"], ["#Fields:"]) else cells


def find_header(lines: list[str], layouts: Collection[Layout]) -> tuple[Layout, Header] | None:
    """The first line that is the header of one of `layouts`, or a row of one that is published without."""
    if lines[0].startswith("#separator") and (header := zeek_header(lines)):
        fit = first_fit(layouts, set(map(key, header.names)))
        return fit and (fit[0], _fitted(header, lines, fit[0]))
    telling = set().union(*(layout.telling_keys for layout in layouts))
    headless = [layout for layout in layouts if layout.row]
    for number, line in enumerate(lines[:_LINES_SEARCHED]):
        for separator in filter(line.__contains__, _SEPARATORS) if '":' not in line else ():  # JSON has names too
            cells = split(line, separator)
            if len(cells) > MAX_COLUMNS:
                continue
            keys = {key(cell) for cell in cells if len(cell) < _LONGEST_NAME and not cell[:1].isdigit()}
            if keys & telling and (fit := first_fit(layouts, keys)):
                if not fit[1] or len(cells) > 2 or line.startswith("#fields"):
                    return fit[0], _fitted(Header(cells, separator, line, number), lines, fit[0])
                continue
            width = len(cells) - (not cells[-1]) if cells else 0
            for layout in headless:
                # KDD Cup files lack the last column of NSL-KDD's.
                lacking = len(layout.header) - width
                as_wide = lacking <= 1 and (lacking >= 0 or layout.more_columns)
                if as_wide and re.match(layout.row, _bare_cells(line.encode(), separator).decode()):
                    names = (layout.header + [""] * len(cells))[: len(cells)]
                    return layout, _fitted(Header(names, separator, "", number), lines, layout)
    return None


def _bare_cells(text: bytes, separator: str) -> bytes:
    """Rows as a layout's `row` describes them."""
    commas = bytes.maketrans(b"," + separator.encode(), b".,")
    return text.translate(commas, b'" '.replace(separator.encode(), b""))


def _split_by_fit(text: bytes, separator: str, layout: Layout) -> tuple[bytes, list[str]]:
    """The rows that are in the layout's order, and the others. With no header, only its values can tell a row's."""
    rows = pc.split_pattern(from_texts([_bare_cells(text, separator).decode()]), "\n").flatten()
    fits = matches(rows, f"^(?:{layout.row})|^$", ignore_case=True)
    if fits.all():
        return text, []
    lines = text.split(b"\n")
    return b"\n".join(compress(lines, fits)) or b"\n", [line.decode() for line in compress(lines, ~fits)]


def zeek_header(lines: list[str]) -> Header | None:
    """That of any log in Zeek's format."""
    for number, line in enumerate(lines[:_LINES_SEARCHED]) if lines[0].startswith("#separator") else ():
        if line.startswith("#fields\t"):
            header = Header(split(line, "\t")[:MAX_COLUMNS], "\t", line, number)
            return replace(header, kind=_zeek_path(lines[:number], header))
    return None


def carrier_header(lines: list[str]) -> Header | None:
    """That of an export in which one column holds the lines of a log, as CloudWatch's and Splunk's do."""
    for separator in filter(lines[0].__contains__, ",;\t"):
        names = split(lines[0], separator)
        if len(names) <= MAX_COLUMNS and (carrier := next(filter(set(map(key, names)).__contains__, CARRIERS), "")):
            return Header(names, separator, lines[0], 0, carrier=carrier)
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


def _fitted(header: Header, lines: list[str], layout: Layout) -> Header:
    """The header with what the first rows show: empty columns at the end, and how numbers are written."""
    names = header.names
    # What stands above it is a title only if it cannot be a row: that may be a damaged one, or the file was sorted.
    above = lines[: header.title_lines]
    filled = np.array([0 if _COMMENT.match(line) else sum(map(bool, split(line, header.separator))) for line in above])
    may_be_rows = filled > 0.7 * len(names)
    if (filled > 2).any():
        may_be_rows |= (filled > 2) & matches(from_texts(above), TWO_ADDRESSES)
    titles = int(np.append(may_be_rows, True).argmax())
    sample = lines[header.title_lines + bool(header.line) :][: 4 if header.line.startswith("#fields\t") else 200]
    rows = [split(line, header.separator) for line in sample if not line.startswith("#") and not _NOISE.match(line)]
    for width, _ in Counter(map(len, rows)).most_common(1):
        if width == len(names) + 1 and layout.unnamed_after in names and all(row[-1] for row in rows if row):
            place = names.index(layout.unnamed_after) + 1
            names = [*names[:place], "", *names[place:]]
        elif not any(names[width:]) and not any(any(row[len(names) :]) for row in rows if len(row) == width):
            names = (names + [""] * width)[:width]
    cells = [cell for row in rows for cell in row if "," in cell and len(cell) < 40]
    commas = any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS_COMMA.fullmatch(cell) for cell in cells)
    return replace(header, names=names, title_lines=titles, decimal_comma=commas, kind=_zeek_path(above, header))


def _zeek_path(lines: list[str], header: Header) -> str:
    paths = (split(line, header.separator)[1:2] for line in reversed(lines) if line.lstrip('"').startswith("#path"))
    return "".join(next(paths, ()))


class DelimitedCutter:
    """Logs are often joined end to end, and each may have other columns."""

    block_end, in_threads = b"\n", True

    def __init__(self, header: Header, layout: Layout | None, layouts: Collection[Layout], all_columns: bool) -> None:
        self.header, self.layout, self.layouts, self.all_columns = header, layout, layouts, all_columns
        self.titles = header.title_lines
        needed = {key(name) for name in layout.needs} if layout else set()
        names = [name for name in header.names if key(name) in needed]
        names = [] if header.line.startswith("#fields\t") else names  # Zeek's headers are found by their mark
        self.header_word = max(names, key=len, default="").encode()

    def cuttings(self, block: bytes, last: bool) -> Iterator[Cutting]:
        if self.titles:
            *above, block = block.split(b"\n", self.titles)
            self.titles -= len(above)
        if self.header.line.startswith("#Fields:"):
            block = block.replace(b"\0", b"")  # Windows pads its log with them
        if self.layout and self.layout.footer:
            start = block.rfind(b"\n", 0, max(len(block) - 1024, 0)) + 1
            block = block[:start] + re.sub(b"(?m)^(?:" + self.layout.footer.encode() + b").*", b"", block[start:])
        pieces, position = [], 0
        for start, end in self._lines_of_interest(block):
            before = self.header, self.layout
            if self._take_heading(block[start:end].removeprefix(BYTE_ORDER_MARK).decode(), block[end : end + 8192]):
                pieces.append(block[position:start])
                position = end
                if before[0] is not self.header:
                    yield partial(_parse, b"".join(pieces), *before, self.all_columns)
                    pieces = []
        yield partial(_parse, b"".join([*pieces, block[position:]]), self.header, self.layout, self.all_columns)

    def _lines_of_interest(self, block: bytes) -> list[tuple[int, int]]:
        """Those that may be a header or a directive. This is far quicker than a search by an expression."""
        found = set()
        for word in {b"#", self.header_word} - {b""}:
            end = 0
            while (at := block.find(word, end)) >= 0:
                end = block.find(b"\n", at) % (len(block) + 1)
                found.add((block.rfind(b"\n", 0, at) + 1, end))
        return sorted(found)

    def _take_heading(self, line: str, following: bytes) -> bool:
        """Whether the line is no row. A header takes effect."""
        header, separator = self.header, self.header.separator
        directive = _DIRECTIVE.match(line)
        if line == header.line:
            return True
        if directive and directive[1] == "path":
            self.header = replace(header, kind=_zeek_path([line], header))
        elif directive and directive[1] == "separator":
            self.header = replace(header, kind="")
        elif directive and directive[1] == "fields":
            self.header = replace(header, names=split(line, separator)[:MAX_COLUMNS], line=line)
            self.layout, _ = first_fit(self.layouts, set(map(key, self.header.names))) or (None, "")
        elif self.header_word and self.header_word.decode() in line and not _NUMBER_CELL.search(line):
            lines = [line, *following.decode(errors="replace").split("\n")[1:-1]]
            if (found := find_header(lines, self.layouts)) and found[1].line == line:
                self.layout, self.header = found
                return True
        return bool(directive)


def _parse(text: bytes, header: Header, layout: Layout | None, all_columns: bool) -> RowBatch:
    zeek = header.line.startswith("#fields\t")
    if zeek and "   " in header.line:
        text = text.replace(b"   ", b"\t")
    if not text or text.isspace():
        return RowBatch(layout=layout, kind=header.kind, odd_from_program=zeek)
    if not layout and not header.carrier:
        return RowBatch(
            kind=header.kind, odd_lines=text, odd_fault="is a row of no known Zeek log", odd_from_program=zeek
        )
    ended = text.endswith(b"\n")
    text = text if ended else text + b"\n"
    if header.line and not zeek and (header.carrier or not layout or not layout.needs):  # no word finds its repeats
        text = text.replace(header.line.encode() + b"\n", b"") or b"\n"
    text = text.replace(BYTE_ORDER_MARK, b"") if BYTE_ORDER_MARK[:1] in text else text
    keys = [key(name) for name in header.names]
    kind = "" if not layout or layout.fits(set(keys)) else header.kind or layout.kind_of(set(keys)) or ""
    wanted = wanted_keys(layout, kind, dict.fromkeys(filter(None, keys)), all_columns) if layout else [header.carrier]
    places = [str(keys.index(name)) for name in wanted] or ["0"]
    blanks = ("-", "") if layout and not layout.is_flow(kind) else BLANK_TEXTS  # a query may well be for "null"
    last_line = text[text.rfind(b"\n", 0, -1) + 1 : -1].decode(errors="replace")
    text, misfits = _split_by_fit(text, header.separator, layout) if layout and not header.line else (text, [])
    quoted = not zeek and b'"' in text
    table, odd_rows = _cells(text, header, places, quoted, blanks)
    lines = [line for line in text.split(b"\n") if line] if quoted else []
    lost = 0
    if len(lines) > len(table) + len(odd_rows):  # a quote was left open, and swallowed the next rows
        closed = b"\n".join(line for line in lines if line.count(b'"') % 2 == 0) + b"\n"
        table, odd_rows = _cells(closed, header, places, quoted, blanks)
        lost = len(lines) - len(table) - len(odd_rows)
    open_cell = None if ended or last_line in (*odd_rows[-1:], *misfits[-1:]) or last_line.endswith('"') else keys[-1]
    odd_rows = misfits + odd_rows
    footer = layout.footer if layout else ""
    odd = "".join(f"{row}\n" for row in odd_rows if not (_NOISE.match(row) or (footer and re.match(footer, row))))
    batch = RowBatch(
        bad_rows=lost,
        fault="a quote is not closed",
        odd_lines=odd.encode(),
        odd_fault=f"does not have {len(header.names)} columns" + " in the order of the rows before it" * bool(misfits),
    )
    if not layout:
        return replace(batch, odd_lines=join_lines(whole(table[0])) + batch.odd_lines, odd_fault=RowBatch.odd_fault)
    columns = {name: whole(table[place]) for name, place in zip(wanted, places, strict=False)}
    if header.separator == "|":  # rwcut pads its columns
        columns = {name: pc.ascii_trim_whitespace(cells) for name, cells in columns.items()}
    return replace(
        batch,
        layout=layout,
        rows=len(table),
        columns=columns,
        names={name: header.names[keys.index(name)] for name in wanted},
        kind=kind,
        delimited=True,
        decimal_comma=header.decimal_comma,
        open_cell=open_cell,
        count_blank_rows=lambda: len(_BLANK_ROW.findall(text)),
    )


def _cells(
    text: bytes, header: Header, places: list[str], quoted: bool, blanks: Collection[str]
) -> tuple[pa.Table, list[str]]:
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
            null_values=blanks,
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return table, odd_rows
