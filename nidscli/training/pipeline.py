"""`nids train` from end to end: read, split, train, test beside the baselines, save."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from nidscli.errors import NidsError
from nidscli.files import check_outputs
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.networks.base import Network
from nidscli.networks.config import Config
from nidscli.networks.encoder import current_inputs
from nidscli.networks.registry import architecture
from nidscli.progress import Progress, no_progress
from nidscli.scoring.card import Card, History, Split
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import SavedModel, holds_model
from nidscli.text import listing
from nidscli.training import baselines
from nidscli.training.adapting import adapted_decision, adapted_network
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.corpus.calibration import calibrate
from nidscli.training.corpus.crossvalidation import Fold, judge_folds, make_folds, training_graphs, tree_detector
from nidscli.training.corpus.figures import LIMITS, by_class, by_source, cross_validated, weak_classes
from nidscli.training.corpus.judging import judge
from nidscli.training.corpus.recipe import as_detector, can_compose, corpus_config, score_capture, seeded
from nidscli.training.corpus.scenes import compose
from nidscli.training.dataset import Dataset, FeatureSet, load_dataset, read_data, tested_dataset
from nidscli.training.experiment import Graphs, build_graphs, fit_inputs, inner_statistics, predict, train_network
from nidscli.training.loop import CPU
from nidscli.training.metrics import measure
from nidscli.training.saving import load_network, save_model
from nidscli.training.splits import Method, Role, labels_of

_FEW_FLOWS = 30  # of a class in training


@dataclass(frozen=True, kw_only=True)
class Request:
    data: Sequence[str]
    out: Path
    config: Config
    test: Sequence[str] = ()
    split: Method | None = None
    features: FeatureSet | None = None
    parent: SavedModel | None = None  # the model to adapt
    options: ReadOptions = field(default_factory=ReadOptions)
    device: torch.device = CPU
    trees: bool = True
    cross_validate: bool = False
    keep_folds: Path | None = None  # where the folds' models are saved
    resume: bool = False
    force: bool = False


def checkpoint_path(out: Path) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}.checkpoint")


def train_model(request: Request, progress: Progress = no_progress) -> tuple[SavedModel, Dataset]:
    _check_destination(request)
    if request.cross_validate:
        return _cross_validated(request, progress)
    config, parent = request.config, request.parent
    features = request.features
    if parent:
        features = "all" if parent.description.inputs.own else "common"
        if request.features not in (None, features):
            raise NidsError(f"--from keeps the model's features, which are {features}")
    dataset = load_dataset(
        request.data,
        test=request.test,
        options=request.options,
        features=features,
        method=request.split,
        seed=config.seed,
        known=parent.description.classes if parent else (),
        progress=progress,
    )
    graphs = build_graphs(dataset, parent.description.inputs if parent else fit_inputs(dataset, config))
    composed = dataset.method.startswith("source") and not parent and can_compose(dataset.captures(Role.TRAIN), config)
    if composed:
        config = corpus_config(config)
        scenes = compose(dataset.captures(Role.TRAIN), dataset.classes, config, seeded(config, 0), progress)
        graphs = replace(graphs, train=scenes)
    checkpoint = Checkpoint(checkpoint_path(request.out), request.resume)
    start = adapted_network(parent, len(dataset.classes), config) if parent else None
    network, history = train_network(graphs, config, progress, checkpoint, request.device, start)
    decision = adapted_decision(parent, dataset.classes) if parent else Decision.plain(dataset.classes)

    detector = as_detector(network)
    if composed:
        decision = calibrate([score_capture(detector, c) for c in dataset.captures(Role.VALIDATION)], dataset.classes)

    card = _card(request, dataset, graphs, network, decision, progress).model_copy(update={"history": history})
    if composed and (tested := [capture for capture in dataset.captures(Role.TEST) if capture.from_manifest]):
        outcomes = [judge(score_capture(detector, capture), dataset.classes, decision) for capture in tested]
        card.tables += [
            by_class("Test captures by class", dataset.classes, outcomes),
            by_source("Test sources", outcomes),
        ]
        card.limits += [*weak_classes(dataset.classes, outcomes), *LIMITS]
    progress("Exporting to ONNX", 0, None)
    model = save_model(request.out, network, dataset.classes, decision, graphs.train, card)
    checkpoint.path.unlink(missing_ok=True)
    return model, dataset


def _cross_validated(request: Request, progress: Progress) -> tuple[SavedModel, Dataset]:
    """A model of all the data, with the thresholds and figures of models that each left one fold out."""
    if request.test or request.parent or request.split not in (None, "source"):
        raise NidsError("--cross-validate makes its own splits, so it cannot be given with --test, --split or --from")
    captures = read_data(request.data, request.options, progress)
    if not can_compose(captures, request.config):
        raise NidsError("--cross-validate needs a manifest of captures, and cannot be given with --paper")
    classes = tuple(sorted({name for capture in captures for name in labels_of(capture)} - {BENIGN, UNKNOWN}))
    if not classes:
        raise NidsError("training needs both benign and attack flows, and the manifest has no attack")
    dataset, config = tested_dataset(captures, classes, progress), corpus_config(request.config)
    folds, checkpoints = make_folds(captures, classes, config, progress), []

    def train(left_out: Fold | None) -> tuple[Network, History]:
        path, name = checkpoint_path(request.out), f"Fold {left_out.number}" if left_out else "All folds"
        checkpoints.append(path.with_suffix(f".fold-{left_out.number}.checkpoint") if left_out else path)
        graphs = Graphs(
            inputs=current_inputs(), classes=classes, train=training_graphs(folds, left_out), validation=[], test=[]
        )
        return train_network(
            graphs,
            config,
            lambda step, done, total: progress(f"{name}: {step}", done, total),
            Checkpoint(checkpoints[-1], request.resume),
            request.device,
        )

    network, history = train(None)
    networks = [train(fold)[0] for fold in folds]
    progress("Judging the left-out sources", 0, None)
    verdicts, trees = judge_folds(folds, [as_detector(own) for own in networks], classes, config), None
    if request.trees:
        forests = [
            tree_detector(own, training_graphs(folds, fold), progress)
            for fold, own in zip(folds, networks, strict=True)
        ]
        trees = judge_folds(folds, forests, classes, config)
    card = Card(
        summary=architecture(config.arch).summary,
        data=dataset.sources(),
        history=history,
        tables=cross_validated(classes, verdicts, trees),
        limits=[*dataset.notes, *weak_classes(classes, verdicts.outcomes["capture"]), *LIMITS],
        trained_on=request.device.type,
    )
    progress("Exporting to ONNX", 0, None)
    model = save_model(request.out, network, classes, verdicts.decision, training_graphs(folds), card)
    if request.keep_folds:
        request.keep_folds.mkdir(parents=True, exist_ok=True)
        for fold, own in zip(folds, networks, strict=True):
            folder, about = (
                request.keep_folds / f"fold-{fold.number}",
                Card(summary=f"Trained without fold {fold.number}"),
            )
            save_model(folder, own, classes, verdicts.by_fold[fold.number], training_graphs(folds, fold), about)
    for path in checkpoints:
        path.unlink(missing_ok=True)
    return model, dataset


def _check_destination(request: Request) -> None:
    out, checkpoint = request.out, checkpoint_path(request.out)
    check_outputs([*request.data, *request.test], folders=[out])
    if holds_model(out):
        if not request.force:
            raise NidsError(f"{out}: already holds a model; replace it with --force, or choose another --out")
    elif out.is_dir() and any(out.iterdir()):
        raise NidsError(f"{out}: holds other files, and no model; choose a new or empty folder for --out")
    if checkpoint.exists() and not (request.resume or request.force):
        raise NidsError(f"{checkpoint}: a run was stopped here; go on with --resume, or start again with --force")


def _card(
    request: Request, dataset: Dataset, graphs: Graphs, network: Network, decision: Decision, progress: Progress
) -> Card:
    config, parent = request.config, request.parent
    counts = {role.name.lower(): dataset.counts(role) for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)}
    card = Card(
        summary=architecture(config.arch).summary + (", as published" if config.paper else ""),
        parent=f"{parent.description.name} ({parent.sha256[:12]})" if parent else None,
        data=dataset.sources(),
        split=Split(method=dataset.method, **counts),
        limits=[*dataset.notes, *_limits(dataset, graphs, config)],
        trained_on=request.device.type,
    )
    if not graphs.test:
        return card
    progress("Testing", 0, None)
    card.test = measure(predict(network, graphs.test, dataset.classes, decision), dataset.names)
    card.statistics = inner_statistics(network, graphs.test)
    others = {"majority": baselines.majority_class(graphs)}
    if request.trees:
        others["trees"] = baselines.trees(network, graphs, progress)
    if parent:
        before = parent.description
        others["parent"] = predict(load_network(parent, request.device), graphs.test, before.classes, before.decision)
    card.baselines = {name: measure(predictions, dataset.names) for name, predictions in others.items()}
    return card


def _limits(dataset: Dataset, graphs: Graphs, config: Config) -> list[str]:
    tables = [part.features.table for part in dataset.parts]
    rare = [name for name, flows in dataset.counts(Role.TRAIN).items() if flows < _FEW_FLOWS]
    limits = {
        "It reads the dataset's own columns, so it cannot scan captures or other logs.": graphs.inputs.own,
        "The data has no addresses, so the graph joins no two flows by a host.": config.graph != "none"
        and not any("src_ip" in table for table in tables),
        "A random split tests on the hosts and the very attacks that were trained on; expect much less on another "
        "network.": dataset.method == "random",
        "It was tested on the network that it was trained on; expect less on another.": dataset.method == "time",
        f"Held out but never trained on, so never named rightly: {listing(dataset.unseen)}.": dataset.unseen,
        f"Fewer than {_FEW_FLOWS} training flows: {listing(rare)}.": rare,
        "The data is too small to leave a test split, so nothing says how good the model is.": not graphs.test,
    }
    return [sentence for sentence, applies in limits.items() if applies]
