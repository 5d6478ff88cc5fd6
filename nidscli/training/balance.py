"""`--balance`: giving rare classes a larger say in training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nidscli.networks.base import Network
from nidscli.networks.config import Config
from nidscli.progress import Progress, no_progress
from nidscli.training.graphs import LabelledGraph
from nidscli.training.loop import Augment


def balance(
    network: Network, graphs: Sequence[LabelledGraph], config: Config, progress: Progress = no_progress
) -> tuple[list[LabelledGraph], Augment | None]:
    if config.balance == "none":
        return list(graphs), None
    if config.balance == "egan":
        from nidscli.training.egan import grow_rare_classes

        return grow_rare_classes(network, graphs, config, progress), None
    factors = class_factors(graphs, network.classes, config.balance_power)
    if config.balance == "oversample":
        factors = factors.round()
        if config.graph == "none":
            return [
                graph.take(np.repeat(np.arange(len(graph)), factors[graph.labels].astype(int))) for graph in graphs
            ], None
    # In a graph, a flow's copies would be false edges that give its class away, so it counts that many times instead.
    return [replace(graph, weights=graph.weights * factors[graph.labels]) for graph in graphs], None


def class_factors(graphs: Sequence[LabelledGraph], classes: int, power: float) -> np.ndarray:
    """By label, with a last entry of 1 for unlabelled flows: (the largest class's weight / this one's) ** power."""
    totals = np.sum([np.bincount(graph.labels.clip(0), graph.loss_weights, 1 + classes) for graph in graphs], axis=0)
    return np.append((totals.max() / np.where(totals > 0, totals, totals.max())) ** power, 1).astype(np.float32)
