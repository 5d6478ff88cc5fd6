"""Reads lists of indicators: one on each line, or in the columns of a CSV file."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, from_texts, matches, to_numpy
from nidscli.errors import InputError
from nidscli.findings.ioc.entries import Kind, classify, in_slices, part
from nidscli.flows.streams import open_stream
from nidscli.text import printable, shortened

MAX_BYTES = 1 << 29
_SAMPLE_LINES = 200
_MOST_COLUMNS = 100
_SEPARATORS = ",;\t|"
_SILENT = r"^(#|//|!|;.*[^;\s]|sep=.$|[\s,;|\"]*$)"  # comments and empty rows
_NAMED = re.compile(
    r"(?i)\W*((dst|dest|destination|c2|ioc|indicator|file)[ _-]?)?(indicators?|iocs?|values?|observables?|ips?|ipv[46]"
    r"|(ip[ _-]?)?address(es)?|cidrs?|networks?|domains?|host(name)?s?|fqdn|urls?|sha[_-]?256|hash(es)?|ja4)"
    r"([ _-]?(value|hash|name|fingerprint))?\W*"
)
_ABOUT = re.compile(r"(?i)ref|link|source|report|author|file.?name|comment|descr|note|malware|tag")
_HEADING = re.compile(r"[^\d.:]*\d{0,3}[^\d.:]*")
_SINK = r"(0\.0\.0\.0|127\.0\.0\.1|::1?)"  # a hosts file sends the listed names to these
_OWN_NAMES = r"\s(localhost\S*|local|broadcasthost|ip6-[a-z]+|0\.0\.0\.0)$"  # and begins with these

Cells = tuple[pa.Array, np.ndarray]  # texts, and the line of each, from 0


@dataclass(frozen=True)
class IndicatorList:
    path: str
    texts: pa.Array  # in the plain form of entries.py
    kinds: np.ndarray
    lines: np.ndarray  # from 1

    def of(self, kind: Kind) -> tuple[pa.Array, np.ndarray]:
        """Those entries' texts and numbers."""
        chosen = self.kinds == kind
        return self.texts.filter(from_numpy(chosen)), np.flatnonzero(chosen)

    @property
    def has_hashes(self) -> bool:
        return bool((self.kinds == Kind.SHA256).any())


def read_list(path: Path) -> IndicatorList:
    written = pc.split_pattern(from_texts([_text(path)]), "\n").flatten()
    lines = _trimmed(written)
    spoken = np.flatnonzero(~matches(lines, _SILENT))
    if not len(spoken):
        raise InputError(path, "the list holds no indicators")
    sample = written.take(from_numpy(spoken[:_SAMPLE_LINES])).to_pylist()
    if separator := _separator(sample):
        try:
            cells, places = _table_cells(written, spoken, separator)
        except csv.Error as error:
            raise InputError(path, f"it is not valid CSV: {error}") from error
        texts, kinds = classify(cells)
    else:
        places = spoken[bool(_NAMED.fullmatch(sample[0])) :]
        texts, kinds, places = _line_entries(_chosen(lines, places), places)
    is_entry, has_entry = kinds != Kind.NONE, np.zeros(len(lines), bool)
    has_entry[places[is_entry]] = True
    if len(faulty := np.unique(places[~has_entry[places]])):
        raise InputError(path, _complaint(lines[faulty[0]].as_py(), faulty))
    if not is_entry.any():
        raise InputError(path, "the list holds no indicators")
    return IndicatorList(str(path), texts.filter(from_numpy(is_entry)), kinds[is_entry], places[is_entry] + 1)


def _chosen(lines: pa.Array, places: np.ndarray) -> pa.Array:
    """`places` ascend. Mostly they are all below a heading, and need no copy."""
    is_run = len(places) and places[-1] - places[0] == len(places) - 1
    return lines[places[0] : places[-1] + 1] if is_run else lines.take(from_numpy(places))


def _trimmed(texts: pa.Array) -> pa.Array:
    is_ascii = pc.all(pc.string_is_ascii(texts)).as_py()
    return pc.ascii_trim_whitespace(texts) if is_ascii else pc.utf8_trim_whitespace(texts)  # which is far slower


def _text(path: Path) -> str:
    content = bytearray()
    with open_stream(str(path)) as stream:
        while piece := stream.read(1 << 20):
            content += piece
            if len(content) > MAX_BYTES:
                raise InputError(path, f"a list may hold at most {MAX_BYTES >> 20} MiB")
    if b"\0" in content:
        raise InputError(path, "it is not UTF-8 text; save the list as that")
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()


def _complaint(line: str, faulty: np.ndarray) -> str:
    more = f" (nor are {len(faulty) - 1:,} more)" if len(faulty) > 1 else ""
    is_other_hash = re.search(r"(?i)\b([0-9a-f]{8}){4,5}\b", line)
    return (
        f"line {faulty[0] + 1} is not an address, network, domain, URL, JA4 or SHA-256{more}: "
        f"'{printable(shortened(line, 100))}'. {'MD5, SHA-1 and JA3 are not matched. ' if is_other_hash else ''}"
        "Correct it, or begin it with #"
    )


def _separator(sample: list[str]) -> str | None:
    """The one that nearly every line has, but for a title. URLs hold them too, but then the whole line is an entry."""
    if any(re.match(rf"{_SINK}\s+\w", line) for line in sample):
        return None
    counts = {separator: sum(separator in line for line in sample) for separator in _SEPARATORS}
    separator = max(counts, key=counts.__getitem__)
    widths = {line.count(separator) for line in sample}
    if (len(sample) == 1 or len(widths) > 1) and classify(from_texts(sample))[1].all():
        return None
    return separator if counts[separator] > len(sample) / 2 else None


