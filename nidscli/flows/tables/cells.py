"""Cells as numbers. Arrow converts a clean column at once; any other is read one distinct value at a time."""

import math
import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, to_numpy

BLANK, BAD = math.nan, math.inf  # a cell that is empty, and one that cannot be read
BLANK_TEXTS = ("", "-", "(empty)", "NaN", "nan", "NA", "N/A", "n/a", "null", "NULL", "None", "<none>")

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([.,' \xa0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_TRIAL_CELLS = 32


def each_distinct(cells: pa.Array, parse: Callable[[str], float]) -> np.ndarray:
    texts, index = distinct(cells)
    return np.array([BLANK if (text := cell.strip()) in BLANK_TEXTS else parse(text) for cell in texts], float)[index]


def cast(cells: pa.Array, target: pa.DataType) -> pa.Array | None:
    """The text cells in the type `target`, or None if any is not plainly one."""
    for prepare in (lambda texts: texts, pc.ascii_trim_whitespace):
        with suppress(pa.ArrowInvalid):
            prepare(cells[:_TRIAL_CELLS]).cast(target)  # Arrow is slow to fail on a whole column
            return prepare(cells).cast(target)
    return None


def numbers(cells: pa.Array, decimal_comma: bool, *, whole: bool = False) -> np.ndarray:
    plain = cells
    if cells.type == pa.string():
        plain = cast(cells, pa.int64()) if whole or decimal_comma else cast(cells, pa.float64())
        if plain is None:
            return each_distinct(cells, lambda text: number(text, decimal_comma, whole=whole))
    elif not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return numbers(cells.cast(pa.string()), decimal_comma, whole=whole)
    values = to_numpy(plain, np.float64, BLANK)
    if pa.types.is_floating(plain.type):
        values[np.isinf(values)] = BLANK
        if whole:
            values[np.floor(values) < values] = BAD
    return values


def number(text: str, decimal_comma: bool = False, *, whole: bool = False) -> float:
    if grouped := _GROUPED.fullmatch(text):
        separator, point = grouped[1], "," if decimal_comma else "."
        if separator != point:
            text = text.replace(separator, "")
        elif whole:
            return BAD  # a count of 1.000 may be one or a thousand
    try:
        if text[:2].lower() == "0x":
            return float(int(text, 16))
        value = float(text.replace(",", ".") if decimal_comma else text)
    except (ValueError, OverflowError):
        return BAD
    return BLANK if not math.isfinite(value) else BAD if whole and not value.is_integer() else value
