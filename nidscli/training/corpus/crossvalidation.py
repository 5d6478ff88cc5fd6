"""Cross-validation on folds of whole sources. Every capture is judged by a model that never saw its network."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nidscli.errors import NidsError
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable
from nidscli.robustness.pinned import unpin
from nidscli.scoring.decision import Decision
from nidscli.training.corpus import augmentations
from nidscli.training.corpus.calibration import calibrate
from nidscli.training.corpus.judging import Outcome, ScoredCapture, judge, score_capture
from nidscli.training.detectors import Detector
from nidscli.training.settings import Recipe

_FOLDS = 5  # where the manifest gives none
_FEWEST_FOLDS = 3  # one to test, one to choose its thresholds, one to train
_LEAST_BACKGROUND_FLOWS, _MOST_BACKGROUND_FLOWS = 100, 20_000
_MERGING = 1000  # the purpose of the random numbers that merge captures

Folds = dict[int, list[LabelledCapture]]


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    decision: Decision  # from all the folds that were tested
    by_fold: dict[int, Decision]  # each from the others
    outcomes: dict[str, list[Outcome]]  # by view: each of augmentations.LACKING, "merged" and "rules"


def make_folds(captures: Sequence[LabelledCapture], recipe: Recipe) -> Folds:
    """The manifest's own folds if every file has one, or else folds of sources drawn at random."""
    sources = sorted({capture.source for capture in captures})
    if any(capture.fold is None for capture in captures):
        drawn = {source: 1 + place % _FOLDS for place, source in enumerate(recipe.rng(0).permutation(sources))}
        captures = [replace(capture, fold=drawn[capture.source]) for capture in captures]
    folds: Folds = defaultdict(list)
    for capture in captures:
        folds[capture.fold or 0].append(capture)
    if len({(capture.source, capture.fold) for capture in captures}) > len(sources):
        raise NidsError("the manifest puts files of one source in different folds; a fold must hold whole sources")
    if len(folds) < _FEWEST_FOLDS:
        raise NidsError(f"--cross-validate needs at least {_FEWEST_FOLDS} folds or sources; there are {len(folds)}")
    return dict(sorted(folds.items()))


def judge_folds(
    folds: Folds, detectors: Mapping[int, Detector], classes: Sequence[str], recipe: Recipe, every_view: bool = True
) -> Verdicts:
    """The folds that have a detector, each at the thresholds that the others of them give."""
    scored = {fold: [score_capture(detectors[fold], capture) for capture in folds[fold]] for fold in detectors}
    as_netflow = {
        fold: [_reduced(detectors[fold], item, "netflow") for item in items if every_view]
        for fold, items in scored.items()
    }

    def calibrated(without: int | None) -> Decision:
        whole, headers = (
            [one for fold in view if fold != without for one in view[fold]] for view in (scored, as_netflow)
        )
        return calibrate(whole, classes, headers)

    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    by_fold = {fold: calibrated(fold) for fold in detectors}
    for fold, detector in detectors.items():
        decision = by_fold[fold]
        outcomes["capture"] += (alone := [judge(item, classes, decision) for item in scored[fold]])
        if every_view:
            outcomes["rules"] += [judge(item, classes, decision, with_rules=True) for item in scored[fold]]
            outcomes["netflow"] += [judge(item, classes, decision) for item in as_netflow[fold]]
            outcomes["counts"] += [
                judge(_reduced(detector, item, "counts"), classes, decision) for item in scored[fold]
            ]
            for capture, table in _merged(scored[fold], alone, recipe.rng(_MERGING, abs(fold))):
                outcomes["merged"].append(judge(score_capture(detector, capture, table), classes, decision))
    decision = calibrated(None)
    return Verdicts(decision=decision, by_fold=by_fold, outcomes=outcomes)


def _reduced(detector: Detector, item: ScoredCapture, view: str) -> ScoredCapture:
    return score_capture(detector, item.capture, augmentations.reduce_fields(unpin(item.table), view))


def _merged(
    scored: Sequence[ScoredCapture], alone: Sequence[Outcome], rng: np.random.Generator
) -> Iterator[tuple[LabelledCapture, FlowTable]]:
    """Each attack that was found, on a host of a quiet benign capture."""
    pairs = list(zip(scored, alone, strict=True))
    benign = [item.table for item, outcome in pairs if outcome.is_benign and not outcome.findings]
    quiet = [table for table in benign if len(table) >= _LEAST_BACKGROUND_FLOWS]
    for item, outcome in pairs:
        table = item.table
        found = tuple(attack.attack_class for attack in outcome.attacks if attack.found and attack.servers)
        if found and quiet:
            assert table.labels is not None
            table = replace(table, labels=np.where(table.labels == BENIGN, UNKNOWN, table.labels))
            background = augmentations.shorten(quiet[rng.integers(len(quiet))], _MOST_BACKGROUND_FLOWS, rng)
            merged = augmentations.merge(table, background, rng, share_host=True)  # only its flows count as benign
            yield replace(item.capture, attack_classes=found), merged
