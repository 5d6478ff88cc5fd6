"""Settings that suit a kind of training. They override the architecture's, and the user's override them."""

from typing import Any

from nidscli.training.settings import Flat, Recipe, merge_settings

_CORPUS = {
    "without": ("from_high_port",),  # it tells an operating system, and crafted packets in a lab
    "hide_packets": 0.0,  # the augmented samples already do
    "balance": "none",  # and they are weighted
    # Heavy noise leaves no narrow cue worth learning, and only the broad ones carry over to other networks.
    "simulated": 2.5,
    "noise": 0.75,
    "boolean_noise": 0.63,
    "mixup": 0.25,
    "disguised": 0.25,
    "eps": 0.0,  # PGD holds the context fixed, and adds nothing to that noise
    "benign_tilt": 0.8,
    "attack_tilt": 0.3,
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
    "ah-eat": {"layers": 1, "width": 96, "host_dropout": 0.5},
    "sage-transformer": {"layers": 1, "width": 96, "host_dropout": 0.5, "degree_encoding": False},
}


def corpus_recipe(chosen: Flat) -> Recipe:
    """For augmented samples of a manifest of many sources."""
    return merge_settings(chosen, _CORPUS | _CORPUS_BY_ARCH.get(merge_settings(chosen).network.arch, {}))
