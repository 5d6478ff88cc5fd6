"""The features of a few parts of a large case, without reading the parts around them.

A feature that looks at other flows is a question about the rows of a key (tasks/keyed.py). Each part's rows are cached.
A question is answered with the cached rows of just those keys that it asks about: all from the hour around it, and from
the rest of its reach as many keys as FAR_ROWS allows, the rarest first. A key that is left out is a busy one, and is
judged by its hour, as in a capture of that length.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, from_texts, is_among, is_present, take, to_numpy, whole
from nidscli.features.catalog import REACH_MS
from nidscli.features.extraction import Draft, Features
from nidscli.features.orientation import began_at_server, turn
from nidscli.flows import segments
from nidscli.flows.case.caches import Arrays, Caches
from nidscli.flows.case.entry import as_read
from nidscli.flows.case.manifest import Part
from nidscli.flows.case.parts import Stored, read_events, read_parts
from nidscli.flows.host_keys import end_keys
from nidscli.flows.lookups import LOOKUP_REACH_MS, lookup_questions
from nidscli.flows.naming import plain_names
from nidscli.flows.segments import with_flows
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress
from nidscli.protocols.events import EVENT_COLUMNS
from nidscli.tasks.keyed import Columns, Question, answer, joined
from nidscli.tasks.runner import side_by_side

NEAR_MS, FAR_MS = REACH_MS["1h"], max(REACH_MS.values())
FAR_ROWS = 100_000  # for each question
_NEAR_FLOWS, _FAR_FLOWS = 1_000_000, 6_000_000  # bounds for a flood
_CONTEXT, _LOOKUPS = "context", "lookups"
_KEY, _TIME = "key", "time"
_SLOT_BITS = 20  # keys are told apart by their first bits, which lets a few more rows through
_ID_BITS = 32  # a flow's id is its part's number, and then its row


def in_groups(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """As many at a time as fit in memory."""
    group: list[Part] = []
    for part in parts:
        if group and sum(one.rows for one in group) + part.rows > 2 * segments.SEGMENT_ROWS:
            yield group
            group = []
        group.append(part)
    yield from [group] if group else []


def around(caches: Caches, start_ms: int, end_ms: int) -> tuple[list[Part], list[Part]]:
    """The parts near this period, and the others within reach of it."""

    def distance(part: Part) -> int:
        return max(part.dated_from_ms - end_ms, start_ms - part.end_ms)

    near, far, flows = [], [], 0
    for part in sorted((part for part in caches.case.manifest.parts if distance(part) <= FAR_MS), key=distance):
        if distance(part) <= NEAR_MS and flows < _NEAR_FLOWS:
            near.append(part)
        elif flows < _FAR_FLOWS:
            far.append(part)
        flows += part.flows
    return near, far


def period_of(parts: Sequence[Part]) -> tuple[int, int]:
    return min(part.dated_from_ms for part in parts), max(part.end_ms for part in parts)


def prepare(caches: Caches, parts: Sequence[Part], progress: Progress) -> None:
    """Cache those of these parts that are not."""
    lacking = sorted((part for part in parts if not caches.get(_CONTEXT, part.number)), key=lambda part: part.end_ms)
    for group in in_groups(lacking):
        progress("Measuring the case's context", lacking.index(group[0]), len(lacking))
        _begin_and_cache(caches, {part: as_read(read_parts(caches.case, [part])) for part in group})


def keep_only(caches: Caches, parts: Sequence[Part]) -> None:
    for kind in (_CONTEXT, _LOOKUPS):
        caches.keep(kind, {part.number for part in parts})


def measure(caches: Caches, parts: Mapping[Part, Stored]) -> list[Features]:
    """Their rows join the cache."""
    tables, drafts, questions = _begin_and_cache(caches, parts)
    answers = _answer_all(questions, *_cached_around(caches, parts))
    return [draft.finish(table, its.items()) for draft, table, its in zip(drafts, tables, answers, strict=True)]


def _cached_around(caches: Caches, parts: Collection[Part]) -> list[list[Arrays]]:
    return [
        [rows for part in some if part not in parts and (rows := caches.get(_CONTEXT, part.number))]
        for some in around(caches, *period_of(list(parts)))
    ]


def _begin_and_cache(
    caches: Caches, parts: Mapping[Part, Stored]
) -> tuple[Sequence[FlowTable], Sequence[Draft], Sequence[dict[str, Question]]]:
    """With the second round of questions still to be answered."""
    event_types = [name for name in EVENT_COLUMNS if any(name in part.events for part in caches.case.manifest.parts)]

    def begin(part: Part) -> tuple[FlowTable, Draft, dict[str, Question]]:
        table, events = parts[part]
        table = turn(table, turned := began_at_server(table))
        return table, *Draft.begin(table, turned, events, first_id=part.number << _ID_BITS, event_types=event_types)

    tables, drafts, first = zip(*side_by_side(begin, list(parts)), strict=True)
    answers = _answer_all(first, *_cached_around(caches, parts))
    second = [draft.widen(table, its.items()) for draft, table, its in zip(drafts, tables, answers, strict=True)]
    for (part, stored), *questions in zip(parts.items(), first, second, strict=True):
        caches.put(_CONTEXT, part.number, _cached_rows(questions[0] | questions[1]))
        _lookups_of(caches, part, stored.events.get("dns"))
    return tables, drafts, second


def _cached_rows(questions: Mapping[str, Question]) -> dict[str, np.ndarray]:
    return {
        f"{name}/{column}": values if question.telling is None else values[question.telling]
        for name, question in questions.items()
        if _TIME in question.columns
        for column, values in {_KEY: question.keys, **question.columns}.items()
    } or {"none": np.zeros(0, np.uint8)}


def _answer_all(
    asked: Sequence[Mapping[str, Question]], near: Sequence[Arrays], far: Sequence[Arrays]
) -> list[dict[str, np.ndarray]]:
    answers: list[dict[str, np.ndarray]] = [{} for _ in asked]

    def answer_one(name: str) -> None:
        askers = [number for number, questions in enumerate(asked) if name in questions]
        questions = [asked[number][name] for number in askers]
        rows = [{_KEY: one.keys, **one.columns} for one in questions]
        rows += _rows_of_keys(name, np.concatenate([one.keys for one in questions]), questions[0].reach_ms, near, far)
        bounds = np.cumsum([len(one.keys) for one in questions])
        its = np.split(_answered(questions[0], rows, int(bounds[-1])), bounds[:-1], axis=1)
        for number, one in zip(askers, its, strict=True):
            answers[number][name] = one

    list(side_by_side(answer_one, list(dict.fromkeys(name for questions in asked for name in questions))))
    return answers


def _answered(question: Question, rows: Sequence[Columns], wanted: int) -> np.ndarray:
    """The answers for the first `wanted` rows."""
    columns = dict(joined(rows))
    keys = columns.pop(_KEY)
    if _TIME not in columns:
        return answer(replace(question, keys=keys, columns=columns, order=None))[:, :wanted]
    order = np.argsort(columns[_TIME], kind="stable")
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    ordered = {name: column.take(order) for name, column in columns.items()}
    return answer(replace(question, keys=keys.take(order), columns=ordered, order=None)).take(places[:wanted], axis=1)


def _slots(keys: np.ndarray) -> np.ndarray:
    return (keys >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


def _rows_of_keys(
    name: str, keys: np.ndarray, reach_ms: int, near: Sequence[Arrays], far: Sequence[Arrays]
) -> list[Columns]:
    wanted = np.zeros(1 << _SLOT_BITS, bool)
    wanted[_slots(keys)] = True

    def matches(cached: Sequence[Arrays]) -> Iterator[tuple[Arrays, np.ndarray, np.ndarray]]:
        for arrays in cached:
            if f"{name}/{_KEY}" in arrays.names:
                slots = _slots(arrays.numbers(f"{name}/{_KEY}"))
                yield arrays, (rows := np.flatnonzero(wanted.take(slots))), slots.take(rows)

    found = [(arrays, rows) for arrays, rows, _ in matches(near)]
    if reach_ms > NEAR_MS and (distant := list(matches(far))):
        counts = np.bincount(np.concatenate([slots for _, _, slots in distant]), minlength=len(wanted))
        sizes = np.sort(counts[wanted])
        too_busy = np.append(sizes, sizes[-1:] + 1)[np.searchsorted(sizes.cumsum(), FAR_ROWS, "right")]
        rare = counts < too_busy
        found += [(arrays, rows[rare.take(slots)]) for arrays, rows, slots in distant]
    taken = [
        {column: arrays.numbers(full).take(rows) for column, full in arrays.under(name).items()}
        for arrays, rows in found
        if len(rows)
    ]
    for arrays in (*near, *(far if reach_ms > NEAR_MS else ())):
        arrays.release()
    return taken


def count_rows(caches: Caches, question: str, keys: np.ndarray) -> np.ndarray:
    """How many of a question's cached rows have each key."""
    distinct, places = np.unique_inverse(keys)
    wanted, counts = np.zeros(1 << _SLOT_BITS, bool), np.zeros(len(distinct) + 1, np.int64)
    wanted[_slots(distinct)] = True
    for part in caches.case.manifest.parts if len(keys) else ():
        if (arrays := caches.get(_CONTEXT, part.number)) and f"{question}/{_KEY}" in arrays.names:
            held = arrays.numbers(f"{question}/{_KEY}")
            held = np.sort(held[wanted.take(_slots(held))])
            counts[:-1] += held.searchsorted(distinct, "right") - held.searchsorted(distinct)
    return counts[places]


