"""Keeping what a model knows without the data that it learned from.

While a network adapts, it is held to its parent's own answers on simulated traffic, and on inputs that inversion draws
from the parent itself. The simulator's labels only say which flows may fall, so this suits a parent with any classes,
and teaches nothing that the parent did not believe.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nidscli.features.extraction import Features
from nidscli.findings.classes import CLASSES
from nidscli.flows.table import UNKNOWN, FlowTable
from nidscli.networks.base import BENIGN_LABEL, GraphBatch, Network, Output
from nidscli.networks.inputs import Inputs
from nidscli.progress import Progress
from nidscli.robustness.pinned import pin
from nidscli.training.corpus import augmentations
from nidscli.training.corpus.samples import Composer, has_needed_columns
from nidscli.training.devices import mixed_precision
from nidscli.training.graphs import LabelledBatch, LabelledGraph, TrainingBatches
from nidscli.training.settings import AugmentationSettings, Recipe
from nidscli.training.simulator import attacks, ordinary
from nidscli.training.site.inversion import Inverted

_ON_SITE_SHARE = 0.2  # of the samples
_BACKGROUNDS, _BACKGROUND_FLOWS = 24, 2000
_NOISE = 0.5  # real attacks lie around the simulated ones, not on them
_PLAINLY_BENIGN = -3.0  # a logit, below which a change does not matter
_HEADROOM = 4.0  # nor does one this far above the margin
_TOLERANCE = 0.25  # a smaller change of a logit costs its square
_INVERTED_WEIGHT = 0.5  # against the simulated ones


def highest_held(recipe: Recipe) -> float:
    """The logit above which a network may move freely."""
    return recipe.loss.attack_margin + _HEADROOM


class Rehearsal:
    """A loss for each training step: how far a network has moved from its parent."""

    def __init__(
        self, parent: Network, simulated: Sequence[LabelledGraph], inverted: Sequence[Inverted], recipe: Recipe
    ) -> None:
        self.parent, self.inverted, self.recipe, self.ceiling = parent.eval(), inverted, recipe, highest_held(recipe)
        self.batches = TrainingBatches(simulated, recipe, parent.device) if simulated else None
        self.stream: Iterator[LabelledBatch] | None = None

    def __call__(self, network: Network, step: int) -> Tensor:
        loss = torch.zeros((), device=network.device)
        if self.inverted:
            ways = self.inverted[step % len(self.inverted)]
            then, now = self._answers(network, ways.draw(), ways.item.batch)
            # Ordinary flows are held too, or every score could sink. What strays into another class is let go.
            on_course = (then.class_logits.argmax(1) + 1 == ways.item.labels) | (then.attack_logit < _PLAINLY_BENIGN)
            # The site's own flows stay benign, also beside an attack.
            of_site, alarm = ways.item.labels == BENIGN_LABEL, functional.softplus(now.attack_logit)
            loss = _INVERTED_WEIGHT * torch.where(of_site, alarm, self._drift(then, now, on_course)).mean()
        if self.batches:
            self.stream = self.stream or self.batches.starting_at(step)
            item = next(self.stream)
            then, now = self._answers(network, network.encode(item.batch), item.batch)
            # A false alarm that falls is no loss, and holding it up would only fight the site's own.
            drift = self._drift(then, now, (item.labels > BENIGN_LABEL) & (then.attack_logit > _PLAINLY_BENIGN))
            loss = loss + item.weights @ drift / self.batches.mean_weight
        return self.recipe.site.rehearsal * loss

    def _answers(self, network: Network, x: Tensor, batch: GraphBatch) -> tuple[Output, Output]:
        """The parent's and the network's, under the same noise."""
        x = x + _NOISE * torch.rand_like(x[:, :1]).mul(2) * torch.randn_like(x)
        with mixed_precision(network, self.recipe.loop.mixed_precision):
            with torch.no_grad():
                then = self.parent.classify(x, batch)
            return then, network.eval().classify(x, batch)

    def _drift(self, then: Output, now: Output, may_not_fall: Tensor) -> Tensor:
        old, new = then.attack_logit, now.attack_logit
        rise = (new - old.clamp(min=_PLAINLY_BENIGN)).relu() * (old < self.ceiling)
        fall = (old.clamp(max=self.ceiling) - new).relu() * may_not_fall
        coarse = functional.smooth_l1_loss(rise + fall, torch.zeros_like(old), reduction="none", beta=_TOLERANCE)
        known = now.class_logits.log_softmax(1)[:, : self.parent.classes]
        fine = functional.kl_div(known, then.class_logits.log_softmax(1), reduction="none", log_target=True).sum(1)
        return coarse + old.sigmoid() * fine


def rehearsal_graphs(
    site: Sequence[Features], inputs: Inputs, recipe: Recipe, progress: Progress
) -> list[LabelledGraph]:
    """Simulated attacks and ordinary traffic; and attacks on the hosts of `site`, which is benign traffic."""
    rng, total = recipe.rng(1), recipe.site.rehearsal_samples
    progress("Simulating traffic to rehearse", 0, None)
    backgrounds = _backgrounds(site, rng)
    composer = Composer(backgrounds, np.ones(len(backgrounds)), list(CLASSES), recipe.augmentation, rng)
    graphs = [composer.graph(composer.simulate(attacks.STORIES)) for _ in range(round(_ON_SITE_SHARE * total))]
    graphs += _anywhere(total - len(graphs), recipe.augmentation, recipe.loop.seed)
    return [replace(graph, flows=inputs.select(graph.flows)) for graph in graphs]


@lru_cache(1)
def _anywhere(count: int, settings: AugmentationSettings, seed: int) -> list[LabelledGraph]:
    composer = Composer([], np.ones(0), list(CLASSES), settings, np.random.default_rng([seed, 2]))
    return [composer.graph(composer.simulate(attacks.STORIES if n % 3 else ordinary.STORIES)) for n in range(count)]


def _backgrounds(site: Sequence[Features], rng: np.random.Generator) -> list[FlowTable]:
    """Short runs of the site's traffic. They are unlabelled, since the parent's answers on them are not to be kept."""
    runs = []
    for number in rng.integers(len(site), size=_BACKGROUNDS) if site else ():
        start = rng.integers(max(len(site[number]) - 2 * _BACKGROUND_FLOWS, 0) + 1)
        run = site[number].take(slice(start, start + 2 * _BACKGROUND_FLOWS))
        if has_needed_columns(table := run.oriented[0]):
            table = pin(replace(table, labels=np.full(len(run), UNKNOWN, object)), run.protocol)
            runs.append(augmentations.shorten(table, _BACKGROUND_FLOWS, rng))
    return runs
