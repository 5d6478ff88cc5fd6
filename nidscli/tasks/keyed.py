"""Questions about all the rows of a key, such as a client's flows, wherever those rows lie.

Each segment asks with its own rows. These are dealt into buckets by key, a task answers each bucket, and the answers
are dealt back. A crowded key, such as a flood's victim, would fit in no bucket, so its rows are answered in runs, with
a margin of rows on both sides. The runs are the same in memory, so no answer depends on how the work was divided.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Generic

import numpy as np

from nidscli.tasks.runner import Item, Result, Tasks, side_by_side
from nidscli.tasks.spill import Kept, Spill

Columns = dict[str, np.ndarray]
Measure = Callable[[np.ndarray, Columns], np.ndarray]  # from keys and columns to an array of shape [answers, rows]
Answers = Iterable[tuple[str, np.ndarray]]  # by the question's name

MARGIN_ROWS = 1 << 17  # a key with more rows than this is crowded
RUN_ROWS = 1 << 19
BUCKET_ROWS = 750_000
_WORTH_THREADS = 50_000
_MOST_THREADS = 4  # each holds some 100 bytes a row
_KEY, _PLACE, _ORDER = "_key", "_place", "_order"
_SLOT_SHIFT = np.uint64(52)
_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def mix(*columns: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row of some columns of integers."""
    hashes = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)
        hashes *= _MIXERS[0]
        hashes ^= hashes >> np.uint64(32)
        hashes *= _MIXERS[1]
    return hashes


@dataclass(frozen=True)
class Question:
    """`measure` sees the rows of whole keys, in the segments' order. A column that a segment leaves out is zeros."""

    measure: Measure
    keys: np.ndarray  # from `mix`
    columns: Columns = field(default_factory=dict)
    # For rows that are not flows in their order: the row of each one's flow, which orders those of a crowded key.
    order: np.ndarray | None = None
    # For a case, which keeps the rows of earlier flows: how far apart in "time" they count, and a mask of those rows.
    reach_ms: int = 0
    telling: np.ndarray | None = None

    def rows(self, segment: int) -> Columns:
        places = np.arange(segment << 32, (segment << 32) + len(self.keys))
        order = {} if self.order is None else {_ORDER: self.order}
        return {**self.columns, _KEY: self.keys, _PLACE: places, **order}


def answer(question: Question) -> np.ndarray:
    """When all rows are in memory."""
    if not len(crowded := _crowded_keys([{_KEY: question.keys}])):
        return question.measure(question.keys, question.columns)
    return _in_place(list(_answer_runs(question.measure, [question.rows(0)], crowded)))


def answer_each(questions: dict[str, Question]) -> Answers:
    """Empties `questions`, so that none is held for longer than it is needed."""
    threads = _MOST_THREADS if sum(len(one.keys) for one in questions.values()) >= _WORTH_THREADS else 1
    return side_by_side(lambda name: (name, answer(questions.pop(name))), list(questions), threads)


@dataclass(frozen=True)
class Asked:
    """One segment's question, with an item for each bucket."""

    measure: Measure
    buckets: Kept[Columns]


def bucket_count(rows: int) -> int:
    return rows // BUCKET_ROWS + 1


def ask(questions: Mapping[str, Question], segment: int, buckets: int, spill: Spill) -> dict[str, Asked]:
    return {
        name: Asked(one.measure, spill.keep(deal(one.rows(segment), one.keys, buckets)))
        for name, one in questions.items()
    }


def deal(rows: Columns, keys: np.ndarray, buckets: int) -> Iterator[Columns]:
    """The rows of each bucket, in their order."""
    bucket = ((keys >> np.uint64(20)).astype(np.uint32) % np.uint32(buckets)).astype(np.min_scalar_type(buckets))
    for chosen in np.split(np.argsort(bucket, kind="stable"), np.bincount(bucket, minlength=buckets).cumsum()[:-1]):
        yield _take(rows, chosen)


