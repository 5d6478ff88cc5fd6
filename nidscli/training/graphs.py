"""Labelled graphs, and the batches that training draws from them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from nidscli.features.catalog import FLOW_FIELDS
from nidscli.features.sliding import join_keys, number_keys
from nidscli.flows.table import PACKET_STATISTICS
from nidscli.graphs.arrays import FlowArrays, pack
from nidscli.graphs.windows import batched, window_inputs, windows
from nidscli.networks.base import UNLABELLED, GraphBatch, Network
from nidscli.training.settings import Recipe

_FROM_PACKETS = np.array([field.name.endswith(PACKET_STATISTICS) for field in FLOW_FIELDS])


@dataclass(frozen=True)
class LabelledGraph:
    """Flows of one network, any number of them: a large graph is cut into windows."""

    flows: FlowArrays
    labels: np.ndarray  # int: UNLABELLED (a neighbour, but not in the loss), 0 for benign, i + 1 for attack class i
    weights: np.ndarray  # float32; only their ratios matter
    timed: bool = True  # False where the order of the rows means nothing

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def loss_weights(self) -> np.ndarray:
        return np.where(self.labels == UNLABELLED, 0, self.weights).astype(np.float32)

    def take(self, rows: np.ndarray | slice) -> "LabelledGraph":
        return replace(self, flows=self.flows.take(rows), labels=self.labels[rows], weights=self.weights[rows])


@dataclass(frozen=True)
class LabelledBatch:
    batch: GraphBatch
    labels: Tensor
    weights: Tensor  # 0 for unlabelled flows
    pools: Tensor  # a number for the flows of each client and label


Window = tuple[LabelledGraph, np.ndarray | slice]  # a graph, and some of its rows


def compact(flows: FlowArrays) -> FlowArrays:
    """A quarter of the memory, where that loses nothing."""
    small = flows.context.astype(np.uint8)
    return replace(flows, context=small) if np.array_equal(small, flows.context) else flows


def joined(graphs: Sequence[LabelledGraph]) -> LabelledGraph:
    labels, weights = [graph.labels for graph in graphs], [graph.weights for graph in graphs]
    return LabelledGraph(pack([graph.flows for graph in graphs]), np.concatenate(labels), np.concatenate(weights))


def sample_flows(graphs: Sequence[LabelledGraph], most: int, label: int | None = None) -> LabelledGraph:
    """An even sample of the labelled flows, or of those with one label."""
    rows = [np.flatnonzero(graph.labels != UNLABELLED if label is None else graph.labels == label) for graph in graphs]
    share, rng = most / max(sum(map(len, rows)), 1), np.random.default_rng(0)
    return joined([graph.take(its[rng.random(len(its)) < share]) for graph, its in zip(graphs, rows, strict=True)])


def sample_classes(graphs: Sequence[LabelledGraph], most_each: int, classes: int) -> LabelledGraph:
    """A sample in which the benign flows and each attack class have about the same room."""
    return joined([sample_flows(graphs, most_each, label) for label in range(1 + classes)])


@torch.no_grad()
def encode_flows(network: Network, flows: FlowArrays) -> Tensor:
    arrays = (flows.flow, flows.context) if flows.own is None else (flows.flow, flows.context, flows.own)
    return network.encoder(*(torch.as_tensor(array, dtype=torch.float32, device=network.device) for array in arrays))


def batches_in_order(graphs: Sequence[LabelledGraph], recipe: Recipe, device: torch.device) -> Iterator[LabelledBatch]:
    """Every window that holds a labelled flow, once."""
    pieces = ((graph, rows) for graph in graphs for rows in windows(len(graph), recipe.network))
    for group in _grouped(pieces, recipe):
        yield _batch([graph.take(rows) for graph, rows in group], recipe, device)


class TrainingBatches:
    """An endless run of batches, of which the n-th depends only on the graphs, the recipe and n."""

    def __init__(self, graphs: Sequence[LabelledGraph], recipe: Recipe, device: torch.device) -> None:
        self.graphs, self.recipe, self.device = list(graphs), recipe, device
        if recipe.network.graph == "none":  # with no neighbours to keep, any flows may share a batch
            self.graphs = [replace(joined([graph.take(graph.labels != UNLABELLED) for graph in graphs]), timed=False)]
        self.per_epoch = len(self._epoch(0))
        self.mean_weight = sum(float(graph.loss_weights.sum()) for graph in graphs) / self.per_epoch

    def starting_at(self, first: int) -> Iterator[LabelledBatch]:
        groups = (group for epoch in count() for group in self._epoch(epoch))
        for step, group in islice(enumerate(groups), first, None):
            hidden = self.recipe.rng(step, 1).random(len(group)) < self.recipe.augmentation.hide_packets
            parts = [
                _without_packets(graph.take(rows)) if hide else graph.take(rows)
                for (graph, rows), hide in zip(group, hidden, strict=True)
            ]
            yield _batch(parts, self.recipe, self.device)

    def _epoch(self, epoch: int) -> list[list[Window]]:
        rng = self.recipe.rng(epoch)
        pieces = [(graph, rows) for graph in self.graphs for rows in self._cut(graph, rng)]
        return list(_grouped((pieces[number] for number in rng.permutation(len(pieces))), self.recipe))

    def _cut(self, graph: LabelledGraph, rng: np.random.Generator) -> Sequence[np.ndarray | slice]:
        """Windows that fall differently in each epoch, so that the network cannot memorise them."""
        settings = self.recipe.network
        if settings.graph == "none":
            return np.array_split(rng.permutation(len(graph)), math.ceil(len(graph) / self.recipe.loop.batch_flows))
        if len(graph) <= settings.window_flows:
            return [slice(0, len(graph))]
        cuts = windows(len(graph), settings)
        if not graph.timed:
            order = rng.permutation(len(graph))
            return [order[rows] for rows in cuts]
        size = cuts[0].stop
        offset = int(rng.integers(size))
        inner = [rows.start - offset for rows in cuts[1:]]
        inner.append(inner[-1] + size)
        return [slice(start, stop) for start, stop in zip([0, *inner], [*inner, len(graph)], strict=True)]


def _grouped(pieces: Iterable[Window], recipe: Recipe) -> Iterator[list[Window]]:
    labelled = ((graph, rows) for graph, rows in pieces if (graph.labels[rows] != UNLABELLED).any())
    return batched(labelled, lambda piece: len(piece[0].labels[piece[1]]), recipe.loop.batch_flows)


def _without_packets(graph: LabelledGraph) -> LabelledGraph:
    """As NetFlow or a log would show it. A model of a dataset's own columns never meets those."""
    if graph.flows.own is not None:
        return graph
    return replace(graph, flows=replace(graph.flows, flow=np.where(_FROM_PACKETS, np.nan, graph.flows.flow)))


def _batch(parts: Sequence[LabelledGraph], recipe: Recipe, device: torch.device) -> LabelledBatch:
    graph = joined(parts) if len(parts) > 1 else replace(parts[0], flows=replace(parts[0].flows, part=None))
    return LabelledBatch(
        GraphBatch.from_arrays(window_inputs(graph.flows, recipe.network), device),
        torch.as_tensor(graph.labels, dtype=torch.int64, device=device),
        torch.as_tensor(graph.loss_weights, device=device),
        torch.as_tensor(
            join_keys(number_keys(graph.flows.src.astype(np.int64)), graph.labels - UNLABELLED),
            dtype=torch.int64,
            device=device,
        ),
    )
