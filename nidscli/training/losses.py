"""The losses. Each is a weighted sum over a batch's flows, in which unlabelled flows weigh nothing."""

import torch
from torch import Tensor
from torch.nn import functional

from nidscli.networks.base import BENIGN_LABEL, Output
from nidscli.training.settings import LossSettings, Recipe

_TILTED_LOGITS = 6  # so that one mislabelled flow cannot take all the weight


def total_loss(output: Output, labels: Tensor, weights: Tensor, recipe: Recipe) -> Tensor:
    settings = recipe.loss
    if settings.attack_margin:
        output = output._replace(attack_logit=output.attack_logit - settings.attack_margin * (labels > BENIGN_LABEL))
    if recipe.network.hierarchy:
        return _hierarchical(output, labels, weights, settings)
    return weights @ functional.cross_entropy(
        output.log_probabilities(), labels.clamp(min=0), reduction="none", label_smoothing=settings.label_smoothing
    )


def tilted_weights(logits: Tensor, labels: Tensor, weights: Tensor, pools: Tensor, settings: LossSettings) -> Tensor:
    """After Li et al., Tilted Empirical Risk Minimization (2021), within each pool.

    Over a whole batch, the few benign flows that are just like an attack would take all the weight.
    """
    if not (settings.benign_tilt or settings.attack_tilt):
        return weights
    tilt = torch.where(labels > BENIGN_LABEL, settings.attack_tilt, settings.benign_tilt)
    tilted = weights * (tilt * logits.detach().float().clamp(-_TILTED_LOGITS, _TILTED_LOGITS)).exp()
    before, after = (torch.bincount(pools, each) for each in (weights, tilted))
    return tilted * (before / after.clamp(min=torch.finfo(weights.dtype).tiny))[pools]


def _hierarchical(output: Output, labels: Tensor, weights: Tensor, settings: LossSettings) -> Tensor:
    """AH-EAT 4.3: L = L_coarse + (share of attacks) L_fine, where L_fine is a mean over the attack flows that is
    weighted by sigmoid(temperature * entropy), so that flows whose class is in doubt count for more."""
    is_attack = (labels > BENIGN_LABEL).float()
    target = is_attack + settings.label_smoothing * (0.5 - is_attack)
    coarse = functional.binary_cross_entropy_with_logits(output.attack_logit, target, weights, reduction="sum")
    with torch.no_grad():
        entropy = torch.special.entr(output.class_logits.softmax(1)).sum(1)
        fine_weights = weights * is_attack * (settings.temperature * entropy).sigmoid()
        fine_weights *= (weights @ is_attack) / fine_weights.sum().clamp(min=torch.finfo(weights.dtype).tiny)
    return coarse + fine_weights @ functional.cross_entropy(
        output.class_logits, (labels - 1).clamp(min=0), reduction="none", label_smoothing=settings.label_smoothing
    )
