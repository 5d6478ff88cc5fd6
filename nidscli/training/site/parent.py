"""`--from MODEL`: going on from a saved model, whose features, scaler and shape stay as they are."""

from collections.abc import Sequence

import torch

from nidscli.errors import NidsError
from nidscli.networks.base import Network
from nidscli.networks.registry import build_network
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import SavedModel
from nidscli.training.saving import load_network
from nidscli.training.settings import Recipe


def adapted_network(parent: SavedModel, classes: int, recipe: Recipe) -> Network:
    """The parent's network, with further outputs if `classes` is more than it has."""
    description, trained = parent.description, load_network(parent).state_dict()
    network = build_network(recipe.network, description.inputs, description.scaler, classes, recipe.loop.seed)
    weights, added = network.state_dict(), classes - len(description.classes)
    if weights.keys() != trained.keys() or not all(_fits(trained[name], weights[name], added) for name in weights):
        raise NidsError("--from keeps the model's shape, so --config cannot change its width, layers or parts")
    for name, old in trained.items():
        weights[name][tuple(map(slice, old.shape))] = old
    return network


def adapted_decision(parent: SavedModel, classes: Sequence[str]) -> Decision:
    """A new class is held to what the parent asks of its middling one, or any mere suspect could become a finding."""
    decision = parent.description.decision
    middling = sorted(parent.description.classes, key=decision.thresholds.__getitem__)
    like = {name: name if name in middling else middling[len(middling) // 2] for name in classes}
    thresholds = {name: decision.thresholds[old] for name, old in like.items()}
    calibration = {name: decision.calibration[old] for name, old in like.items() if old in decision.calibration}
    return decision.model_copy(update={"thresholds": thresholds, "calibration": calibration})


def _fits(old: torch.Tensor, new: torch.Tensor, added_classes: int) -> bool:
    return old.shape == new.shape or new.shape == (old.shape[0] + added_classes, *old.shape[1:])
