"""`--from MODEL`: going on from a saved model, whose features, scaler and shape stay as they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from nidscli.errors import NidsError
from nidscli.findings.grouping import SUSPECT, logit
from nidscli.networks.base import Network
from nidscli.networks.config import Config
from nidscli.networks.registry import build_network
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import SavedModel
from nidscli.training.saving import load_network, saved_config

_MOST_NOISE = 0.3  # what lies within the noise around a false alarm is unlearned with it
# Chosen on folds 2 and 5 of the corpus, with tests/benchmarks/site.py.
_SETTINGS = {
    "optimiser": "adamw",
    "schedule": "one-cycle",
    "learning_rate": 2e-3,
    "anchor": 0.005,
    "weight_decay": 0.0,
    "average": 0.0,
    "balance": "weights",
    "label_smoothing": 0.0,
    "blend": 0.0,
    "flag_noise": 1.0,
    "batch_flows": 1024,
    "epochs": 10,
    "min_steps": 300,
    "max_steps": 1000,
    "steps": None,
    "pretrain_steps": 0,
    "checks": 5,
    "keep": "last",
}


def adapting_config(parent: SavedModel, **settings: Any) -> Config:
    saved = saved_config(parent)
    # A label is not learned until its flow would make a finding.
    margin = logit(np.array(max(SUSPECT, *parent.description.decision.thresholds.values())))
    own = {
        "attack_margin": float(margin),
        "hide_packets": 0.0 if saved.paper else Config.model_fields["hide_packets"].default,
        "noise": min(saved.noise, _MOST_NOISE),
    }
    return Config.model_validate(saved.model_dump() | _SETTINGS | own | settings)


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
    """A new class is held to what the parent asks of its middling one, or any mere suspect could become a finding."""
    decision = parent.description.decision
    middling = sorted(parent.description.classes, key=decision.thresholds.__getitem__)
    like = {name: name if name in middling else middling[len(middling) // 2] for name in classes}
    return Decision(
        thresholds={name: decision.thresholds[old] for name, old in like.items()},
        calibration={name: decision.calibration[old] for name, old in like.items() if old in decision.calibration},
    )


def _fits(old: torch.Tensor, new: torch.Tensor, added_classes: int) -> bool:
    return old.shape == new.shape or new.shape == (old.shape[0] + added_classes, *old.shape[1:])
