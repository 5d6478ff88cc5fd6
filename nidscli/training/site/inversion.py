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

from nidscli.networks.base import BENIGN_LABEL, Network
from nidscli.robustness.gradients import gradient_at
from nidscli.robustness.spaces import Perturbed
from nidscli.training.graphs import LabelledBatch, LabelledGraph, batches_in_order
from nidscli.training.settings import Recipe

_GRAPHS_A_CLASS, _GRAPH_FLOWS, _BATCH_FLOWS = 16, 24, 384
_FEWEST_GRAPHS = 64  # a network would learn fewer by heart
_START_DEVIATION = 0.3  # around the training mean, which is 0 in standardised features
_STEPS, _STEP_LENGTH = 30, 0.5
_COMPANY = 1 / 3  # the share of a graph's benign flows that stay as they are, beside the attacks
_FROM_SITE = 0.5  # the share of ways that start at a flow of the site, where forgetting would show first
_SHARPNESS = (1, 4)  # powers of the gradient: an attack may show a little in many features, or much in a few
_SURE_LOSS = 0.02  # the cross-entropy at which a flow's class is sure enough


class Inverted(NamedTuple):
    """For each flow, a way from ordinary traffic to an attack, in standardised features."""

    start: Tensor
    end: Tensor
    item: LabelledBatch  # its benign flows are the site's, and go nowhere

    def draw(self) -> Tensor:
        """Real attacks lie anywhere along the way, and mostly nearer than its end."""
        return self.start.lerp(self.end, torch.rand_like(self.end[:, :1]))


def invert(
    network: Network, labels: Sequence[int], graphs: Sequence[LabelledGraph], logit: float, recipe: Recipe
) -> list[Inverted]:
    """Ways to `logit`, as many for each label. They start at the training mean, or at a quiet flow of `graphs`."""
    rng, targets = recipe.rng(3), []
    for label in list(labels) * max(_GRAPHS_A_CLASS, _FEWEST_GRAPHS // max(len(labels), 1)):
        graph = graphs[int(rng.integers(len(graphs)))].take(slice(_GRAPH_FLOWS))
        stays = (graph.labels == BENIGN_LABEL) & (rng.random(len(graph)) < _COMPANY)
        targets.append(replace(graph, labels=np.where(stays, BENIGN_LABEL, label)))
    items = batches_in_order(targets, recipe.changed(batch_flows=_BATCH_FLOWS), network.device)
    return [_descend(network, item, logit, rng) for item in items]


def _descend(network: Network, item: LabelledBatch, logit: float, rng: np.random.Generator) -> Inverted:
    def loss(at: Perturbed) -> Tensor:
        output = network.classify(at.x, item.batch)
        misnamed = functional.cross_entropy(output.class_logits, (item.labels - 1).relu(), reduction="none")
        return ((logit - output.attack_logit).relu() + (misnamed - _SURE_LOSS).relu()) * moves

    def drawn(values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=network.device)

    moves = item.labels > BENIGN_LABEL
    with torch.no_grad():
        real, flows = network.encode(item.batch), len(item.labels)
        from_site = (network.classify(real, item.batch).attack_logit < 0) * drawn(rng.random(flows) < _FROM_SITE)
    start = real * from_site[:, None] + _START_DEVIATION * drawn(rng.standard_normal(real.shape))
    x = start = torch.where(moves[:, None], start, real)
    powers = drawn(rng.choice(_SHARPNESS, (flows, 1)))
    for _ in range(_STEPS):
        slope = functional.normalize(gradient_at(Perturbed(x), loss) * moves[:, None], p=torch.inf, dim=1)
        x = x - _STEP_LENGTH * functional.normalize(slope.sign() * slope.abs() ** powers, dim=1)
    return Inverted(start, x, item)
