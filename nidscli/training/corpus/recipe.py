"""How a manifest of many sources is trained on: its settings, its graphs, and scoring its captures."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from nidscli.features.extraction import Features, extract_features
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import FIRST_SEEN, FlowTable
from nidscli.graphs.windows import window_inputs, windows
from nidscli.networks.base import Batch, Network
from nidscli.networks.config import Config
from nidscli.networks.registry import architecture
from nidscli.scoring.scores import Scores
from nidscli.training.corpus.judging import Scored

Detector = Callable[[Features], Scores]

_SETTINGS = {
    "without": ("from_high_port",),  # it tells an operating system, and crafted packets in a lab
    "hide_packets": 0.0,  # the scenes already do
    "balance": "none",  # and they are weighted
    # Heavy noise leaves no narrow cue worth learning, and only the broad ones carry over to other networks.
    "noise": 0.9,
    "flag_noise": 0.63,
    "blend": 0.3,
    "signs": True,
    "flag_scale": 0.35,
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
    "average": 0.0,
    "keep": "last",
    "checks": 5,
}
_SETTINGS_BY_ARCH: dict[str, dict[str, float]] = {
    "ah-eat": {"layers": 1, "width": 96, "host_dropout": 0.5, "eps": 2.0, "pgd_steps": 1, "adversarial_share": 0.25}
}


def can_compose(captures: Sequence[LabelledCapture], config: Config) -> bool:
    needed = ("src_ip", "dst_ip", "dst_port", FIRST_SEEN, "src2dst_packets")
    return (
        config.scenes > 0
        and not config.paper
        and all(c.from_manifest and not c.table.own and all(name in c.table for name in needed) for c in captures)
    )


def corpus_config(config: Config) -> Config:
    """The settings that suit composed graphs, but for those that the user chose."""
    defaults = architecture(config.arch).defaults
    chosen = {name for name in config.model_fields_set if getattr(config, name) != defaults.get(name)}
    settings = _SETTINGS | _SETTINGS_BY_ARCH.get(config.arch, {})
    return config.model_copy(update={name: value for name, value in settings.items() if name not in chosen})


def as_detector(network: Network) -> Detector:
    """Scores a table in the windows of a scan."""

    @torch.no_grad()
    def score(features: Features) -> Scores:
        scores = Scores.empty(len(features), network.classes)
        for rows in windows(len(features), network.config):
            arrays = window_inputs(network.encoder.inputs.arrays(features, rows), network.config)
            output = network.eval()(Batch.from_arrays(arrays, network.encoder.mean.device))
            scores.put(rows, {name: value.cpu().numpy() for name, value in output.named().items()})
        return scores

    return score


def score_capture(detector: Detector, capture: LabelledCapture, table: FlowTable | None = None) -> Scored:
    """`table` stands in for the capture's own."""
    features = extract_features(capture.table if table is None else table)
    return Scored(capture, features, detector(features))


def seeded(config: Config, purpose: int) -> np.random.Generator:
    return np.random.default_rng([config.seed, purpose])
