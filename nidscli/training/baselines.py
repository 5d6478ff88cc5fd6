"""What a network has to beat: the majority class, and gradient-boosted trees on the same features and split."""

from collections.abc import Sequence

import numpy as np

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
    """LightGBM with balanced classes, on what the network's encoder gives. It sees no graph."""
    import lightgbm

    present = np.unique(_labels(graphs.train))
    samples = [sample_flows(graphs.train, _MOST_FLOWS_A_CLASS, label) for label in present]
    data = lightgbm.Dataset(
        np.concatenate([encode_flows(network, sample.flows).cpu().numpy() for sample in samples]),
        np.repeat(np.arange(len(present)), [len(sample) for sample in samples]),
        weight=np.concatenate([sample.weights / sample.weights.sum() for sample in samples])
        * (sum(map(len, samples)) / len(present)),
    )
    settings = {
        "objective": "multiclass",
        "num_class": max(len(present), 2),
        "lambda_l2": 1.0,  # without it, leaves of rare classes blow up
        "deterministic": True,
        "force_col_wise": True,
        "seed": network.config.seed >> 1,
        "verbosity": -1,
    }
    booster = lightgbm.train(
        settings, data, _ROUNDS, callbacks=[lambda state: progress("Training the trees", state.iteration + 1, _ROUNDS)]
    )
    parts = []
    for graph in graphs.test:
        rows = np.flatnonzero(graph.labels != UNLABELLED)
        for some in np.array_split(rows, len(rows) // _PREDICTED_AT_ONCE + 1):
            parts.append(booster.predict(encode_flows(network, graph.flows.take(some)).cpu().numpy()))
    probability = np.concatenate(parts)[:, : len(present)]
    score = probability[:, present > 0].sum(1)
    return Predictions(truth=_labels(graphs.test), predicted=present[probability.argmax(1)], score=score)


def _labels(graphs: Sequence[LabelledGraph]) -> np.ndarray:
    return np.concatenate([graph.labels[graph.labels != UNLABELLED] for graph in graphs])
