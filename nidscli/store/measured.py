"""The features of all segments, each computed by a task that holds only its own."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from nidscli.features.extraction import Draft, Features, extract_features
from nidscli.features.orientation import began_at_server, turn
from nidscli.flows.segments import Segment, compact, first_ids
from nidscli.flows.table import FIRST_SEEN, FlowTable
from nidscli.progress import Progress, no_progress
from nidscli.store.memory import Store
from nidscli.tasks.keyed import Answers, Asked, answer_all, ask, bucket_count
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import NO_SPILL, Kept, Spill

Result = TypeVar("Result")

_STEP = "Measuring each flow's context"
_NO_FLOWS = FlowTable(columns={})


@dataclass(frozen=True, kw_only=True)
class MeasuredSegment:
    segment: Segment
    codes: Sequence[Features]  # one item, whose flows are left to the segment
    first_ms: int  # the starts of its first and last flow
    last_ms: int
    at_last_ms: int  # so many flows have that start

    @classmethod
    def of(cls, segment: Segment, features: Features, spill: Spill = NO_SPILL) -> "MeasuredSegment":
        starts = features[FIRST_SEEN]
        first, last = starts[[0, -1]].tolist() if len(starts) else (0, 0)
        return cls(
            segment=segment,
            codes=spill.keep([features.with_flows(_NO_FLOWS)]),
            first_ms=first,
            last_ms=last,
            at_last_ms=int(np.count_nonzero(starts == last)),
        )

    def __len__(self) -> int:
        return len(self.segment)

    def features(self, rows: slice = slice(None)) -> Features:
        codes, table = self.codes[0], self.segment.flows()
        if len(chosen := np.arange(len(self))[rows]) < len(self):  # copies, which keep nothing else in memory
            codes, table = codes.take(chosen), compact(table.take(chosen))
        return codes.with_flows(turn(table, codes.turned))

    def store(self, with_events: bool = True) -> Store:
        table = self.segment.flows()
        turned = began_at_server(table)
        return Store.holding(turn(table, turned), turned, self.segment.events() if with_events else {})


@dataclass(frozen=True)
class _Unfinished:
    number: int
    segment: Segment
    draft: Kept[Draft]
    asked: dict[str, Asked]


_Job = tuple[_Unfinished, Answers]


def measure_segments(
    segments: Sequence[Segment], tasks: Tasks, progress: Progress = no_progress
) -> list[MeasuredSegment]:
    """What `extract_features` would give for all of them as one table."""
    progress(_STEP, 0, None)
    if len(segments) == 1:
        return list(tasks.map(partial(_measure_whole, tasks.spill if tasks.remote else NO_SPILL), segments))
    buckets, done = bucket_count(sum(segment.rows for segment in segments)), 0
    event_types = {event_type for segment in segments for event_type in segment.event_counts}

    def counted(result: Result) -> Result:
        nonlocal done
        progress(_STEP, done := done + 1, 3 * len(segments))
        return result

    def answered(step: Callable[[_Job], Result], unfinished: list[_Unfinished]) -> list[Result]:
        answers = answer_all([one.asked for one in unfinished], tasks)
        jobs = ((replace(one, asked={}), answers.of(one.number)) for one in unfinished)
        results = []
        for one, result in zip(unfinished, tasks.map(step, jobs), strict=True):
            one.draft.discard()
            results.append(counted(result))
        answers.discard()
        return results

    numbered = zip(range(len(segments)), segments, first_ids(segments), strict=False)
    begun = list(map(counted, tasks.map(partial(_begin, tasks.spill, buckets, event_types), numbered)))
    return answered(partial(_finish, tasks.spill), answered(partial(_widen, tasks.spill, buckets), begun))


def _measure_whole(spill: Spill, segment: Segment) -> MeasuredSegment:
    return MeasuredSegment.of(segment, extract_features(segment.flows(), segment.events()), spill)


def _begin(spill: Spill, buckets: int, event_types: Collection[str], job: tuple[int, Segment, int]) -> _Unfinished:
    number, segment, first_id = job
    table = turn(table := segment.flows(), turned := began_at_server(table))
    draft, questions = Draft.begin(table, turned, segment.events(), first_id=first_id, event_types=event_types)
    return _Unfinished(number, segment, spill.keep([draft]), ask(questions, number, buckets, spill))


def _widen(spill: Spill, buckets: int, job: _Job) -> _Unfinished:
    one, answers = job
    draft = one.draft.pop(0)
    questions = draft.widen(turn(one.segment.flows(), draft.turned), answers)
    return replace(one, draft=spill.keep([draft]), asked=ask(questions, one.number, buckets, spill))


def _finish(spill: Spill, job: _Job) -> MeasuredSegment:
    one, answers = job
    draft = one.draft.pop(0)
    return MeasuredSegment.of(one.segment, draft.finish(turn(one.segment.flows(), draft.turned), answers), spill)
