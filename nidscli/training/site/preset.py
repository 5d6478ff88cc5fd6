"""The settings for adapting a saved model. They override its own, and the user's override them."""

import numpy as np

from nidscli.errors import NidsError
from nidscli.findings.grouping import SUSPECT, logit
from nidscli.scoring.model import SavedModel
from nidscli.training.saving import saved_recipe
from nidscli.training.settings import AugmentationSettings, Flat, Recipe, merge_settings

# Chosen on folds 2 and 5 of the corpus, with tests/benchmarks/site.py.
_SITE = {
    "optimiser": "adamw",
    "schedule": "one-cycle",
    "learning_rate": 2e-3,
    "anchor": 0.005,
    "weight_decay": 0.0,
    "ema_decay": 0.0,
    "balance": "weights",
    "label_smoothing": 0.0,
    "mixup": 0.0,
    "boolean_noise": 1.0,
    "batch_flows": 1024,
    "epochs": 10,
    "min_steps": 300,
    "max_steps": 1000,
    "steps": None,
    "pretrain_steps": 0,
    "checks": 5,
    "keep": "last",
}
_MOST_SITE_NOISE = 0.3  # what lies within the noise around a false alarm is unlearned with it


def site_recipe(chosen: Flat, parent: SavedModel) -> Recipe:
    """For adapting a saved model."""
    saved = saved_recipe(parent)
    if any(chosen[name] != saved.flat()[name] for name in {"arch", "paper", "graph"} & {*chosen}):
        raise NidsError("--from keeps the model's architecture, so it cannot be given with --arch or --paper")
    # A label is not learned until its flow would make a finding.
    margin = logit(np.array(max(SUSPECT, *parent.description.decision.thresholds.values())))
    derived = {
        "attack_margin": float(margin),
        "hide_packets": 0.0 if saved.network.paper else AugmentationSettings().hide_packets,
        "noise": min(saved.augmentation.noise, _MOST_SITE_NOISE),
    }
    return merge_settings(chosen, saved.flat() | _SITE | derived)
