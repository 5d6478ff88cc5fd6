"""From a split dataset to a trained network. Nothing here touches the disk, but for checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from nidscli.errors import NidsError
from nidscli.features.catalog import CONTEXT_INPUT, DERIVED, TOPICS
from nidscli.features.own_columns import fit_own_columns
from nidscli.flows.content_order import has_times
from nidscli.flows.table import concatenate
from nidscli.graphs.windows import batched, windows
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED, Network
from nidscli.networks.encoder import current_inputs, fit_scaler
from nidscli.networks.inputs import Inputs
from nidscli.networks.registry import build_network
from nidscli.networks.settings import NetworkSettings
from nidscli.progress import Progress, no_progress
from nidscli.scoring.card import History, Spread
from nidscli.training.balance import balance
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.dataset import Dataset
from nidscli.training.devices import CPU, cpu_threads
from nidscli.training.graphs import LabelledGraph, batches_in_order, compact, encode_flows, joined, sample_classes
from nidscli.training.loop import Penalty, fit
from nidscli.training.settings import Recipe
from nidscli.training.splits import Role

_PREPARING_FLOWS = 50_000


@dataclass(frozen=True, kw_only=True)
class Run:
    """All that the training of one network needs."""

    recipe: Recipe
    inputs: Inputs
    classes: tuple[str, ...]
    train: Sequence[LabelledGraph]
    validation: Sequence[LabelledGraph] = ()
    start: Network | None = None  # None: a new network
    penalty: Penalty | None = None


def dataset_run(dataset: Dataset, recipe: Recipe) -> Run:
    inputs = fit_inputs(dataset, recipe.network)
    train, validation = (split_graphs(dataset, inputs, role) for role in (Role.TRAIN, Role.VALIDATION))
    return Run(recipe=recipe, inputs=inputs, classes=dataset.classes, train=train, validation=validation)


def check_without(settings: NetworkSettings, own_columns: set[str]) -> None:
    known = {*own_columns, *TOPICS, *(feature.name for feature in (*DERIVED, *CONTEXT_INPUT))}
    if unknown := [name for name in settings.without if name not in known]:
        raise NidsError(f"the setting `without` names {unknown[0]}, which is no feature, topic or own column in use")


def fit_inputs(dataset: Dataset, settings: NetworkSettings) -> Inputs:
    """The common features, and such own columns as every table has."""
    shared = set.intersection(*(set(part.features.own) for part in dataset.parts))
    check_without(settings, shared)
    if not shared - set(settings.without):
        return current_inputs()
    table = concatenate([part.capture.table.take(part.roles == Role.TRAIN) for part in dataset.parts])
    labels = np.concatenate([part.labels[part.roles == Role.TRAIN] for part in dataset.parts])
    columns = {name: table.own[name] for name in shared}
    fitted = fit_own_columns(columns, labels > BENIGN_LABEL, settings.categories, settings.without)
    return current_inputs(fitted if fitted.features else None)


def split_graphs(dataset: Dataset, inputs: Inputs, role: Role) -> list[LabelledGraph]:
    """The tables that hold flows of this split. Their other flows are unlabelled, as are those of unseen classes."""
    graphs = []
    for part in dataset.parts:
        inputs.check(part.features)
        if (counted := (part.roles == role) & (part.labels <= len(dataset.classes))).any():
            # Training is not shown what comes after its last flow.
            rows = slice(np.flatnonzero(counted)[-1] + 1 if role == Role.TRAIN else None)
            flows, labels = (
                compact(inputs.arrays(part.features, rows)),
                np.where(counted, part.labels, UNLABELLED)[rows],
            )
            graphs.append(LabelledGraph(flows, labels, np.ones(len(labels), np.float32), has_times(part.capture.table)))
    return graphs


def new_network(graphs: Sequence[LabelledGraph], inputs: Inputs, classes: int, recipe: Recipe) -> Network:
    """Untrained, with its scaler fitted on the labelled flows of `graphs`."""
    settings = recipe.network
    pieces = (graph.take(rows) for graph in graphs for rows in windows(len(graph), settings))
    labelled = (piece.take(piece.labels != UNLABELLED) for piece in pieces)
    groups = (joined(group) for group in batched(labelled, len, settings.window_flows))
    weighted = ((group.flows, group.weights) for group in groups)
    scaler = fit_scaler(inputs, weighted, settings.without, settings.boolean_scale, settings.indicators)
    network = build_network(settings, inputs, scaler, classes, recipe.loop.seed)
    if settings.ramps:
        sample = sample_classes(graphs, _PREPARING_FLOWS // (1 + classes), classes)
        network.prepare(encode_flows(network, sample.flows), sample.labels)
    return network


def train_network(
    run: Run, progress: Progress = no_progress, checkpoint: Checkpoint | None = None, device: torch.device = CPU
) -> tuple[Network, History]:
    with cpu_threads(run.recipe.loop.threads):
        network = run.start or new_network(run.train, run.inputs, len(run.classes), run.recipe)
        balanced, augment = balance(network.to(device), run.train, run.recipe, progress)
        history = fit(network, balanced, run.validation, run.recipe, progress, checkpoint, device, augment, run.penalty)
        return network, history


@torch.no_grad()
def inner_statistics(network: Network, dataset: Dataset, recipe: Recipe) -> dict[str, Spread]:
    """Over the test split."""
    values: dict[str, list[np.ndarray]] = {}
    for item in batches_in_order(split_graphs(dataset, network.encoder.inputs, Role.TEST), recipe, network.device):
        for name, value in network.eval().statistics(network.encode(item.batch), item.batch).items():
            values.setdefault(name, []).append(value[item.labels != UNLABELLED].cpu().numpy())
    return {name: _spread(np.concatenate(parts)) for name, parts in values.items()}


def _spread(values: np.ndarray) -> Spread:
    low, high = np.percentile(values, [5, 95]).tolist()
    return Spread(mean=float(values.mean()), deviation=float(values.std()), low=low, high=high)
