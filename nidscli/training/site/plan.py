"""The plan of `--from MODEL`: adapt it, and say what changed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nidscli.errors import NidsError
from nidscli.features.extraction import extract_features
from nidscli.findings.grouping import Incident, find_incidents
from nidscli.flows.content_order import has_times
from nidscli.flows.labelled import capture_of
from nidscli.flows.read import read_inputs
from nidscli.flows.table import BENIGN
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED
from nidscli.progress import Progress
from nidscli.scoring.card import Table
from nidscli.scoring.model import SavedModel
from nidscli.scoring.scorer import Scorer
from nidscli.text import amount, listing, percent
from nidscli.training.cards import dataset_limits, plain_card, tested_card
from nidscli.training.dataset import (
    MOST_CLASSES,
    Dataset,
    FeatureSet,
    SplitCapture,
    data_sources,
    load_dataset,
    tested_dataset,
    unread,
)
from nidscli.training.detectors import network_detector
from nidscli.training.experiment import Run, split_graphs
from nidscli.training.plan import MAIN_RUN, Result, Trained
from nidscli.training.request import TWIN_RUN, Request
from nidscli.training.site.fitting import site_run
from nidscli.training.site.hard_examples import SiteTable
from nidscli.training.site.parent import adapted_decision
from nidscli.training.site.preset import site_recipe
from nidscli.training.site.retention import retention_table
from nidscli.training.splits import Role

_TWIN = "It learned from every label. The test figures are those of a twin that was trained without the test split."
_REHEARSED_A_TEST = 10  # samples, for each simulated attack that it is tested on


class SitePlan:
    def __init__(self, request: Request, parent: SavedModel, progress: Progress) -> None:
        self.request, self.parent, self.progress = request, parent, progress
        self.recipe = site_recipe(request.settings, parent)
        self.split = _for_training(_read_labelled(request, parent, self.recipe.loop.seed, progress), Role.VALIDATION)
        # A few labels are too dear to hold any back. So a twin, which does without some, is tested in its place.
        self.whole = self.split if request.test or request.split else _for_training(self.split, Role.TEST)
        self.ordinary = [_read_ordinary(request, parent, progress)] if request.benign else []
        self.parts = [*self.whole.parts, *self.ordinary]
        self.accounts = [account for part in self.parts for account in part.capture.accounts]
        self.scorer = Scorer(parent, "cpu")
        self.parent_scores = [self.scorer.score(part.features, progress) for part in self.parts]

    def runs(self) -> Iterator[tuple[str, Run]]:
        yield MAIN_RUN, self._run(self.whole)
        if self.whole is not self.split:
            yield TWIN_RUN, self._run(self.split)

    def _run(self, dataset: Dataset) -> Run:
        tables = [
            SiteTable(part.features, np.where(part.roles == Role.TRAIN, part.labels, UNLABELLED), scores)
            for part, scores in zip((*dataset.parts, *self.ordinary), self.parent_scores, strict=True)
        ]
        return site_run(self.parent, tables, dataset.classes, self.recipe, self.progress, self.request.device)

    def conclude(self, trained: Mapping[str, Trained]) -> list[Result]:
        request, before, whole, main = self.request, self.parent.description, self.whole, trained[MAIN_RUN]
        decision, card = adapted_decision(self.parent, whole.classes), plain_card(request, self.recipe.network)
        if self.split.captures(Role.TEST):
            tested, graphs = trained.get(TWIN_RUN, main), split_graphs(self.split, before.inputs, Role.TRAIN)
            card = tested_card(request, self.split, tested, graphs or main.graphs, decision, self.progress)
            if tested is not main:
                card.limits = [_TWIN, *dataset_limits(whole, main.run, is_tested=True)]

        self.progress("Scanning with the adapted model", 0, None)
        found, detector = [], network_detector(main.network)
        for part, scores in zip(self.parts, self.parent_scores, strict=True):
            if (part.roles == Role.TRAIN).any():
                then = find_incidents(part.features, scores, before.classes, before.decision)
                found.append(
                    (part, then, find_incidents(part.features, detector(part.features), whole.classes, decision))
                )
        card.data = data_sources([part.capture for part, _, _ in found])
        if self.ordinary:
            part, then, now = found.pop()
            card.tables.append(_findings_table(len(part.labels), then, now))
            card.limits[:0] = _cautions(request.benign, then, now)
        if found:
            card.tables.append(_labels_table(whole.names, found))
        if not before.inputs.own:
            self.progress("Counting the attacks that it still finds", 0, None)
            models = (self.scorer.score, before.classes, before.decision), (detector, whole.classes, decision)
            count = self.recipe.site.rehearsal_samples // _REHEARSED_A_TEST
            card.tables += filter(None, [retention_table(*models, count, self.recipe.rng(4))])
        card.limits += [
            sentence
            for sentence in dict.fromkeys((*whole.notes, *unread(self.accounts)))
            if sentence not in card.limits
        ]
        card.limits.append(f"It is fitted to one network, and the limits on the card of {before.name} still hold.")
        typical = before.typical_benign
        return [Result(folder=request.out, trained=main, decision=decision, card=card, typical_benign=typical)]


def _read_labelled(request: Request, parent: SavedModel, seed: int, progress: Progress) -> Dataset:
    has_own, classes = parent.description.inputs.own is not None, parent.description.classes
    features: FeatureSet = "all" if has_own else "common"
    if request.features not in (None, features):
        raise NidsError(f"--from keeps the model's features, which are {features}")
    if request.data:
        return load_dataset(
            request.data,
            test=request.test,
            reader=request.reader,
            features=features,
            method=request.split,
            seed=seed,
            known=classes,
            progress=progress,
        )
    if request.split:
        raise NidsError("--split divides labelled DATA, and none was given")
    tested = request.reader.for_test().with_own_columns(has_own).read(request.test, progress) if request.test else []
    return replace(tested_dataset(tested, classes, progress), method="separate test data")


def _read_ordinary(request: Request, parent: SavedModel, progress: Progress) -> SplitCapture:
    """All of `--benign` as one table, as a scan reads it."""
    has_own = parent.description.inputs.own is not None
    options = replace(request.reader.options, hash_inputs=True, keep_own_columns=has_own)
    reading, name = read_inputs(request.benign, options, progress), _named(request.benign)
    if not (flows := len(reading.table)):
        raise NidsError(f"{name}: holds no flows, so there is nothing to learn from")
    progress("Computing features", 0, None)
    source = _named([Path(path).resolve().name if path != "-" else "standard input" for path in request.benign])
    capture = replace(capture_of(reading, name=name, source=source), table=replace(reading.table, labels=None))
    capture = capture if has_times(capture.table) else capture.in_content_order()
    features = extract_features(capture.table, capture.events)
    labels, roles = np.full(flows, BENIGN_LABEL, np.int8), np.full(flows, Role.TRAIN, np.int8)
    return SplitCapture(capture=capture, features=features, labels=labels, roles=roles)


def _named(paths: Sequence[str]) -> str:
    return listing(list(paths[:3]), len(paths))


def _for_training(dataset: Dataset, role: Role) -> Dataset:
    """With the flows of this role in the training split, and the classes that only they have."""
    present = {label for part in dataset.parts for label in np.unique(part.labels[part.roles == role])}
    if not present:
        return dataset
    gained = tuple(name for name in dataset.unseen if dataset.names.index(name) in present)
    grown = replace(
        dataset, classes=dataset.classes + gained, unseen=tuple(name for name in dataset.unseen if name not in gained)
    )
    if len(grown.classes) > MOST_CLASSES:
        raise NidsError(f"the labels name over {MOST_CLASSES} classes, which no model holds; is it the right column?")
    numbers = np.array([*map(grown.names.index, dataset.names), UNLABELLED])
    parts = [
        replace(part, labels=numbers[part.labels], roles=np.where(part.roles == role, Role.TRAIN, part.roles))
        for part in dataset.parts
    ]
    return replace(grown, parts=parts)


def _findings_table(flows: int, then: Sequence[Incident], now: Sequence[Incident]) -> Table:
    def cells(name: str | None) -> list[str]:
        pair = [[found for found in side if name in (None, found.attack_class)] for side in (then, now)]
        counts = (*map(len, pair), *(sum(len(found.rows) for found in side) for side in pair))
        removed = percent(max(1 - counts[1] / counts[0], 0)) if counts[0] else "-"
        return [*(f"{count:,}" for count in counts), removed]

    names = sorted({found.attack_class for found in (*then, *now)})
    return Table(
        title=f"On the {amount(flows, 'ordinary flow')}",
        columns=[
            "class",
            "findings before",
            "findings now",
            "their flows before",
            "their flows now",
            "findings removed",
        ],
        rows=[*([name, *cells(name)] for name in names), ["all", *cells(None)]],
    )


def _labels_table(names: Sequence[str], found: Sequence[tuple[SplitCapture, list[Incident], list[Incident]]]) -> Table:
    flows, then, now = Counter[int](), Counter[int](), Counter[int]()
    for part, *sides in found:
        labels = np.where(part.roles == Role.TRAIN, part.labels, UNLABELLED)
        flows.update(labels.tolist())
        for flagged, incidents in zip((then, now), sides, strict=True):
            for incident in incidents:
                flagged.update(labels[incident.rows].tolist())
    return Table(
        title="On the labelled flows that it learned from",
        columns=["class", "flows", "in findings before", "in findings now"],
        rows=[
            [name, *(f"{counts[label]:,}" for counts in (flows, then, now))]
            for label, name in enumerate(names)
            if flows[label]
        ],
    )


def _cautions(paths: Sequence[str], then: Sequence[Incident], now: Sequence[Incident]) -> list[str]:
    taken = f"Any attack in {_named(paths)} is now taken as {BENIGN}, and so are attacks just like it."
    if then:
        taken += f" The parent had {amount(len(then), 'finding')} there: scan with it, to be sure that none was real."
    left = (
        f"Still reported in that traffic: {amount(len(now), 'finding')}, too much like attacks to unlearn. "
        "Look into each, and list the harmless ones in a file for `nids scan --allow`."
    )
    return [taken, left] if now else [taken]
