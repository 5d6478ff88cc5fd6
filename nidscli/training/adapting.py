"""`--from MODEL`: going on from a saved model, whose features, scaler and shape stay as they are."""

from collections.abc import Sequence
from typing import Any

import torch

from nidscli.errors import NidsError
from nidscli.networks.base import Network
from nidscli.networks.config import Config
from nidscli.networks.registry import build_network
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import SavedModel
from nidscli.training.saving import load_network, saved_config

# Short, slow and drawn back towards the parent, so that a few labels do not wipe out what it knows.
_SETTINGS = {
    "learning_rate": 5e-4,
    "anchor": 0.005,
    "weight_decay": 0.0,
    "balance": "weights",
    "epochs": 10,
    "min_steps": 200,
    "max_steps": 1000,
    "steps": None,
    "pretrain_steps": 0,
    "checks": 10,
    "keep": "best",
}


def adapting_config(parent: SavedModel, **settings: Any) -> Config:
    return Config(**saved_config(parent).model_dump() | _SETTINGS | settings)


def adapted_network(parent: SavedModel, classes: int, config: Config) -> Network:
    """The parent's network, with further outputs if `classes` is more than it has."""
    description, trained = parent.description, load_network(parent).state_dict()
    network = build_network(config, description.inputs, description.scaler, classes)
    weights, added = network.state_dict(), classes - len(description.classes)
    if weights.keys() != trained.keys() or not all(_fits(trained[name], weights[name], added) for name in weights):
        raise NidsError("--from keeps the model's shape, so --config cannot change its width, layers or parts")
    for name, old in trained.items():
        weights[name][tuple(map(slice, old.shape))] = old
    return network


def adapted_decision(parent: SavedModel, classes: Sequence[str]) -> Decision:
    decision = parent.description.decision
    return decision.model_copy(update={"thresholds": Decision.plain(classes).thresholds | decision.thresholds})


def _fits(old: torch.Tensor, new: torch.Tensor, added_classes: int) -> bool:
    return old.shape == new.shape or new.shape == (old.shape[0] + added_classes, *old.shape[1:])
