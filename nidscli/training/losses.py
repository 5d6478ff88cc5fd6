"""The losses. Each is a weighted sum over a batch's flows, in which unlabelled flows weigh nothing."""

import torch
from torch import Tensor
from torch.nn import functional

from nidscli.networks.base import BENIGN_LABEL, Output
from nidscli.networks.config import Config


def total_loss(output: Output, labels: Tensor, weights: Tensor, config: Config) -> Tensor:
    if config.attack_margin:
        output = output._replace(attack_logit=output.attack_logit - config.attack_margin * (labels > BENIGN_LABEL))
    if config.hierarchy:
        return _hierarchical(output, labels, weights, config)
    return weights @ _cross_entropy(output.log_probabilities(), labels.clamp(min=0), config.label_smoothing)


def _hierarchical(output: Output, labels: Tensor, weights: Tensor, config: Config) -> Tensor:
    """AH-EAT 4.3: L = L_coarse + (share of attacks) L_fine, where L_fine is a mean over the attack flows that is
    weighted by sigmoid(temperature * entropy), so that flows whose class is in doubt count for more."""
    is_attack = (labels > BENIGN_LABEL).float()
    target = is_attack + config.label_smoothing * (0.5 - is_attack)
    coarse = weights @ functional.binary_cross_entropy_with_logits(output.attack_logit, target, reduction="none")

    log_probabilities = output.class_logits.log_softmax(1)
    with torch.no_grad():
        entropy = -(log_probabilities.exp() * log_probabilities).sum(1)
        doubt = weights * is_attack * (config.temperature * entropy).sigmoid()
        doubt *= (weights @ is_attack) / doubt.sum().clamp(min=torch.finfo(doubt.dtype).tiny)
    return coarse + doubt @ _cross_entropy(log_probabilities, (labels - 1).clamp(min=0), config.label_smoothing)


def _cross_entropy(log_probabilities: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    exact = functional.nll_loss(log_probabilities, labels, reduction="none")
    return torch.lerp(exact, -log_probabilities.mean(1), smoothing) if smoothing else exact
