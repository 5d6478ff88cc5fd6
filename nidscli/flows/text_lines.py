"""Columns as lines of CSV or JSON. Text stays text in a spreadsheet and a terminal.

Arrow's own writer puts every address in quotes, which gets in the way of cut, grep and awk.
"""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_present, map_matching, matches, scalar, text_bytes, to_numpy
from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import append_bytes, pattern
from nidscli.text import spreadsheet_text

_EXACT_FLOATS = 1 << 24
_LONGEST_NUMBER = 20
_NULL, _NUMBER = -1, -2  # in place of a text's length
_QUOTE, _MINUS, _ZERO = b'"-0'
_IS_CAREFUL_IN_CSV, _IS_CAREFUL_IN_JSON = (
    np.array([not 32 <= byte < 127 or byte in marks for byte in range(256)]) for marks in (b'",;', b'"\\')
)
_MAY_BEGIN_FORMULA = np.isin(np.arange(256), list(b" =+-@"))
_FLAGS = pattern(b"falsetrue")


class _Cells(NamedTuple):
    values: np.ndarray  # a number, or where a text starts in `characters`
    lengths: np.ndarray
    characters: np.ndarray = _FLAGS[:0]
    quoted: bool = False


def csv_lines(batch: dict[str, pa.Array]) -> memoryview:
    columns = (pc.binary_join(one, scalar(",")) if isinstance(one, pa.ListArray) else one for one in batch.values())
    cells = [_cells(column, _needs_care_in_csv, _csv_texts) for column in columns]
    return _lines(["", *[","] * (len(cells) - 1), "\n"], cells, "")


def json_lines(batch: dict[str, pa.Array]) -> memoryview:
    names = [("," if place else "{") + json.dumps(name) + ":" for place, name in enumerate(batch)]
    return _lines([*names, "}\n"], list(map(_json_cells, batch.values())), "null")


def _needs_care_in_csv(offsets: np.ndarray, characters: np.ndarray) -> bool:
    firsts = characters[offsets[:-1][offsets[:-1] < offsets[1:]]]
    return _has_any(characters, _IS_CAREFUL_IN_CSV) or bool(_MAY_BEGIN_FORMULA[firsts].any())


def _csv_texts(texts: pa.Array) -> pa.Array:
    texts = map_matching(texts, r'[^ -~]|(^|;)[ "]*[=+\-@]', spreadsheet_text)
    if not (chosen := matches(texts, '[",;]')).any():
        return texts
    return pc.if_else(from_numpy(chosen), _in_quotes(pc.replace_substring(texts, '"', '""')), texts)


def _json_cells(column: pa.Array) -> _Cells:
    if not isinstance(column, pa.ListArray):
        is_text = getattr(column.type, "value_type", column.type) == pa.string()
        cells = _cells(column, lambda _, characters: _has_any(characters, _IS_CAREFUL_IN_JSON), _json_texts)
        return cells._replace(quoted=is_text)
    column = pa.concat_arrays([column])  # a slice would bring the items of all other rows
    items = _in_quotes(_json_texts(column.values)) if column.type.value_type == pa.string() else column.values
    listed = pc.binary_join(
        pa.ListArray.from_arrays(column.offsets, items.cast(pa.string()), mask=column.is_null()), scalar(",")
    )
    return _as_they_are(pc.binary_join_element_wise(scalar("["), listed, scalar("]"), scalar("")))


def _json_texts(texts: pa.Array) -> pa.Array:
    return map_matching(texts, r'[^ -~]|["\\]', lambda text: json.dumps(text)[1:-1])


