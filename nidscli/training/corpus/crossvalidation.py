"""Cross-validation on folds of whole sources. Every capture is judged by a model that never saw its network."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nidscli.errors import NidsError
from nidscli.features.extraction import Features
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.networks.base import Network
from nidscli.networks.config import Config
from nidscli.progress import Progress
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.training.baselines import fit_trees
from nidscli.training.corpus import variants
from nidscli.training.corpus.calibration import calibrate
from nidscli.training.corpus.judging import Outcome, judge
from nidscli.training.corpus.recipe import Detector, score_capture, seeded
from nidscli.training.corpus.scenes import compose
from nidscli.training.graphs import LabelledGraph
from nidscli.training.splits import labels_of

_FOLDS = 5  # where the manifest gives none
_FEWEST_FOLDS = 3  # one to test, one to choose its thresholds, one to train
_LEAST_BACKDROP_FLOWS = 100
_TREE_FLOWS = 120_000


@dataclass(frozen=True)
class Fold:
    number: int
    captures: list[LabelledCapture]
    graphs: list[LabelledGraph]  # composed from these captures alone


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    decision: Decision  # from all folds, for a model trained on all of them
    by_fold: dict[int, Decision]  # each from the other folds
    outcomes: dict[str, list[Outcome]]  # by view: each of variants.LACKING, and "merged"


def make_folds(
    captures: Sequence[LabelledCapture], classes: Sequence[str], config: Config, progress: Progress
) -> list[Fold]:
    sources = sorted({capture.source for capture in captures})
    given = all(capture.fold is not None for capture in captures)
    drawn = dict(zip(seeded(config, 0).permutation(sources), range(len(sources)), strict=True))
    members = defaultdict(list)
    for capture in captures:
        members[capture.fold if given and capture.fold is not None else 1 + drawn[capture.source] % _FOLDS].append(
            capture
        )
    if sum(len({capture.source for capture in own}) for own in members.values()) > len(sources):
        raise NidsError("the manifest puts files of one source in different folds; a fold must hold whole sources")
    if len(members) < _FEWEST_FOLDS:
        raise NidsError(f"--cross-validate needs at least {_FEWEST_FOLDS} folds or sources; there are {len(members)}")
    return [
        Fold(number, own, compose(own, classes, config, seeded(config, place), progress))
        for place, (number, own) in enumerate(sorted(members.items()), 1)
    ]


def training_graphs(folds: Sequence[Fold], without: Fold | None = None) -> list[LabelledGraph]:
    return [graph for fold in folds if fold is not without for graph in fold.graphs]


def judge_folds(
    folds: Sequence[Fold], detectors: Sequence[Detector], classes: Sequence[str], config: Config
) -> Verdicts:
    scored = [
        [score_capture(detector, capture) for capture in fold.captures]
        for fold, detector in zip(folds, detectors, strict=True)
    ]
    outcomes, by_fold = defaultdict(list), {}
    for fold, detector, own in zip(folds, detectors, scored, strict=True):
        decision = calibrate([item for other in scored if other is not own for item in other], classes)
        by_fold[fold.number] = decision
        for view in variants.LACKING:
            for item in own:
                reduced = score_capture(detector, item.capture, variants.reduce_fields(item.capture.table, view))
                outcomes[view].append(judge(reduced, classes, decision))
        alone = outcomes["capture"][-len(own) :]
        outcomes["merged"] += _merged(fold, alone, detector, lambda item: judge(item, classes, decision), config)  # noqa: B023
    decision = calibrate([item for own in scored for item in own], classes)
    return Verdicts(decision=decision, by_fold=by_fold, outcomes=dict(outcomes))


def _merged(
    fold: Fold, alone: Sequence[Outcome], detector: Detector, verdict: Callable[..., Outcome], config: Config
) -> list[Outcome]:
    """Each attack that is caught alone, on a host of an ordinary capture that is quiet alone."""
    rng, pairs = seeded(config, 1000 + fold.number), list(zip(fold.captures, alone, strict=True))
    quiet = [c for c, o in pairs if not o.attack_class and not o.findings and len(c.table) >= _LEAST_BACKDROP_FLOWS]
    outcomes = []
    for capture in (capture for capture, outcome in pairs if outcome.caught and quiet):
        labels = labels_of(capture)
        table = replace(capture.table, labels=np.where(labels == BENIGN, UNKNOWN, labels))  # count the backdrop only
        merged = variants.merge(table, quiet[rng.integers(len(quiet))].table, rng, share_host=True)
        outcomes.append(verdict(score_capture(detector, capture, merged)))
    return outcomes


def tree_detector(network: Network, graphs: Sequence[LabelledGraph], progress: Progress) -> Detector:
    """Trees on the same graphs' flows and the same features."""
    trees = fit_trees(network, graphs, progress, most_flows=_TREE_FLOWS)

    def score(features: Features) -> Scores:
        probability = trees(network.encoder.inputs.arrays(features, slice(None)))
        attacks, scores = probability[:, 1:] + 1e-12, Scores.empty(len(features), network.classes)
        by_class = attacks / attacks.sum(1, keepdims=True)
        scores.put(slice(None), {"score": attacks.sum(1), "class_probability": by_class, "attention": np.ones(1)})
        return scores

    return score