def with_earlier_names(caches: Caches, table: FlowTable, among: Collection[Part]) -> FlowTable:
    """Flows that have no name get that of a look-up in these other parts."""
    flows = np.flatnonzero(~is_present(table.text("server_name")) & ~is_among(table.text("service"), ["dns"]))
    if not len(flows) or not among:
        return table
    times = table[FIRST_SEEN][flows]
    parts = [part for some in around(caches, int(times.min()), int(times.max())) for part in some]
    parts = [part for part in parts if part in among and part.start_ms <= times.max() and "dns" in part.events]
    cached = [arrays for part in parts if (arrays := _lookups_of(caches, part))]
    if not cached:
        return table
    questions, lookups = lookup_questions(table, end_keys(table), flows, None, np.zeros(0, np.int64))
    answers = {
        name: _answered(one, [{_KEY: one.keys, **one.columns}, *rows], len(one.keys))
        for name, one in questions.items()
        for rows in [_rows_of_keys(name, one.keys, LOOKUP_REACH_MS, cached, ())]
    }
    tags, places, found = lookups.found(answers), np.full(len(table), MISSING), [from_texts([])]
    for number in np.unique(tags[tags != MISSING] >> _ID_BITS).tolist():
        its = (tags != MISSING) & (tags >> _ID_BITS == number)
        places[flows[its]] = sum(map(len, found)) + np.arange(np.count_nonzero(its))
        queries = caches.get(_LOOKUPS, number).array("queries")  # type: ignore[union-attr]
        found.append(queries.take(from_numpy(tags[its] & (1 << _ID_BITS) - 1)))
    names = take(plain_names(pa.concat_arrays(found)), places)
    return table.with_texts(server_name=pc.coalesce(table.text("server_name").dictionary_decode(), names))


def _lookups_of(caches: Caches, part: Part, dns: pa.Table | None = None) -> Arrays | None:
    if "dns" in part.events and not caches.get(_LOOKUPS, part.number):
        dns = read_events(caches.case, [part], ["dns"])["dns"] if dns is None else dns
        queries, nothing = whole(dns["query"]).dictionary_encode(), FlowTable(columns={})
        tags = part.number << _ID_BITS | to_numpy(queries.indices, np.int64, 0)
        dns = with_flows(dns, np.full(len(dns), MISSING))
        questions, _ = lookup_questions(nothing, end_keys(nothing), np.zeros(0, np.int64), dns, tags)
        caches.put(_LOOKUPS, part.number, {**_cached_rows(questions), "queries": queries.dictionary})
    return caches.get(_LOOKUPS, part.number)
