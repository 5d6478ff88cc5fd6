"""What a network has to beat: the majority class, and gradient-boosted trees on the same features and split."""

from collections.abc import Sequence

import numpy as np

from nidscli.graphs.arrays import Arrays, GraphSettings
from nidscli.networks.base import UNLABELLED, GraphBatch, Network
from nidscli.progress import Progress, no_progress
from nidscli.scoring.scorer import score_table
from nidscli.training.dataset import Dataset
from nidscli.training.detectors import Detector
from nidscli.training.graphs import LabelledGraph, encode_flows, sample_flows
from nidscli.training.metrics import Predictions, majority
from nidscli.training.settings import LoopSettings
from nidscli.training.splits import Role

_ROUNDS = 150
_MOST_FLOWS_A_CLASS = 30_000
_NO_GRAPH = GraphSettings(graph="none", window_flows=65_536)


def majority_class(train: Sequence[LabelledGraph], dataset: Dataset) -> Predictions:
    return majority(_labels(train), np.concatenate([part.labels[part.roles == Role.TEST] for part in dataset.parts]))


def tree_detector(
    network: Network,
    graphs: Sequence[LabelledGraph],
    loop: LoopSettings,
    progress: Progress = no_progress,
    most_flows: int | None = None,
) -> Detector:
    """LightGBM on what the network's encoder gives; it sees no graph.

    Classes are balanced, unless `most_flows` asks for an even sample of graphs that are weighted already.
    """
    import lightgbm

    if most_flows:
        samples = [sample_flows(graphs, most_flows)]
    else:
        samples = [sample_flows(graphs, _MOST_FLOWS_A_CLASS, label) for label in np.unique(_labels(graphs))]
    present, labels = np.unique(_labels(samples), return_inverse=True)
    weights = np.concatenate([sample.weights / sample.weights.sum() for sample in samples])
    encoded = np.concatenate([encode_flows(network, sample.flows).cpu().numpy() for sample in samples])
    settings = {
        "objective": "multiclass",
        "num_class": max(len(present), 2),
        "lambda_l2": 1.0,  # without it, leaves of rare classes blow up
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": loop.threads,
        "seed": loop.seed >> 1,
        "verbosity": -1,
    } | ({"max_bin": 63, "feature_fraction": 0.25} if most_flows else {})
    booster = lightgbm.train(
        settings,
        lightgbm.Dataset(encoded, labels, weight=weights * len(labels) / len(samples)),
        _ROUNDS,
        callbacks=[lambda state: progress("Training the trees", state.iteration + 1, _ROUNDS)],
    )

    def run(arrays: Arrays) -> dict[str, np.ndarray]:
        x = network.encode(GraphBatch.from_arrays(arrays, network.device)).cpu().numpy()
        by_label = np.full((len(x), 1 + network.classes), 1e-12)
        by_label[:, present] += np.asarray(booster.predict(x, num_threads=loop.threads))[:, : len(present)]
        score = by_label[:, 1:].sum(1)
        return {"score": score, "class_probability": by_label[:, 1:] / score[:, None], "attention": np.ones(len(x))}

    return lambda features: score_table(features, network.encoder.inputs, _NO_GRAPH, network.classes, run)


def _labels(graphs: Sequence[LabelledGraph]) -> np.ndarray:
    return np.concatenate([graph.labels[graph.labels != UNLABELLED] for graph in graphs])
