"""Finds the named values in JSON, and in lines of key=value pairs, without building any object.

Arrow's JSON reader needs one fixed type for each member and a row on each line. Logs keep to neither.
"""

import json
from dataclasses import dataclass

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nidscli.compiled import int64, lean_kernel, subroutine

MAX_DEPTH = 64
MAX_PATHS = 1 << 13
OBJECT, LIST, SCALAR, NULL = range(4)
ROOT, UNNAMED = 0, 1  # the paths of a whole document, and of whatever comes after MAX_PATHS others
OTHER_TEXT = -1  # in place of a path: a line that holds no document

_PATH, _START, _END = 0, 1, 2  # the rows of the tokens
_PARENT, _TYPE, _NAME_START, _NAME_END = 0, 1, 2, 3  # the columns of the paths; the root's parent holds their number
_WHOLE, _BROKEN, _UNFINISHED = 0, 1, 2
_NEWLINE, _TAB, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON, _EQUALS = b'\n\t "\\,:='
_OPEN_BRACE, _CLOSE_BRACE, _OPEN_BRACKET, _CLOSE_BRACKET, _LETTER_N = b"{}[]n"
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_EACH_BYTE, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_SLOT_SHIFT = np.uint64(64 - MAX_PATHS.bit_length())


def _byte_set(members: bytes) -> np.ndarray:
    return np.isin(np.arange(256), list(members))


_BEGINS_SCALAR = _byte_set(b"-0123456789tfnNI")
_ENDS_SCALAR = _byte_set(b' \t\n,}]{["')
_ENDS_PAIR = _byte_set(b' \t\n,"')


class Paths:
    """The places at which values stand, numbered as they are met. A list's elements have the empty name."""

    def __init__(self) -> None:
        self.table = np.zeros((MAX_PATHS, 4), np.int32)
        self.table[ROOT, _PARENT], self.table[UNNAMED, _TYPE] = 2, SCALAR
        self.slots = np.zeros((2 * MAX_PATHS, 2), np.uint64)  # a hash table: each slot has a hash and a path
        self.names, self.parents, self.types = ["", "?"], [ROOT, ROOT], [OBJECT, SCALAR]

    def learn(self, text: bytes) -> None:
        """Take the names of the paths that were new in `text`."""
        for parent, kind, start, end in self.table[len(self.names) : self.table[ROOT, _PARENT]].tolist():
            self.names.append(unescaped(text[start:end].decode(errors="replace")))
            self.parents.append(parent)
            self.types.append(kind)


def unescaped(text: str) -> str:
    try:
        return json.loads(f'"{text}"', strict=False) if "\\" in text else text
    except ValueError:
        return text


@dataclass(frozen=True)
class Tokens:
    """Objects, lists and scalars in the order in which they begin. A string is without its quotes."""

    text: bytes
    paths: np.ndarray
    starts: np.ndarray
    ends: np.ndarray  # of one that is never closed: minus the place at which it broke off

    def before(self, place: int) -> "Tokens":
        count = np.searchsorted(self.starts, np.int32(place))  # a Python int would widen them all
        return Tokens(self.text, self.paths[:count], self.starts[:count], self.ends[:count])

    def by_path(self, path_count: int) -> tuple[np.ndarray, np.ndarray]:
        """The tokens in the order of their paths, and where those of each path begin, from OTHER_TEXT on."""
        order, bounds = np.empty(len(self.paths), np.int64), np.zeros(path_count + 3, np.int64)
        _counting_sort(self.paths, order, bounds)
        return order, bounds

    def sums(self, weights: np.ndarray, first: np.ndarray, past: np.ndarray) -> np.ndarray:
        """For each run of tokens, the sum of their paths' weights."""
        sums = np.zeros(len(first), np.uint64)
        _add_weights(self.paths, weights, first, past, sums)
        return sums


def json_tokens(text: bytes, paths: Paths, last: bool) -> tuple[Tokens, int]:
    """The tokens, and where the document or line begins that goes on after `text`. Text before a brace is passed."""
    tokens = np.empty((3, len(text) + 1), np.int32)
    stack = np.empty(MAX_DEPTH, np.int64)
    count, rest = _scan_json(np.frombuffer(text, np.uint8), last, paths.table, paths.slots, tokens, stack)
    paths.learn(text)
    return Tokens(text, *tokens[:, :count]), rest


def pair_tokens(text: bytes, paths: Paths) -> Tokens:
    """Each line as an object."""
    tokens = np.empty((3, len(text) + 1), np.int32)
    count = _scan_pairs(np.frombuffer(text, np.uint8), paths.table, paths.slots, tokens)
    paths.learn(text)
    return Tokens(text, *tokens[:, :count])


