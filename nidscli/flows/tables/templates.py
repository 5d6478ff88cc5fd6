"""Lines whose values are known by their place in the text, as in most firewalls' messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise, takewhile
from operator import eq

import numpy as np

from nidscli.arrow import from_numpy, from_texts
from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.tables.layout import TEMPLATE_PART, Layout, key
from nidscli.flows.tables.lines import line_bounds, lines_at, logged_times, texts_at
from nidscli.flows.tables.sources import Cutting, RowBatch

LOGGED = "logged"  # the column that holds the time in a line's syslog prefix
_SEARCHES, _COLUMN, _TEXT_START, _TEXT_END = range(4)  # a step: a value, and the fixed text that follows it
_SPACE, _QUOTE, _COMMA = b' ",'
_ENDS_WORD = np.isin(np.arange(256), list(b' ,()/;"'))


@dataclass(frozen=True)
class _Program:
    # The steps; each template's first; how many it shares with the template before it; and all fixed text.
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    columns: list[str]
    constants: list[dict[str, str]]  # for each template


@cache
def _compile(templates: tuple[str, ...]) -> _Program:
    steps: list[tuple[int, int, int, int]] = []
    first_steps, constants = [0], []
    columns: dict[str, int] = {}
    fixed_text = b""
    for template in templates:
        parts = TEMPLATE_PART.findall(template)
        constants.append({key(name): value for _, name, value, _, _ in parts if value})
        for star, name, value, searches, following in parts:
            if not value:
                text = following.encode()
                fixed_text += text if text not in fixed_text else b""
                column = columns.setdefault(key(name), len(columns)) if name else -1
                start = fixed_text.index(text)
                steps.append((bool(star or searches), column, start, start + len(text)))
        first_steps.append(len(steps))
    plans = [[(searches, *text) for searches, _, *text in steps[first:past]] for first, past in pairwise(first_steps)]
    shared = [0, *(len(list(takewhile(bool, map(eq, *neighbours)))) for neighbours in pairwise(plans))]
    arrays = np.array(steps, np.int64), np.array(first_steps), np.array(shared), np.frombuffer(fixed_text, np.uint8)
    return _Program(arrays, list(columns), constants)


class TemplateCutter:
    block_end, in_threads = b"\n", True

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def cuttings(self, block: bytes, last: bool) -> Iterator[Cutting]:
        yield partial(cut_lines, block, self.layout)


def cut_lines(text: bytes, layout: Layout) -> RowBatch:
    """Each line by the first of the layout's templates that fits it."""
    program = _compile(tuple(layout.templates))
    starts, ends = line_bounds(text)
    chosen = np.empty(len(starts), np.int64)
    spans = np.zeros((len(program.columns), 2, len(starts)), np.int32)
    places = np.empty(len(program.arrays[0]) + 1, np.int64)
    _match(np.frombuffer(text, np.uint8), starts, ends, *program.arrays, places, chosen, spans)
    fitted = chosen >= 0
    rows, chosen = np.flatnonzero(fitted), chosen[fitted]
    columns = {}
    open_cell = "" if len(rows) and ends[rows[-1]] == len(text) else None
    for name, (first, past) in zip(
        program.columns, spans[:, :, rows] if len(rows) < len(starts) else spans, strict=True
    ):
        columns[name] = texts_at(text, first, past)
        open_cell = name if len(rows) and past[-1] == len(text) else open_cell
    for name in {name for constants in program.constants for name in constants}:
        values = [constants.get(name, "") for constants in program.constants]
        constant = from_texts(values).take(from_numpy(chosen, np.array(list(map(bool, values)))[chosen]))
        columns[name] = columns[name].fill_null(constant) if name in columns else constant
    if LOGGED in layout.keys:
        columns[LOGGED] = logged_times(text, starts[rows], ends[rows])
    return RowBatch(
        layout=layout,
        columns=columns,
        rows=len(rows),
        open_cell=open_cell,
        odd_lines=lines_at(text, starts[~fitted], ends[~fitted]),
    )


@subroutine
def _stands_at(text: np.ndarray, at: int, end: int, fixed_text: np.ndarray, start: int, length: int) -> bool:
    same = int64(0)
    while same < length and at + same < end and text[at + same] == fixed_text[start + same]:
        same += 1
    return same == length


@subroutine
def _value_end(
    text: np.ndarray, at: int, end: int, searches: int, fixed_text: np.ndarray, start: int, length: int
) -> int:
    """Where the value that begins at `at` ends, with the fixed text after it; -1 if that is not there."""
    if not length:
        while at < end and (searches or not _ENDS_WORD[text[at]]):
            at += 1
        return at
    stop = fixed_text[start]
    if searches:
        while at < end:
            if text[np.uint64(at)] == stop and _stands_at(text, at, end, fixed_text, start, length):
                return at
            at += 1
        return int64(-1)
    quoted = False
    while at < end:
        byte = text[np.uint64(at)]
        if (byte == stop and not quoted) or (byte == _SPACE and stop != _COMMA):
            break
        quoted ^= byte == _QUOTE
        at += 1
    return at if _stands_at(text, at, end, fixed_text, start, length) else int64(-1)


@lean_kernel
def _match(
    text: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    steps: np.ndarray,
    first_steps: np.ndarray,
    shared: np.ndarray,
    fixed_text: np.ndarray,
    places: np.ndarray,
    chosen: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill `chosen` with each line's template or -1, and `spans` with where its values begin and end."""
    for line in range(len(starts)):
        chosen[line] = -1
        template, done = int64(0), int64(0)
        places[0] = starts[line]
        while template < len(shared):
            first = first_steps[template]
            while first + done < first_steps[template + 1]:
                step = first + done
                start, length = steps[step, _TEXT_START], steps[step, _TEXT_END] - steps[step, _TEXT_START]
                end = _value_end(text, places[done], ends[line], steps[step, _SEARCHES], fixed_text, start, length)
                if end < 0:
                    break
                done += 1
                places[done] = end + length
            if first + done == first_steps[template + 1]:
                chosen[line] = template
                for step in range(first, first + done):
                    column = steps[step, _COLUMN]
                    if column >= 0:
                        length = steps[step, _TEXT_END] - steps[step, _TEXT_START]
                        spans[column, 0, line] = places[step - first]
                        spans[column, 1, line] = places[step - first + 1] - length
                break
            template += 1
            while template < len(shared) and shared[template] > done:  # it would fail at the same step
                template += 1
            done = shared[template] if template < len(shared) else done
