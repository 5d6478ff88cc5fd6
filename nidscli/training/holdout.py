"""The plain plan: train one network on a split of the data, and test it on what was held out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from nidscli.progress import Progress
from nidscli.scoring.decision import Decision
from nidscli.training.cards import tested_card
from nidscli.training.corpus.calibration import calibrate
from nidscli.training.corpus.figures import LIMITS, by_class, by_source, weak_classes
from nidscli.training.corpus.judging import judge, score_capture
from nidscli.training.corpus.samples import augmented_samples, can_augment
from nidscli.training.dataset import load_dataset
from nidscli.training.detectors import network_detector
from nidscli.training.experiment import Run, dataset_run
from nidscli.training.plan import MAIN_RUN, Result, Trained
from nidscli.training.presets import corpus_recipe
from nidscli.training.request import Request
from nidscli.training.settings import merge_settings
from nidscli.training.splits import Role


class HoldoutPlan:
    """A manifest that is split by source is trained on as in cross-validation, and its test captures are judged."""

    def __init__(self, request: Request, progress: Progress) -> None:
        self.request, self.progress, plain = request, progress, merge_settings(request.settings)
        self.dataset = dataset = load_dataset(
            request.data,
            test=request.test,
            reader=request.reader,
            features=request.features,
            method=request.split,
            seed=plain.loop.seed,
            progress=progress,
        )
        self.accounts = dataset.accounts
        self.is_corpus = dataset.method.startswith("source") and can_augment(dataset.captures(Role.TRAIN), plain)
        self.recipe = corpus_recipe(request.settings) if self.is_corpus else plain

    def runs(self) -> Iterator[tuple[str, Run]]:
        dataset, cache = self.dataset, self.request.reader.cache
        run = dataset_run(dataset, self.recipe)
        if self.is_corpus:
            captures = dataset.captures(Role.TRAIN)
            run = replace(run, train=augmented_samples(captures, dataset.classes, self.recipe, 0, cache, self.progress))
        yield MAIN_RUN, run

    def conclude(self, trained: Mapping[str, Trained]) -> list[Result]:
        dataset, classes, main = self.dataset, self.dataset.classes, trained[MAIN_RUN]
        detector, decision = network_detector(main.network), Decision.plain(classes)
        if self.is_corpus:
            decision = calibrate([score_capture(detector, each) for each in dataset.captures(Role.VALIDATION)], classes)
        card = tested_card(self.request, dataset, main, main.graphs, decision, self.progress)
        if self.is_corpus and (tested := [each for each in dataset.captures(Role.TEST) if each.from_manifest]):
            outcomes = [judge(score_capture(detector, capture), classes, decision) for capture in tested]
            card.tables += [by_class("Test captures by class", outcomes), by_source("Test sources", outcomes)]
            card.limits += [*weak_classes(outcomes), *LIMITS]
        return [Result(folder=self.request.out, trained=main, decision=decision, card=card)]
