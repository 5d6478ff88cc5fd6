"""What a network has to beat: the majority class, and gradient-boosted trees on the same features and split."""

from collections.abc import Callable, Sequence

import numpy as np

from nidscli.graphs.arrays import FlowArrays
from nidscli.networks.base import UNLABELLED, Network
from nidscli.progress import Progress, no_progress
from nidscli.training.experiment import Graphs
from nidscli.training.graphs import LabelledGraph, encode_flows, sample_flows
from nidscli.training.metrics import Predictions, majority

_ROUNDS = 150
_MOST_FLOWS_A_CLASS = 30_000
_PREDICTED_AT_ONCE = 65_536


def majority_class(graphs: Graphs) -> Predictions:
    return majority(_labels(graphs.train), _labels(graphs.test))


def trees(network: Network, graphs: Graphs, progress: Progress = no_progress) -> Predictions:
    fitted, parts = fit_trees(network, graphs.train, progress), []
    for graph in graphs.test:
        rows = np.flatnonzero(graph.labels != UNLABELLED)
        parts += [fitted(graph.flows.take(some)) for some in np.array_split(rows, len(rows) // _PREDICTED_AT_ONCE + 1)]
    probability = np.concatenate(parts)
    return Predictions(truth=_labels(graphs.test), predicted=probability.argmax(1), score=probability[:, 1:].sum(1))


def fit_trees(
    network: Network, graphs: Sequence[LabelledGraph], progress: Progress, most_flows: int | None = None
) -> Callable[[FlowArrays], np.ndarray]:
    """LightGBM on what the network's encoder gives; it sees no graph. The result gives [flows, 1 + attack classes].

    Classes are balanced, unless `most_flows` asks for an even sample of graphs that are weighted already.
    """
    import lightgbm

    if most_flows:
        samples = [sample_flows(graphs, most_flows)]
    else:
        samples = [sample_flows(graphs, _MOST_FLOWS_A_CLASS, label) for label in np.unique(_labels(graphs))]
    present, labels = np.unique(_labels(samples), return_inverse=True)
    data = lightgbm.Dataset(
        np.concatenate([encode_flows(network, sample.flows).cpu().numpy() for sample in samples]),
        labels,
        weight=np.concatenate([sample.weights / sample.weights.sum() for sample in samples])
        * len(labels)
        / len(samples),
    )
    settings = {
        "objective": "multiclass",
        "num_class": max(len(present), 2),
        "lambda_l2": 1.0,  # without it, leaves of rare classes blow up
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": network.config.threads,
        "seed": network.config.seed >> 1,
        "verbosity": -1,
    } | ({"max_bin": 63, "feature_fraction": 0.25} if most_flows else {})
    booster = lightgbm.train(
        settings, data, _ROUNDS, callbacks=[lambda state: progress("Training the trees", state.iteration + 1, _ROUNDS)]
    )

    def probabilities(flows: FlowArrays) -> np.ndarray:
        every_class = np.zeros((len(flows), 1 + network.classes))
        every_class[:, present] = np.asarray(booster.predict(encode_flows(network, flows).cpu().numpy()))[
            :, : len(present)
        ]
        return every_class

    return probabilities


def _labels(graphs: Sequence[LabelledGraph]) -> np.ndarray:
    return np.concatenate([graph.labels[graph.labels != UNLABELLED] for graph in graphs])
