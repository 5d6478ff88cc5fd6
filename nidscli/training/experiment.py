"""From a split dataset to a trained network and its scores. Nothing here touches the disk, but for checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from nidscli.errors import NidsError
from nidscli.features.catalog import CONTEXT_INPUT, DERIVED, TOPICS
from nidscli.features.own_columns import fit_own_columns
from nidscli.flows.content_order import has_times
from nidscli.flows.table import concatenate
from nidscli.graphs.windows import windows
from nidscli.networks.base import BENIGN_LABEL, UNLABELLED, Network
from nidscli.networks.config import Config
from nidscli.networks.encoder import current_inputs, fit_scaler
from nidscli.networks.inputs import Inputs
from nidscli.networks.registry import build_network
from nidscli.progress import Progress, no_progress
from nidscli.scoring.card import History, Spread
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.training.balance import balance
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.dataset import Dataset
from nidscli.training.devices import cpu_threads
from nidscli.training.graphs import LabelledGraph, compact, encode_flows, sample_classes, scoring_batches
from nidscli.training.loop import CPU, Penalty, fit
from nidscli.training.metrics import Predictions
from nidscli.training.splits import Role

_PREPARING_FLOWS = 50_000


@dataclass(frozen=True, kw_only=True)
class Graphs:
    """A dataset as networks with these inputs see it."""

    inputs: Inputs
    classes: tuple[str, ...]
    train: list[LabelledGraph]
    validation: list[LabelledGraph]
    test: list[LabelledGraph]  # its labels go on past the classes, into Dataset.unseen


def fit_inputs(dataset: Dataset, config: Config) -> Inputs:
    """The common features, and such own columns as every table has."""
    shared = set.intersection(*(set(part.features.table.own) for part in dataset.parts))
    known = {*shared, *TOPICS, *(feature.name for feature in (*DERIVED, *CONTEXT_INPUT))}
    if unknown := [name for name in config.without if name not in known]:
        raise NidsError(f"the setting `without` names {unknown[0]}, which is no feature, topic or own column in use")
    if not shared - set(config.without):
        return current_inputs()
    rows = [part.roles == Role.TRAIN for part in dataset.parts]
    own = concatenate([part.features.table.take(mask) for part, mask in zip(dataset.parts, rows, strict=True)]).own
    labels = np.concatenate([part.labels[mask] for part, mask in zip(dataset.parts, rows, strict=True)])
    columns = {name: own[name] for name in shared}
    fitted = fit_own_columns(columns, labels > BENIGN_LABEL, config.categories, config.without)
    return current_inputs(fitted if fitted.features else None)


def build_graphs(dataset: Dataset, inputs: Inputs) -> Graphs:
    graphs = Graphs(inputs=inputs, classes=dataset.classes, train=[], validation=[], test=[])
    for part in dataset.parts:
        inputs.check(part.features.table)
        flows, timed = compact(inputs.arrays(part.features, slice(None))), has_times(part.features.table)
        for role, into in ((Role.TRAIN, graphs.train), (Role.VALIDATION, graphs.validation), (Role.TEST, graphs.test)):
            counted = (part.roles == role) & ((part.labels <= len(dataset.classes)) | (role == Role.TEST))
            if counted.any():
                labels = np.where(counted, part.labels, UNLABELLED)
                graph = LabelledGraph(flows, labels, np.ones(len(labels), np.float32), timed)
                # Training is not shown what comes after its last flow.
                into.append(graph.take(slice(np.flatnonzero(counted)[-1] + 1)) if role == Role.TRAIN else graph)
    return graphs


def new_network(graphs: Sequence[LabelledGraph], inputs: Inputs, classes: int, config: Config) -> Network:
    """Untrained, with its scaler fitted on the labelled flows of `graphs`."""
    pieces = (graph.take(rows) for graph in graphs for rows in windows(len(graph), config))
    labelled = (piece.take(piece.labels != UNLABELLED) for piece in pieces)
    parts = ((piece.flows, piece.weights) for piece in labelled)
    scaler = fit_scaler(inputs, parts, config.without, config.flag_scale, config.signs)
    network = build_network(config, inputs, scaler, classes)
    if config.ramps:
        sample = sample_classes(graphs, _PREPARING_FLOWS // (1 + classes), classes)
        network.prepare(encode_flows(network, sample.flows), sample.labels)
    return network


def train_network(
    graphs: Graphs,
    config: Config,
    progress: Progress = no_progress,
    checkpoint: Checkpoint | None = None,
    device: torch.device = CPU,
    start: Network | None = None,
    penalty: Penalty | None = None,
) -> tuple[Network, History]:
    with cpu_threads(config.threads):
        network = start or new_network(graphs.train, graphs.inputs, len(graphs.classes), config)
        balanced, augment = balance(network.to(device), graphs.train, config, progress)
        history = fit(network, balanced, graphs.validation, config, progress, checkpoint, device, augment, penalty)
        return network, history


@torch.no_grad()
def predict(
    network: Network, graphs: Sequence[LabelledGraph], classes: Sequence[str], decision: Decision
) -> Predictions:
    """For the labelled flows of `graphs`, in their order."""
    truth = np.concatenate([graph.labels[graph.labels != UNLABELLED] for graph in graphs])
    scores, done = Scores.empty(len(truth), len(classes)), 0
    for item in scoring_batches(graphs, network.config, network.encoder.mean.device):
        rows = item.labels != UNLABELLED
        outputs = {name: value[rows].cpu().numpy() for name, value in network.eval()(item.batch).named().items()}
        scores.put(slice(done, done := done + len(outputs["score"])), outputs)
    return Predictions(truth=truth, predicted=scores.labels(decision.flow_thresholds(classes)), score=scores.score)


@torch.no_grad()
def inner_statistics(network: Network, graphs: Sequence[LabelledGraph]) -> dict[str, Spread]:
    values: dict[str, list[np.ndarray]] = {}
    for item in scoring_batches(graphs, network.config, network.encoder.mean.device):
        for name, value in network.eval().statistics(network.encode(item.batch), item.batch).items():
            values.setdefault(name, []).append(value[item.labels != UNLABELLED].cpu().numpy())
    return {name: _spread(np.concatenate(parts)) for name, parts in values.items()}


def _spread(values: np.ndarray) -> Spread:
    low, high = np.percentile(values, [5, 95]).tolist()
    return Spread(mean=float(values.mean()), deviation=float(values.std()), low=low, high=high)
