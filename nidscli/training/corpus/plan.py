"""The plan of `--cross-validate`: a network of all the data, with the thresholds and figures of networks that each
left one fold out."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from nidscli.errors import NidsError
from nidscli.files import atomic_files_in
from nidscli.networks.encoder import current_inputs
from nidscli.progress import Progress
from nidscli.scoring.card import Card
from nidscli.text import listing
from nidscli.training.baselines import tree_detector
from nidscli.training.cards import plain_card
from nidscli.training.corpus.crossvalidation import Verdicts, judge_folds, make_folds
from nidscli.training.corpus.figures import LIMITS, cross_validated, weak_classes
from nidscli.training.corpus.samples import augmented_samples, can_augment
from nidscli.training.dataset import data_sources, unread
from nidscli.training.detectors import network_detector
from nidscli.training.experiment import Run, check_without
from nidscli.training.plan import MAIN_RUN, Result, Trained
from nidscli.training.presets import corpus_recipe
from nidscli.training.request import Request

_TREE_FLOWS = 120_000
OUTCOMES = "fold-outcomes.jsonl"


class CrossValidationPlan:
    """With `--folds`, only their networks are trained, and the first of them is the model that is saved."""

    def __init__(self, request: Request, progress: Progress) -> None:
        if request.test or request.parent or request.split not in (None, "source"):
            raise NidsError("--cross-validate makes its own splits, so it takes no --test, --split or --from")
        self.request, self.progress, self.recipe = request, progress, corpus_recipe(request.settings)
        check_without(self.recipe.network, set())
        captures = request.reader.read(request.data, progress, without_flows=True)
        if not can_augment([capture for capture in captures if len(capture.table)], self.recipe):
            raise NidsError("--cross-validate needs a manifest of captures, and cannot be given with --paper")
        self.accounts = [account for capture in captures for account in capture.accounts]
        self.classes = tuple(sorted({name for capture in captures for name in capture.flow_classes}))
        if not self.classes:
            raise NidsError("training needs both benign and attack flows, and the manifest has no attack")
        self.folds = make_folds(captures, self.recipe)
        self.tested = list(dict.fromkeys(request.folds or self.folds))
        if lacking := [fold for fold in self.tested if fold not in self.folds]:
            raise NidsError(f"--folds names {lacking[0]}, and the folds are {listing(list(map(str, self.folds)))}")

    def runs(self) -> Iterator[tuple[str, Run]]:
        left_out: list[int | None] = [*self.tested] if self.request.folds else [None, *self.tested]
        samples = {
            fold: augmented_samples(
                captures, self.classes, self.recipe, 1 + abs(fold), self.request.reader.cache, self.progress
            )
            for fold, captures in self.folds.items()
            if left_out != [fold]
        }
        for without in left_out:
            train = [graph for fold, graphs in samples.items() if fold != without for graph in graphs]
            yield _name(without), Run(recipe=self.recipe, inputs=current_inputs(), classes=self.classes, train=train)

    def conclude(self, trained: Mapping[str, Trained]) -> list[Result]:
        request, by_fold = self.request, {fold: trained[_name(fold)] for fold in self.tested}
        self.progress("Judging the left-out sources", 0, None)
        detectors = {fold: network_detector(each.network) for fold, each in by_fold.items()}
        verdicts, trees = judge_folds(self.folds, detectors, self.classes, self.recipe), None
        if request.trees:
            detectors = {
                fold: tree_detector(each.network, each.graphs, self.recipe.loop, self.progress, _TREE_FLOWS)
                for fold, each in by_fold.items()
            }
            trees = judge_folds(self.folds, detectors, self.classes, self.recipe, every_view=False)

        without = self.tested[0] if request.folds else None
        card = plain_card(request, self.recipe.network)
        card.data = data_sources([each for fold, members in self.folds.items() if fold != without for each in members])
        card.tables = cross_validated(verdicts, trees)
        card.limits = [*unread(self.accounts), *weak_classes(verdicts.outcomes["rules"]), *LIMITS]
        left_out = [str(fold) for fold in (without, request.reader.sealed_fold) if fold is not None]
        card.limits[:0] = [f"It was trained without fold {listing(left_out)}."] if left_out else []
        results = [Result(folder=request.out, trained=trained[_name(without)], decision=verdicts.decision, card=card)]
        if folder := request.keep_folds:
            _write_outcomes(folder, verdicts)
            for fold, each in by_fold.items():
                about = Card(summary=f"Trained without fold {fold}")
                results += [
                    Result(folder=folder / _name(fold), trained=each, decision=verdicts.by_fold[fold], card=about)
                ]
        return results


def _name(left_out: int | None) -> str:
    return MAIN_RUN if left_out is None else f"fold-{left_out}"


def _write_outcomes(folder: Path, verdicts: Verdicts) -> None:
    """A line for each capture in each view, from which to read the misses and false alarms."""
    lines = [{"view": view} | each.model_dump() for view, outcomes in verdicts.outcomes.items() for each in outcomes]
    with atomic_files_in(folder) as draft:
        (draft / OUTCOMES).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
