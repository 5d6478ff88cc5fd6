"""Model inversion: inputs that a network takes for each of its attack classes, made from its weights alone.

A model may know attacks that the simulator cannot write, and an adapted network forgets those unless it rehearses them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nidscli.networks.base import Network
from nidscli.robustness.gradients import gradient_at
from nidscli.robustness.spaces import Perturbed
from nidscli.training.graphs import LabelledBatch, LabelledGraph, batches_in_order
from nidscli.training.settings import Recipe

_GRAPHS_A_CLASS, _GRAPH_FLOWS, _BATCH_FLOWS = 16, 16, 256
_START_DEVIATION = 0.3  # around the training mean, which is 0 in standardised features
_STEPS, _STEP_LENGTH = 30, 0.5
_SURE_LOSS = 0.02  # the cross-entropy at which a flow's class is sure enough


class Inverted(NamedTuple):
    x: Tensor  # standardised features, in place of the batch's own
    item: LabelledBatch


def invert(
    network: Network, labels: Sequence[int], graphs: Sequence[LabelledGraph], logit: float, recipe: Recipe
) -> list[Inverted]:
    """Flows near the training mean that reach `logit`, as many for each label. `graphs` lend only their edges."""
    rng, targets = recipe.rng(3), []
    for label in list(labels) * _GRAPHS_A_CLASS:
        graph = graphs[int(rng.integers(len(graphs)))].take(slice(_GRAPH_FLOWS))
        targets.append(replace(graph, labels=np.full(len(graph), label)))
    items = batches_in_order(targets, recipe.changed(batch_flows=_BATCH_FLOWS), network.device)
    return [Inverted(_descend(network, item, logit, rng), item) for item in items]


def _descend(network: Network, item: LabelledBatch, logit: float, rng: np.random.Generator) -> Tensor:
    def loss(at: Perturbed) -> Tensor:
        output = network.classify(at.x, item.batch)
        misnamed = functional.cross_entropy(output.class_logits, item.labels - 1, reduction="none")
        return (logit - output.attack_logit).relu() + (misnamed - _SURE_LOSS).relu()

    start = rng.standard_normal((len(item.labels), network.encoder.width), np.float32)
    x = _START_DEVIATION * torch.as_tensor(start, device=network.device)
    for _ in range(_STEPS):
        x = x - _STEP_LENGTH * functional.normalize(gradient_at(Perturbed(x), loss), dim=1)
    return x
