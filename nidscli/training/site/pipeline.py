"""`nids train --from MODEL` from end to end: read, adapt, say what changed, save."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nidscli.errors import NidsError
from nidscli.features.extraction import extract_features
from nidscli.findings.grouping import Incident, find_incidents
from nidscli.flows.content_order import has_times, in_content_order
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.read import read_inputs
from nidscli.flows.table import BENIGN
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED, Network
from nidscli.progress import Progress
from nidscli.scoring.card import History, Table
from nidscli.scoring.model import SavedModel
from nidscli.scoring.scorer import Scorer
from nidscli.text import amount, listing
from nidscli.training.adapting import adapted_decision
from nidscli.training.cards import dataset_limits, plain_card, tested_card
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.corpus.recipe import as_detector
from nidscli.training.dataset import MOST_CLASSES, Dataset, Part, load_dataset, read_data, tested_dataset
from nidscli.training.devices import cpu_threads
from nidscli.training.experiment import build_graphs
from nidscli.training.graphs import LabelledGraph
from nidscli.training.request import Request, checkpoint_path
from nidscli.training.saving import save_model
from nidscli.training.site.fitting import fit_to_site
from nidscli.training.site.lessons import Material
from nidscli.training.splits import Role

_TWIN = "It learned from every label. The test figures are those of a twin that was trained without the test split."


def adapt_model(request: Request, parent: SavedModel, progress: Progress) -> tuple[SavedModel, Dataset]:
    before = parent.description
    labelled = _for_training(_read_labelled(request, parent, progress), Role.VALIDATION)
    ordinary = [_read_ordinary(request, parent, progress)] if request.benign else []
    # A few labels are too dear to hold any back. So a second model, which does without some, is tested in its place.
    whole = labelled if request.test or request.split else _for_training(labelled, Role.TEST)
    scorer = Scorer(parent, "cpu")
    scores = [scorer.score(part.features, progress) for part in (*labelled.parts, *ordinary)]
    checkpoints: list[Path] = []

    def adapt(dataset: Dataset, suffix: str) -> tuple[Network, History, list[LabelledGraph]]:
        materials = [
            Material(part.features, np.where(part.roles == Role.TRAIN, part.labels, UNLABELLED), own)
            for part, own in zip((*dataset.parts, *ordinary), scores, strict=True)
        ]
        checkpoints.append(checkpoint_path(request.out).with_suffix(suffix))
        checkpoint = Checkpoint(checkpoints[-1], request.resume)
        return fit_to_site(parent, materials, dataset.classes, request.config, progress, checkpoint, request.device)

    network, history, lessons = adapt(whole, ".checkpoint")
    decision, card = adapted_decision(parent, whole.classes), plain_card(request)
    if labelled.captures(Role.TEST):
        tested = network if whole is labelled else adapt(labelled, ".tested.checkpoint")[0]
        graphs = build_graphs(labelled, before.inputs)
        graphs = replace(graphs, train=graphs.train or lessons)
        card = tested_card(request, labelled, graphs, tested, decision, progress)
        if whole is not labelled:
            card.limits = [_TWIN, *dataset_limits(whole, graphs, request.config)]

    progress("Scanning with the adapted model", 0, None)
    found = []
    with cpu_threads(request.config.threads):
        for part, old in zip((*whole.parts, *ordinary), scores, strict=True):
            if (part.roles == Role.TRAIN).any():
                then = find_incidents(part.features, old, before.classes, before.decision)
                now = find_incidents(part.features, as_detector(network)(part.features), whole.classes, decision)
                found.append((part, then, now))
    if ordinary:
        _, then, now = found.pop()
        card.tables.append(_findings_table(len(ordinary[0].labels), then, now))
        card.limits[:0] = _cautions(request.benign, then, now)
    if found:
        card.tables.append(_labels_table(whole.names, found))
    dataset = replace(whole, parts=[*whole.parts, *ordinary])
    unread = [f"{account.path}: {problem}" for account in dataset.accounts for problem in account.problems]
    card.limits += [sentence for sentence in (*whole.notes, *unread) if sentence not in card.limits]
    card.limits.append(f"It is fitted to one network, and the limits on the card of {before.name} still hold.")
    card.data, card.history = dataset.sources(), history

    progress("Exporting to ONNX", 0, None)
    model = save_model(request.out, network, whole.classes, decision, lessons, card, before.typical_benign)
    for path in checkpoints:
        path.unlink(missing_ok=True)
    return model, dataset


def _read_labelled(request: Request, parent: SavedModel, progress: Progress) -> Dataset:
    own, classes = parent.description.inputs.own is not None, parent.description.classes
    if request.features not in (None, "all" if own else "common"):
        raise NidsError(f"--from keeps the model's features, which are {'all' if own else 'common'}")
    if request.data:
        return load_dataset(
            request.data,
            test=request.test,
            options=request.options,
            features="all" if own else "common",
            method=request.split,
            seed=request.config.seed,
            known=classes,
            progress=progress,
        )
    if request.split:
        raise NidsError("--split divides labelled DATA, and none was given")
    tested = read_data(request.test, replace(request.options, keep_own_columns=own), progress) if request.test else []
    return replace(tested_dataset(tested, classes, progress), method="separate test data")


def _read_ordinary(request: Request, parent: SavedModel, progress: Progress) -> Part:
    """All of `--benign` as one table, as a scan reads it."""
    options = replace(request.options, hash_inputs=True, keep_own_columns=parent.description.inputs.own is not None)
    reading, name = read_inputs(request.benign, options, progress), _named(request.benign)
    if not (flows := len(reading.table)):
        raise NidsError(f"{name}: holds no flows, so there is nothing to learn from")
    progress("Computing features", 0, None)
    table = replace(reading.table, labels=None)
    features = extract_features(table if has_times(table) else in_content_order(table))
    source = _named([Path(path).resolve().name if path != "-" else "standard input" for path in request.benign])
    capture = LabelledCapture(name, source, None, None, features.table, False, {}, tuple(reading.inputs))
    labels, roles = np.full(flows, BENIGN_LABEL, np.int8), np.full(flows, Role.TRAIN, np.int8)
    return Part(capture=capture, features=features, labels=labels, roles=roles)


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
        return [f"{count:,}" for count in (*map(len, pair), *(sum(len(found.rows) for found in own) for own in pair))]

    names = sorted({found.attack_class for found in (*then, *now)})
    return Table(
        title=f"On the {amount(flows, 'ordinary flow')}",
        columns=["class", "findings before", "findings now", "their flows before", "their flows now"],
        rows=[*([name, *cells(name)] for name in names), ["all", *cells(None)]],
    )


def _labels_table(names: Sequence[str], found: Sequence[tuple[Part, list[Incident], list[Incident]]]) -> Table:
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
