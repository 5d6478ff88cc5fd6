"""`nids train` from end to end: read, split, train, test beside the baselines, save."""

from dataclasses import replace

from nidscli.errors import NidsError
from nidscli.flows.table import BENIGN, UNKNOWN
from nidscli.networks.base import Network
from nidscli.networks.encoder import current_inputs
from nidscli.networks.registry import architecture
from nidscli.progress import Progress, no_progress
from nidscli.scoring.card import Card, History
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import SavedModel
from nidscli.training.cards import tested_card
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.corpus.calibration import calibrate
from nidscli.training.corpus.crossvalidation import Fold, judge_folds, make_folds, training_graphs, tree_detector
from nidscli.training.corpus.figures import LIMITS, by_class, by_source, cross_validated, weak_classes
from nidscli.training.corpus.judging import judge
from nidscli.training.corpus.recipe import as_detector, can_compose, corpus_config, score_capture, seeded
from nidscli.training.corpus.scenes import compose
from nidscli.training.dataset import Dataset, load_dataset, read_data, tested_dataset
from nidscli.training.experiment import Graphs, build_graphs, fit_inputs, train_network
from nidscli.training.request import Request, check_destination, checkpoint_path
from nidscli.training.saving import save_model
from nidscli.training.site.pipeline import adapt_model
from nidscli.training.splits import Role, labels_of


def train_model(request: Request, progress: Progress = no_progress) -> tuple[SavedModel, Dataset]:
    check_destination(request)
    if request.benign and not request.parent:
        raise NidsError("--benign adapts a model to ordinary traffic, so it needs one: add --from default")
    if request.cross_validate:
        return _cross_validated(request, progress)
    if request.parent:
        return adapt_model(request, request.parent, progress)
    config = request.config
    dataset = load_dataset(
        request.data,
        test=request.test,
        options=request.options,
        features=request.features,
        method=request.split,
        seed=config.seed,
        progress=progress,
    )
    graphs = build_graphs(dataset, fit_inputs(dataset, config))
    composed = dataset.method.startswith("source") and can_compose(dataset.captures(Role.TRAIN), config)
    if composed:
        config = corpus_config(config)
        scenes = compose(dataset.captures(Role.TRAIN), dataset.classes, config, seeded(config, 0), progress)
        graphs = replace(graphs, train=scenes)
    checkpoint = Checkpoint(checkpoint_path(request.out), request.resume)
    network, history = train_network(graphs, config, progress, checkpoint, request.device)
    decision = Decision.plain(dataset.classes)

    detector = as_detector(network)
    if composed:
        decision = calibrate([score_capture(detector, c) for c in dataset.captures(Role.VALIDATION)], dataset.classes)

    card = tested_card(request, dataset, graphs, network, decision, progress).model_copy(update={"history": history})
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
        data=dataset.sources(Role.TEST),  # every fold is tested in turn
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