@lean_kernel
def _counting_sort(paths: np.ndarray, order: np.ndarray, bounds: np.ndarray) -> None:
    for path in paths:
        bounds[path + 3] += 1
    for place in range(1, len(bounds)):
        bounds[place] += bounds[place - 1]
    for token, path in enumerate(paths):
        order[bounds[path + 2]] = token
        bounds[path + 2] += 1


@lean_kernel
def _add_weights(paths: np.ndarray, weights: np.ndarray, first: np.ndarray, past: np.ndarray, sums: np.ndarray) -> None:
    for run in range(len(first)):
        for token in range(first[run], past[run]):
            sums[run] += weights[paths[token]]


@subroutine
def _byte(text: np.ndarray, at: int) -> int:
    """A line end past the text's end. The unsigned index spares the check for negative ones."""
    return text[np.uint64(at)] if at < len(text) else np.uint8(_NEWLINE)  # type: ignore[return-value]


@subroutine
def _word(text: np.ndarray, at: int) -> np.uint64:
    """Eight bytes, with the first as the lowest. The compiler makes this one load."""
    word = np.uint64(0)
    if at + 8 <= len(text):
        for place in range(8):
            word |= np.uint64(text[np.uint64(at) + np.uint64(place)]) << np.uint64(8 * place)
    else:
        for place in range(8):
            word |= np.uint64(_byte(text, at + place)) << np.uint64(8 * place)
    return word


@subroutine
def _places_of(word: np.uint64, byte: int) -> np.uint64:
    """Zero if the byte is not in the word. Otherwise its lowest set bit is in the first such byte."""
    differences = word ^ _EACH_BYTE * np.uint64(byte)
    return differences - _EACH_BYTE & ~differences & _HIGH_BITS


@subroutine
def _past_spaces(text: np.ndarray, at: int) -> int:
    while at < len(text) and text[np.uint64(at)] <= _SPACE:
        at += 1
    return at


@subroutine
def _find(text: np.ndarray, at: int, wanted: int) -> int:
    """Its place, or else the line's end."""
    while _byte(text, at) != wanted and _byte(text, at) != _NEWLINE:
        at += 1
    return at


@subroutine
def _string_end(text: np.ndarray, at: int) -> int:
    """The place of the closing quote, or else the line's end."""
    while True:
        word = _word(text, at)
        found = _places_of(word, _QUOTE) | _places_of(word, _BACKSLASH) | _places_of(word, _NEWLINE)
        if not found:
            at += 8
            continue
        at += int64(trailing_zeros(found)) >> 3  # type: ignore[call-arg]
        if _byte(text, at) != _BACKSLASH:
            return at
        at += 1 + (_byte(text, at + 1) != _NEWLINE)


@subroutine
def _path(text: np.ndarray, start: int, end: int, parent: int, kind: int, paths: np.ndarray, slots: np.ndarray) -> int:
    digest = np.uint64(parent * 4 + kind + 1) * _GOLDEN_RATIO
    for at in range(start, end, 8):
        digest = (
            digest ^ digest >> np.uint64(32) ^ _word(text, at) << np.uint64(8 * max(at + 8 - end, 0))
        ) * _GOLDEN_RATIO
    slot = int64(digest * _GOLDEN_RATIO >> _SLOT_SHIFT)
    while slots[slot, 1]:
        if slots[slot, 0] == digest:
            return int64(slots[slot, 1])
        slot = (slot + 1) % len(slots)
    path = int64(paths[ROOT, _PARENT])
    if path == MAX_PATHS or parent == UNNAMED:
        return int64(UNNAMED)
    paths[ROOT, _PARENT] += 1
    paths[path, _PARENT], paths[path, _TYPE], paths[path, _NAME_START], paths[path, _NAME_END] = (
        parent,
        kind,
        start,
        end,
    )
    slots[slot, 0], slots[slot, 1] = digest, path
    return path


@subroutine
def _add(tokens: np.ndarray, count: int, path: int, start: int, end: int) -> int:
    tokens[_PATH, count], tokens[_START, count], tokens[_END, count] = path, start, end
    return count + 1