def _line_entries(lines: pa.Array, places: np.ndarray) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """A line that is not one entry may be several, one with a remark, or a line of a hosts file."""
    texts, kinds = classify(lines)
    if kinds.all():
        return texts, kinds, places
    unusual = np.flatnonzero(kinds == Kind.NONE)
    bare = lines.take(from_numpy(unusual))
    for mark in ",;|\t":
        bare = pc.replace_substring(bare, mark, " ")
    bare = pc.ascii_trim_whitespace(part(part(bare, " #", 0), " //", 0))
    split = pc.ascii_split_whitespace(bare)
    words, counts = split.flatten(), to_numpy(pc.list_value_length(split), np.int64, 0)
    line, starts = np.repeat(np.arange(len(unusual)), counts), np.cumsum(counts) - counts
    is_sink = matches(bare, rf"^{_SINK}\s")
    is_first = np.arange(len(words)) == starts[line]
    words, word_kinds = classify(words)
    all_entries = np.logical_and.reduceat(word_kinds != Kind.NONE, starts)
    is_kept = np.where(is_sink[line], ~is_first, is_first | all_entries[line])
    is_kept &= ~matches(bare, rf"^[0-9a-f.:]+(%\w+)?\s*{_OWN_NAMES}")[line]
    is_whole = kinds != Kind.NONE
    return (
        pa.concat_arrays([texts.filter(from_numpy(is_whole)), words.filter(from_numpy(is_kept))]),
        np.append(kinds[is_whole], word_kinds[is_kept]),
        np.append(places[is_whole], places[unusual][line][is_kept]),
    )


def _table_cells(lines: pa.Array, spoken: np.ndarray, separator: str) -> Cells:
    """The cells of the columns that hold indicators, below the header."""
    raw = _chosen(lines, spoken)
    sample = list(_rows(raw[:_SAMPLE_LINES], separator, is_whole=False))
    width = min(max(len(row) for _, row in sample), _MOST_COLUMNS)
    grid = [[*map(str.strip, row[:width]), *[""] * (width - len(row))] for _, row in sample]
    is_entry = classify(from_texts([cell for row in grid for cell in row]))[1].reshape(-1, width) != Kind.NONE
    first = int(is_entry.any(axis=1).argmax())
    columns = np.flatnonzero(
        2 * is_entry.sum(axis=0) >= np.maximum((np.array(grid[first:]) != "").sum(axis=0), 1)
    ).tolist()
    columns = columns or [int(is_entry.sum(axis=0).argmax())]
    headings = (at for at in reversed(range(first)) if _is_header(grid[at], columns))
    if (header := next(headings, None)) is not None:
        names, start = grid[header], sample[header + 1][0]
    else:  # some feeds put theirs among the comments
        above = lines[max(spoken[0] - 1, 0) : spoken[0]].to_pylist()
        names, start = next(csv.reader([line.lstrip("# ") for line in above], delimiter=separator), []), 0
    if len(names) >= width:
        named = [column for column in columns if _NAMED.fullmatch(names[column])]
        columns = named or [column for column in columns if not _ABOUT.search(names[column])] or columns
    cells, rows = _cells(raw[start:], separator, columns)
    return _trimmed(cells), spoken[start:][rows]


def _is_header(row: list[str], columns: Sequence[int]) -> bool:
    """Only a title may stand above it, so a first entry that is misspelt must not pass for one."""
    is_worded = sum(map(bool, row)) > 1 and all(_HEADING.fullmatch(row[column]) for column in columns)
    return is_worded or any(_NAMED.fullmatch(row[column]) for column in columns)


def _rows(lines: pa.Array, separator: str, is_whole: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each with the line on which it begins. A quoted cell may have several."""
    reader, start = csv.reader([*lines.to_pylist(), ""], delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        if row and reader.line_num > len(lines) and is_whole:
            raise csv.Error(f"the quotation mark in '{printable(shortened(lines[start].as_py(), 60))}' is never closed")
        if row:
            yield start, row
        start = reader.line_num


def _cells(lines: pa.Array, separator: str, columns: Sequence[int]) -> Cells:
    """Arrow splits the lines in which quotes change nothing, and the csv module the others."""
    mark = re.escape(separator)
    cell = rf'(\s*"[^"{mark}]*"\s*|[^"{mark}]*)'
    start = f"^({cell}{mark}){{{max(columns)}}}{cell}({mark}|$)"
    all_closed = not (to_numpy(pc.count_substring(lines, '"'), np.int32, 0) % 2).any()

    def split(some: pa.Array) -> tuple[np.ndarray, pa.Array]:
        is_simple = matches(some, start) & all_closed
        cells = pc.split_pattern(_chosen(some, np.flatnonzero(is_simple)), separator, max_splits=max(columns) + 1)
        places = to_numpy(cells.offsets, np.int64, 0)[:-1, None] + columns
        return is_simple, pc.ascii_trim(cells.flatten().take(from_numpy(places.ravel())), '" \t')

    masks, quick = zip(*in_slices(split, lines), strict=True)
    simple, others = np.flatnonzero(np.concatenate(masks)), np.flatnonzero(~np.concatenate(masks))
    rows = list(_rows(lines.take(from_numpy(others)), separator))
    slow = from_texts([row[column] if column < len(row) else "" for _, row in rows for column in columns])
    places = np.append(simple, others[[start for start, _ in rows]])
    return pa.concat_arrays([*quick, slow]), np.repeat(places, len(columns))
