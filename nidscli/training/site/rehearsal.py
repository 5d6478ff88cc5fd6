"""Keeping what a model knows without the data that it learned from.

While a network adapts, it is held to its parent's own answers on simulated traffic. The simulator's labels play no
part, so it suits a parent with any classes, and teaches nothing that the parent did not believe.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nidscli.findings.grouping import LEAST_EVIDENCE
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import UNKNOWN, FlowTable
from nidscli.networks.base import Network
from nidscli.networks.config import Config
from nidscli.networks.inputs import Inputs
from nidscli.progress import Progress
from nidscli.training.corpus import variants
from nidscli.training.corpus.recipe import can_compose, seeded
from nidscli.training.corpus.scenes import Composer
from nidscli.training.devices import mixed_precision
from nidscli.training.graphs import LabelledBatch, LabelledGraph, TrainingBatches
from nidscli.training.simulator import attacks, ordinary

_SIMULATED_CLASSES = tuple(LEAST_EVIDENCE)
_ON_SITE_SHARE = 0.2  # of the scenes
_BACKDROPS, _BACKDROP_FLOWS = 24, 2000
_NOISE = 0.5  # real attacks lie around the simulated ones, not on them
_PLAINLY_BENIGN = -3.0  # a logit, below which a change does not matter
_HEADROOM = 4.0  # nor does one this far above the margin
_TOLERANCE = 0.25  # a smaller change of a logit costs its square


class Rehearsal:
    """A loss for each training step: how far a network has moved from its parent."""

    def __init__(self, parent: Network, graphs: Sequence[LabelledGraph], config: Config, device: torch.device) -> None:
        self.parent, self.config = parent.to(device).eval(), config
        self.batches = TrainingBatches(graphs, config, device)
        self.stream: Iterator[LabelledBatch] | None = None

    def __call__(self, network: Network, step: int) -> Tensor:
        self.stream = self.stream or self.batches.starting_at(step)
        item = next(self.stream)
        x = network.encode(item.batch)
        x = x + _NOISE * torch.rand_like(x[:, :1]).mul(2) * torch.randn_like(x)
        with mixed_precision(network, self.config.mixed_precision):
            now = network.eval().classify(x, item.batch)
            with torch.no_grad():
                then = self.parent.classify(x, item.batch)
        ceiling, old, new = self.config.attack_margin + _HEADROOM, then.attack_logit, now.attack_logit
        rise = (new - old.clamp(min=_PLAINLY_BENIGN)).relu() * (old < ceiling)
        fall = (old.clamp(max=ceiling) - new).relu() * (old > _PLAINLY_BENIGN)
        coarse = functional.smooth_l1_loss(rise + fall, torch.zeros_like(old), reduction="none", beta=_TOLERANCE)
        known = now.class_logits.log_softmax(1)[:, : self.parent.classes]
        fine = functional.kl_div(known, then.class_logits.log_softmax(1), reduction="none", log_target=True).sum(1)
        losses = coarse + old.sigmoid() * fine
        return self.config.rehearsal * (item.weights @ losses) / self.batches.mean_weight


def rehearsal_graphs(
    site: Sequence[FlowTable], inputs: Inputs, config: Config, progress: Progress
) -> list[LabelledGraph]:
    """Simulated attacks and ordinary traffic; and attacks on the hosts of `site`, which is benign traffic."""
    rng, on_site = seeded(config, 1), round(_ON_SITE_SHARE * config.rehearsed_scenes)
    progress("Simulating traffic to rehearse", 0, None)
    composer = Composer(_backdrops(site, config, rng), _SIMULATED_CLASSES, rng)
    graphs = [composer.graph(composer.simulate(attacks.STORIES)) for _ in range(on_site)]
    graphs += _anywhere(config.rehearsed_scenes - on_site, config.seed)
    return [replace(graph, flows=inputs.select(graph.flows)) for graph in graphs]


@lru_cache(1)
def _anywhere(count: int, seed: int) -> list[LabelledGraph]:
    composer = Composer([], _SIMULATED_CLASSES, np.random.default_rng([seed, 2]))
    return [composer.graph(composer.simulate(attacks.STORIES if n % 3 else ordinary.STORIES)) for n in range(count)]


def _backdrops(site: Sequence[FlowTable], config: Config, rng: np.random.Generator) -> list[LabelledCapture]:
    """Short runs of the site's traffic. They are unlabelled, since the parent's answers on them are not to be kept."""
    captures = []
    for number in rng.integers(len(site), size=_BACKDROPS) if site else ():
        start = rng.integers(max(len(site[number]) - 2 * _BACKDROP_FLOWS, 0) + 1)
        table = site[number].take(slice(start, start + 2 * _BACKDROP_FLOWS))
        table = replace(table, labels=np.full(len(table), UNKNOWN, object))
        if can_compose([capture := LabelledCapture("site", "site", None, None, table, True)], config):
            captures.append(replace(capture, table=variants.shorten(table, _BACKDROP_FLOWS, rng)))
    return captures