def _in_quotes(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(scalar('"'), texts, scalar('"'), scalar(""))


def _cells(
    column: pa.Array, needs_care: Callable[[np.ndarray, np.ndarray], bool], escape: Callable[[pa.Array], pa.Array]
) -> _Cells:
    if isinstance(column, pa.DictionaryArray) and len(column.dictionary) > len(column):
        column = column.dictionary_decode()
    if column.type == pa.string() and needs_care(*text_bytes(column)):
        column = column.dictionary_encode()  # each distinct text is escaped once
    if isinstance(column, pa.DictionaryArray):
        distinct, places = _as_they_are(escape(column.dictionary)), to_numpy(column.indices, np.int64, -1)
        return _Cells(
            np.append(distinct.values, 0)[places], np.append(distinct.lengths, _NULL)[places], distinct.characters
        )
    return _as_they_are(column)


def _as_they_are(column: pa.Array) -> _Cells:
    present = is_present(column)
    if column.type == pa.bool_():
        flags = to_numpy(column, np.int64, 0)
        return _Cells(5 * flags, np.where(present, 5 - flags, _NULL), _FLAGS)
    if pa.types.is_integer(column.type) or not present.any() or _has_whole_numbers(column):
        return _Cells(to_numpy(column, np.int64, 0), np.where(present, _NUMBER, _NULL))
    offsets, characters = text_bytes(column.cast(pa.string()))
    return _Cells(offsets[:-1], np.where(present, np.diff(offsets), _NULL), characters)


def _has_whole_numbers(column: pa.Array) -> bool:
    """Most floats are sizes, which are written several times faster as integers."""
    if not pa.types.is_floating(column.type):
        return False
    values = to_numpy(column, np.float64, 0)
    return bool((np.abs(values) < _EXACT_FLOATS).all() and (values == np.floor(values)).all())


def _lines(between: Sequence[str], columns: Sequence[_Cells], null: str) -> memoryview:
    """`between` stands before each cell, and after the last. A column without values becomes part of that text."""
    rows, fixed, kept = len(columns[0].values), [between[0]], []
    for cells, after in zip(columns, between[1:], strict=True):
        if (cells.lengths == _NULL).all():
            fixed[-1] += null + after
        else:
            kept.append(cells)
            fixed.append(after)
    parts = [*(pattern(text.encode()) for text in (*fixed, null)), *(cells.characters for cells in kept)]
    bounds = np.cumsum([0, *map(len, parts)])
    values, lengths = np.empty((len(kept), rows), np.int64), np.empty((len(kept), rows), np.int32)
    for place, (cells, origin) in enumerate(zip(kept, bounds[len(fixed) + 1 :], strict=False)):
        np.add(cells.values, origin if len(cells.characters) else 0, out=values[place])
        lengths[place] = cells.lengths
    room = rows * (bounds[len(fixed)] + (_LONGEST_NUMBER + 2) * len(kept)) + lengths.sum(dtype=np.int64)
    lines, quoted = np.empty(room, np.uint8), np.array([cells.quoted for cells in kept], bool)
    return lines[: _write_lines(values, lengths, quoted, np.concatenate(parts), bounds, lines)].data


@lean_kernel
def _has_any(characters: np.ndarray, is_sought: np.ndarray) -> bool:
    for at in range(characters.size):  # noqa: SIM110
        if is_sought[characters[at]]:
            return True
    return False


@subroutine
def _write_number(number: int, lines: np.ndarray, at: int) -> int:
    if number < 0:
        lines[at], at = _MINUS, at + 1
    left, ten = np.uint64(abs(number)), np.uint64(10)
    end, rest = at + 1, left // ten
    while rest:
        end, rest = end + 1, rest // ten
    for place in range(end - 1, at - 1, -1):
        lines[np.uint64(place)], left = np.uint64(_ZERO) + left % ten, left // ten
    return end


@lean_kernel
def _write_lines(
    values: np.ndarray,
    lengths: np.ndarray,
    quoted: np.ndarray,
    texts: np.ndarray,
    bounds: np.ndarray,
    lines: np.ndarray,
) -> int:
    """`texts` begins with what stands before each column and after the last, then null; `bounds` parts those."""
    at, (columns, rows) = int64(0), values.shape
    for row in range(rows):
        for column in range(columns):
            at = append_bytes(lines, at, texts[bounds[column] : bounds[column + 1]])
            value, length = values[column, row], lengths[column, row]
            if length == _NUMBER:
                at = _write_number(value, lines, at)
            elif length == _NULL:
                at = append_bytes(lines, at, texts[bounds[columns + 1] : bounds[columns + 2]])
            else:
                lines[at] = _QUOTE
                at = append_bytes(lines, at + quoted[column], texts[value : value + length])
                lines[at], at = _QUOTE, at + quoted[column]
        at = append_bytes(lines, at, texts[bounds[columns] : bounds[columns + 1]])
    return at
