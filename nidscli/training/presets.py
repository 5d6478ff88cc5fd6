"""Settings that suit a kind of training. They override the architecture's, and the user's override them."""

from typing import Any

import numpy as np

from nidscli.errors import NidsError
from nidscli.findings.grouping import SUSPECT, logit
from nidscli.scoring.model import SavedModel
from nidscli.training.saving import saved_recipe
from nidscli.training.settings import AugmentationSettings, Flat, Recipe, merge_settings

_CORPUS = {
    "without": ("from_high_port",),  # it tells an operating system, and crafted packets in a lab
    "hide_packets": 0.0,  # the augmented samples already do
    "balance": "none",  # and they are weighted
    # Heavy noise leaves no narrow cue worth learning, and only the broad ones carry over to other networks.
    "noise": 0.9,
    "boolean_noise": 0.63,
    "mixup": 0.3,
    "indicators": True,
    "boolean_scale": 0.35,
    "label_smoothing": 0.005,
    "most_degree": 8,
    "ramps": 0,
    "window_flows": 4096,
    "batch_flows": 2048,
    "epochs": 9,
    "min_steps": 300,
    "optimiser": "muon",
    "learning_rate": 8e-3,
    "weight_decay": 0.2,
    "ema_decay": 0.0,
    "keep": "last",
    "checks": 5,
}
_CORPUS_BY_ARCH: dict[str, dict[str, Any]] = {
    "ah-eat": {"layers": 1, "width": 96, "host_dropout": 0.5, "eps": 2.0, "pgd_steps": 1, "adversarial_share": 0.25}
}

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


def corpus_recipe(chosen: Flat) -> Recipe:
    """For augmented samples of a manifest of many sources."""
    return merge_settings(chosen, _CORPUS | _CORPUS_BY_ARCH.get(merge_settings(chosen).network.arch, {}))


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
