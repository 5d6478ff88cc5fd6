"""Scoring segments, each by a task. A window that crosses a segment's edge is scored from both sides."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from nidscli.features.extraction import join_features
from nidscli.flows.segments import first_ids
from nidscli.graphs.cuts import Place, deciding_flows
from nidscli.graphs.windows import windows
from nidscli.progress import Progress, no_progress
from nidscli.scoring.scores import Scores
from nidscli.store.measured import MeasuredSegment
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Spill

if TYPE_CHECKING:
    from nidscli.scoring.scorer import Scorer


@dataclass(frozen=True)
class ScoredSegment:
    measured: MeasuredSegment
    kept_scores: Sequence[Scores]  # one item

    def __len__(self) -> int:
        return len(self.measured)

    def scores(self) -> Scores:
        return self.kept_scores[0]


@dataclass(frozen=True)
class _Stretch:
    """A segment, with enough flows on both sides to decide its windows."""

    pieces: list[tuple[MeasuredSegment, slice]]
    own: slice  # the segment's rows
    place: Place


def score_segments(
    measured: Sequence[MeasuredSegment],
    scorer: "Scorer",
    tasks: Tasks,
    progress: Progress = no_progress,
    only: range | None = None,
) -> list[ScoredSegment]:
    """What `scorer.score` would give for all of them as one table; or of that, `only` these segments."""
    only = range(len(measured)) if only is None else only
    if len(measured) == len(only) == 1 and not tasks.remote:
        return [ScoredSegment(measured[0], [scorer.score(measured[0].features(), progress)])]
    every = _stretches(measured, deciding_flows(scorer.description.graph.window_flows))
    stretches, scored = (stretch for number, stretch in enumerate(every) if number in only), []
    for number, scores in zip(only, tasks.map(partial(_score, scorer, tasks.spill), stretches), strict=True):
        scored.append(ScoredSegment(measured[number], scores))
        progress("Scoring flows", len(scored), len(only))
    return scored


def _stretches(measured: Sequence[MeasuredSegment], margin: int) -> Iterator[_Stretch]:
    ids, untimed = first_ids(one.segment for one in measured), sum(one.segment.untimed for one in measured)
    run_starts, last_ms, last_run = [], None, 0  # of each segment: the id at which its first millisecond began
    for one, first in zip(measured, ids, strict=False):
        run_starts.append(last_run if one.first_ms == last_ms else first)
        if len(one):
            last_ms = one.last_ms
            last_run = run_starts[-1] if one.at_last_ms == len(one) else first + len(one) - one.at_last_ms
    for number, one in enumerate(measured):
        start, end = max(ids[number] - margin, 0), min(ids[number + 1] + margin, ids[-1])
        near = range(min(bisect_right(ids, start) - 1, number), max(bisect_left(ids, end), number + 1))
        pieces = [(measured[other], slice(max(start - ids[other], 0), end - ids[other])) for other in near]
        own = slice(ids[number] - start, ids[number] - start + len(one))
        yield _Stretch(pieces, own, Place(ids[near[0]], untimed, ids[near[0]] - run_starts[near[0]]))


def _score(scorer: "Scorer", spill: Spill, stretch: _Stretch) -> Sequence[Scores]:
    (first, its_rows), own = stretch.pieces[0], stretch.own
    place = stretch.place.after(first.segment.flows(), its_rows.start) if its_rows.start else stretch.place
    features = join_features([one.features(rows) for one, rows in stretch.pieces])
    cuts = windows(features, scorer.description.graph, place)
    scores = scorer.score(features, cuts=[rows for rows in cuts if rows.stop > own.start and rows.start < own.stop])
    return spill.keep([scores.take(own)])
