"""The shape of texts: how long they are, what they are made of, and how unlike words."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, matches, scalar, to_numpy
from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.features.domains import stored
from nidscli.flows.host_keys import text_keys

COST_A_BIT = 16  # of the table of trigram costs
SYMBOLS = 28  # anything else, a digit, and the letters
SYMBOL_OF_BYTE = np.zeros(256, np.uint8)
SYMBOL_OF_BYTE[ord("0") : ord("9") + 1] = 1
SYMBOL_OF_BYTE[ord("a") : ord("z") + 1] = SYMBOL_OF_BYTE[ord("A") : ord("Z") + 1] = np.arange(2, SYMBOLS)
_ODD_COST = 7 * COST_A_BIT  # few characters of real names cost more
_IS_SYNTAX = np.isin(np.arange(256), list(b"'\"`<>(){}[];|$\\*!"))
_DIGIT, _LOWER, _UPPER = 1, 2, 3

SHAPE = np.dtype(
    [
        (name, np.int32)
        for name in (
            "length",
            "digits",
            "dots",
            "slashes",
            "commas",
            "assignments",
            "syntax",  # quotes, brackets and the like
            "longest_word",  # of letters and digits
            "switches",  # inside words: between digits and letters, and from lower to upper case
            "odd",  # characters that seldom follow the two before them in a real name
            "cost",  # the mean surprise of a letter or digit
        )
    ]
)


class Texts:
    """A column of texts. Each distinct one is looked at once, and results have an entry for each row."""

    def __init__(self, values: pa.Array, index: np.ndarray) -> None:
        self.values, self.index = values, index

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> "Texts":
        """Null reads as the empty text, which is the last value."""
        encoded = (column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column).dictionary_encode()
        values = pa.concat_arrays([encoded.dictionary, pa.repeat(scalar(""), 1)])
        return cls(values, to_numpy(encoded.indices, np.int32, len(values) - 1))

    @property
    def known(self) -> np.ndarray:
        return self.index != len(self.values) - 1

    @property
    def present(self) -> np.ndarray:
        return np.diff(self._buffers[0])[self.index] > 0

    @property
    def key(self) -> np.ndarray:
        """A hash, which unlike `index` is the same in every segment."""
        hashes = text_keys(self.values)
        hashes[-1:] = 0  # null is not the empty text
        return hashes[self.index]

    def matches(self, pattern: str, among: np.ndarray | None = None) -> np.ndarray:
        """By RE2, whose time is linear in the text. Rows outside the mask `among` need not be tried."""
        if among is None:
            return matches(self.values, pattern)[self.index]
        tried, found = np.unique(self.index[among]), np.zeros(len(self.values), bool)
        if len(tried):
            found[tried] = matches(self.values.take(from_numpy(tried)), pattern)
        return found[self.index]

    def without(self, rows: np.ndarray) -> "Texts":
        """With null in the rows of this mask, and only the values that are left."""
        used, index = np.unique_inverse(
            np.append(np.where(rows, len(self.values) - 1, self.index), len(self.values) - 1)
        )
        return Texts(self.values.take(from_numpy(used)), index[:-1])

    def rewritten(self, pattern: str, replacement: str = "") -> "Texts":
        return Texts(pc.replace_substring_regex(self.values, pattern, replacement), self.index)

    def unquoted(self) -> "Texts":
        """In lower case, with percent-escapes undone, twice over since attackers escape them again."""
        offsets, data = self._buffers
        ends, plain = np.zeros(len(offsets), np.int32), np.empty(len(data), np.uint8)
        _unquote(offsets, data, ends, plain)
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(plain)]
        return Texts(pa.Array.from_buffers(pa.string(), len(self.values), buffers), self.index)

    def __getitem__(self, measure: str) -> np.ndarray:
        return self._shapes[measure][self.index]

    @cached_property
    def _shapes(self) -> np.ndarray:
        shapes = np.zeros(len(self.values), SHAPE)
        _measure(*self._buffers, stored("trigram_costs"), shapes)
        return shapes

    @cached_property
    def _buffers(self) -> tuple[np.ndarray, np.ndarray]:
        _, offsets, data = self.values.buffers()
        places = np.frombuffer(offsets, np.int32)[self.values.offset :][: len(self.values) + 1]
        return places.copy(), np.frombuffer(data or b"", np.uint8).copy()


@lean_kernel
def _measure(offsets: np.ndarray, data: np.ndarray, costs: np.ndarray, shapes: np.ndarray) -> None:
    for row in range(shapes.size):
        shape = shapes[row]
        before, word, last_kind, cost, letters = int64(0), 0, 0, 0, 0
        for byte in data[offsets[row] : offsets[row + 1]]:
            symbol = int64(SYMBOL_OF_BYTE[byte])
            kind = 0 if symbol == 0 else _DIGIT if symbol == 1 else _LOWER if byte >= ord("a") else _UPPER
            word = word + 1 if kind else 0
            if kind:
                surprise = int64(costs[before * SYMBOLS + symbol])
                cost, letters = cost + surprise, letters + 1
                shape.odd += surprise >= _ODD_COST
                shape.switches += (word > 1) & (kind != last_kind) & ((last_kind != _UPPER) | (kind == _DIGIT))
            before, last_kind = (before % SYMBOLS * SYMBOLS + symbol if kind else 0), kind
            shape.longest_word = max(shape.longest_word, word)
            shape.digits += kind == _DIGIT
            shape.dots += byte == ord(".")
            shape.slashes += byte == ord("/")
            shape.commas += byte == ord(",")
            shape.assignments += byte == ord("=")
            shape.syntax += _IS_SYNTAX[byte]
        shape.length, shape.cost = offsets[row + 1] - offsets[row], cost // max(letters, 1)


@subroutine
def _hex_digit(byte: int) -> int:
    lower = byte | 32
    return byte - ord("0") if ord("0") <= byte <= ord("9") else lower - 87 if ord("a") <= lower <= ord("f") else -256


@lean_kernel
def _unquote(offsets: np.ndarray, data: np.ndarray, ends: np.ndarray, plain: np.ndarray) -> None:
    size = 0
    for row in range(offsets.size - 1):
        at, end = int64(offsets[row]), int64(offsets[row + 1])
        while at < end:
            byte, at = int64(data[at]), at + 1
            byte = ord(" ") if byte == ord("+") else byte
            for _ in range(2):
                if byte == ord("%") and at + 1 < end:
                    escaped = 16 * _hex_digit(int64(data[at])) + _hex_digit(int64(data[at + 1]))
                    if escaped >= 0:
                        byte, at = escaped, at + 2
            # Only ASCII is kept, so that the result is valid UTF-8.
            plain[size] = ord("?") if byte > 127 else byte | 32 if ord("A") <= byte <= ord("Z") else byte
            size += 1
        ends[row + 1] = size