@subroutine
def _document(
    text: np.ndarray, at: int, paths: np.ndarray, slots: np.ndarray, tokens: np.ndarray, count: int, stack: np.ndarray
) -> tuple[int, int, int]:
    """Add the object that begins at `at`. Gives how it ended, where, and the new count of tokens."""
    stack[0], depth, after_value = count, int64(1), False
    count = _add(tokens, count, int64(ROOT), at, at)
    at += 1
    while True:
        at = _past_spaces(text, at)
        if at >= len(text):
            break
        inside = stack[depth - 1]
        opener = text[tokens[_START, inside]]
        if text[at] == opener + 2:  # the closing brace or bracket
            at, depth, after_value = at + 1, depth - 1, True
            tokens[_END, inside] = at
            if not depth:
                return int64(_WHOLE), at, count
            continue
        if after_value:
            if text[at] != _COMMA:
                break
            at, after_value = at + 1, False
            continue
        name_start = name_end = at
        if opener == _OPEN_BRACE:
            if _byte(text, at) != _QUOTE:
                break
            name_start = at + 1
            at = name_end = _string_end(text, name_start)
            if _byte(text, at) != _QUOTE:
                break
            at = _past_spaces(text, at + 1)
            if _byte(text, at) != _COLON:
                break
            at = _past_spaces(text, at + 1)
        first, start, end, kind = _byte(text, at), at, at, int64(SCALAR)
        if first == _QUOTE:
            start = at + 1
            at = end = _string_end(text, start)
            if _byte(text, at) != _QUOTE:
                break
            at += 1
        elif _BEGINS_SCALAR[first]:
            while not _ENDS_SCALAR[_byte(text, at)]:
                at += 1
            end, kind = at, int64(NULL if first == _LETTER_N else SCALAR)
        elif (first == _OPEN_BRACE or first == _OPEN_BRACKET) and depth < MAX_DEPTH:  # noqa: SIM109
            kind = int64(OBJECT if first == _OPEN_BRACE else LIST)
            stack[depth] = count
            at, depth = at + 1, depth + 1
        else:
            break
        after_value = kind >= SCALAR
        path = _path(text, name_start, name_end, int64(tokens[_PATH, inside]), kind, paths, slots)
        count = _add(tokens, count, path, start, end)
    for level in range(depth):
        tokens[_END, stack[level]] = -at
    return int64(_BROKEN if at < len(text) else _UNFINISHED), at, count


@lean_kernel
def _scan_json(
    text: np.ndarray, last: bool, paths: np.ndarray, slots: np.ndarray, tokens: np.ndarray, stack: np.ndarray
) -> tuple[int, int]:
    at, count = int64(0), int64(0)
    while _past_spaces(text, at) < len(text):
        at = _past_spaces(text, at)
        following = _byte(text, _past_spaces(text, at + 1))
        opens_rows = text[at] == _OPEN_BRACKET and (following == _OPEN_BRACE or following == _CLOSE_BRACKET)  # noqa: SIM109
        if opens_rows or text[at] == _COMMA or text[at] == _CLOSE_BRACKET:
            at += 1
            continue
        start = _find(text, at, _OPEN_BRACE)
        first_name = _past_spaces(text, start + 1)
        if first_name >= len(text) and not last:
            return count, at
        if _byte(text, start) != _OPEN_BRACE or (start > at and _byte(text, first_name) != _QUOTE):
            end = _find(text, start, _NEWLINE)
            if end == len(text) and not last:
                return count, at
            count = _add(tokens, count, int64(OTHER_TEXT), at, end)
            at = end
            continue
        root = count
        outcome, at, count = _document(text, start, paths, slots, tokens, count, stack)
        if outcome == _UNFINISHED and not last:
            return count, start
        if outcome != _WHOLE:
            # A row that was cut short takes the next one for its value.
            resume = start + 1
            while resume <= at and not (text[resume - 1] == _NEWLINE and _byte(text, resume) == _OPEN_BRACE):
                resume += 1
            if resume > at:
                at = _find(text, at, _NEWLINE)
                continue
            while tokens[_START, count - 1] >= resume:
                count -= 1
            for token in range(root, count):
                if not 0 <= tokens[_END, token] <= resume:
                    tokens[_END, token] = -resume
            at = resume
    return count, len(text)


@lean_kernel
def _scan_pairs(text: np.ndarray, paths: np.ndarray, slots: np.ndarray, tokens: np.ndarray) -> int:
    at, count = int64(0), int64(0)
    while _past_spaces(text, at) < len(text):
        at = _past_spaces(text, at)
        line, name_start = count, at
        count = _add(tokens, count, int64(ROOT), at, at)
        while _byte(text, at) != _NEWLINE:
            byte = _byte(text, at)
            at += 1
            if byte != _EQUALS:
                if byte < ord("A") and not ord("-") <= byte <= ord("9"):
                    name_start = at
                continue
            name_end = at - 1
            if _byte(text, at) == _QUOTE:
                # In a CSV export, the quotes are doubled.
                start = at + 1 + (_byte(text, at + 1) == _QUOTE and not _ENDS_PAIR[_byte(text, at + 2)])
                at = _string_end(text, start)
            else:
                start = at
                while not _ENDS_PAIR[_byte(text, at)]:
                    at += 1
            if at > start and name_end > name_start:
                path = _path(text, name_start, name_end, int64(ROOT), int64(SCALAR), paths, slots)
                count = _add(tokens, count, path, start, at)
        tokens[_END, line] = at
    return count
