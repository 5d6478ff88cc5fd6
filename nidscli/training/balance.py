"""`--balance`: giving rare classes a larger say in training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from nidscli.networks.base import Network
from nidscli.progress import Progress, no_progress
from nidscli.training.egan import train_sampler
from nidscli.training.feature_swapping import FeatureSwapping
from nidscli.training.graphs import LabelledBatch, LabelledGraph
from nidscli.training.loop import Augment
from nidscli.training.settings import Recipe


def balance(
    network: Network, graphs: Sequence[LabelledGraph], recipe: Recipe, progress: Progress = no_progress
) -> tuple[list[LabelledGraph], Augment | None]:
    """The graphs to train on, and what changes their features at each step."""
    graphs, changes, settings = list(graphs), list[Augment](), recipe.augmentation
    if settings.balance != "none":
        factors = class_factors(graphs, network.classes, settings.balance_power)
        factors = factors if settings.balance == "weights" else factors.round()
        if settings.balance == "egan":
            changes.append(train_sampler(network, graphs, factors, recipe, progress))
        graphs = [_grown(graph, factors[graph.labels], recipe) for graph in graphs]
    if settings.feature_swapping and network.encoder.inputs.own:
        changes.append(FeatureSwapping(network, settings.feature_swapping))

    def augment(x: Tensor, item: LabelledBatch) -> Tensor:
        for change in changes:
            x = change(x, item)
        return x

    return graphs, augment if changes else None


def _grown(graph: LabelledGraph, times: np.ndarray, recipe: Recipe) -> LabelledGraph:
    # In a graph, a flow's copies would be false edges that give its class away, so it counts that many times instead.
    if recipe.augmentation.balance == "weights" or recipe.network.graph != "none":
        return replace(graph, weights=graph.weights * times)
    return graph.take(np.repeat(np.arange(len(graph)), times.astype(int)))


def class_factors(graphs: Sequence[LabelledGraph], classes: int, power: float) -> np.ndarray:
    """By label, with a last entry of 1 for unlabelled flows: (the largest class's weight / this one's) ** power."""
    totals = np.sum([np.bincount(graph.labels.clip(0), graph.loss_weights, 1 + classes) for graph in graphs], axis=0)
    return np.append((totals.max() / np.where(totals > 0, totals, totals.max())) ** power, 1).astype(np.float32)