@dataclass(frozen=True)
class _Run:
    """Answers, as an item of places and values for each segment from `first` on."""

    first: int
    segments: Kept[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class _Share:
    places: dict[str, list[tuple[Kept[tuple[np.ndarray, np.ndarray]], int]]]

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        for name, places in self.places.items():
            answers = [kept.pop(at) for kept, at in places]
            if any(len(rows) for rows, _ in answers):
                yield name, _in_place(answers)


@dataclass(frozen=True)
class Answered:
    runs: dict[str, list[_Run]]

    def of(self, segment: int) -> Answers:
        """They are read when a task goes through them, once."""
        return _Share(
            {
                name: [(run.segments, at) for run in runs if 0 <= (at := segment - run.first) < len(run.segments)]
                for name, runs in self.runs.items()
            }
        )

    def discard(self) -> None:
        for runs in self.runs.values():
            for run in runs:
                run.segments.discard()


def answer_all(asked: Sequence[Mapping[str, Asked]], tasks: Tasks) -> Answered:
    """`asked` is what `ask` gave for each segment."""
    by_name: dict[str, list[Asked]] = {}
    for questions in asked:
        for name, question in questions.items():
            by_name.setdefault(name, []).append(question)
    jobs = [(name, bucket) for name, its in by_name.items() for bucket in range(len(its[0].buckets))]
    work = ((by_name[name][0].measure, Bucket([one.buckets for one in by_name[name]], bucket)) for name, bucket in jobs)
    runs: dict[str, list[_Run]] = {name: [] for name in by_name}
    for (name, bucket), made in zip(jobs, tasks.map(partial(_answer_bucket, tasks.spill), work), strict=True):
        runs[name] += made
        for one in by_name[name] if bucket == len(by_name[name][0].buckets) - 1 else ():
            one.buckets.discard()
    return Answered(runs)


@dataclass(frozen=True)
class Bucket(Generic[Item]):
    """Each segment's item for one bucket, read anew for each pass over them."""

    dealt: Sequence[Kept[Item]]
    number: int

    def __iter__(self) -> Iterator[Item]:
        return (one[self.number] for one in self.dealt)


def for_each_bucket(
    function: Callable[[Bucket[Item]], Result], dealt: Sequence[Kept[Item]], tasks: Tasks
) -> Iterator[Result]:
    """As tasks. What was dealt is discarded afterwards."""
    yield from tasks.map(function, [Bucket(dealt, number) for number in range(len(dealt[0]))])
    for kept in dealt:
        kept.discard()


def _held_if_small(bucket: Bucket[Columns]) -> Iterable[Columns]:
    pieces, rows = [], 0
    for piece in bucket:
        pieces.append(piece)
        if (rows := rows + len(piece[_KEY])) > 2 * BUCKET_ROWS:
            return bucket
    return pieces


def _answer_bucket(spill: Spill, job: tuple[Measure, Bucket[Columns]]) -> list[_Run]:
    measure, pieces, runs = job[0], _held_if_small(job[1]), []
    for places, values in _answer_runs(measure, pieces, _crowded_keys(pieces)):
        first, last = int(places[0] >> 32), int(places[-1] >> 32)
        bounds = np.searchsorted(places >> 32, np.arange(first, last + 2)).tolist()
        items = ((places[start:end].astype(np.uint32), values[:, start:end].copy()) for start, end in pairwise(bounds))
        runs.append(_Run(first, spill.keep(items)))
    return runs


def _crowded_keys(pieces: Iterable[Columns]) -> np.ndarray:
    """Keys are counted by their first bits, and only those in a full slot one by one."""
    none, slots = np.zeros(0, np.uint64), np.zeros(1 << 64 - int(_SLOT_SHIFT), np.int64)
    for piece in pieces:
        slots += np.bincount((piece[_KEY] >> _SLOT_SHIFT).view(np.int64), minlength=len(slots))
    if not (full := slots > MARGIN_ROWS).any():
        return none
    counted = [np.unique_counts(piece[_KEY][full[(piece[_KEY] >> _SLOT_SHIFT).view(np.int64)]]) for piece in pieces]
    keys, places = np.unique_inverse(np.concatenate([one.values for one in counted]))
    return keys[np.bincount(places, np.concatenate([one.counts for one in counted])) > MARGIN_ROWS]


def _answer_runs(
    measure: Measure, pieces: Iterable[Columns], crowded: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The places of some rows, and their answers: first all the other keys, then each crowded one."""
    others = (_take(piece, np.flatnonzero(~np.isin(piece[_KEY], crowded))) for piece in pieces)
    if len((rows := joined(others if len(crowded) else pieces))[_KEY]):
        yield rows[_PLACE], measure(rows[_KEY], rows)
    for key in crowded:
        for rows, run in _runs(_of_key(piece, key) for piece in pieces):
            yield rows[_PLACE][run], measure(rows[_KEY], rows)[:, run]


def _of_key(piece: Columns, key: np.uint64) -> Columns:
    rows = np.flatnonzero(piece[_KEY] == key)
    return _take(piece, rows[np.argsort(piece[_ORDER][rows], kind="stable")] if _ORDER in piece else rows)


def _runs(pieces: Iterable[Columns]) -> Iterator[tuple[Columns, slice]]:
    """Each run with its margins, and where it lies between them."""
    held, count, start = [], 0, 0
    for piece in pieces:
        held.append(piece)
        count += len(piece[_KEY])
        while count > (end := start + RUN_ROWS) + MARGIN_ROWS:
            rows = joined(held)
            yield _take(rows, slice(end + MARGIN_ROWS)), slice(start, end)
            held, count, start = [_take(rows, slice(end - MARGIN_ROWS, None))], count - end + MARGIN_ROWS, MARGIN_ROWS
    yield joined(held), slice(start, None)


def _take(rows: Columns, chosen: np.ndarray | slice) -> Columns:
    return {name: column[chosen] for name, column in rows.items()}


def joined(pieces: Iterable[Columns]) -> Columns:
    if len(pieces := list(pieces)) == 1:
        return pieces[0]
    lengths = [len(next(iter(piece.values()))) for piece in pieces]
    dtypes = {name: column.dtype for piece in pieces for name, column in piece.items()}
    return {
        name: np.concatenate(
            [
                piece[name] if name in piece else np.zeros(size, dtype)
                for piece, size in zip(pieces, lengths, strict=True)
            ]
        )
        for name, dtype in dtypes.items()
    }


def _in_place(answers: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The answers to all of one segment's rows, in their order."""
    places = np.concatenate([places for places, _ in answers])
    sources = np.empty(len(places), np.intp)
    sources[places] = np.arange(len(places))
    return np.concatenate([values for _, values in answers], axis=1).take(sources, axis=1)
