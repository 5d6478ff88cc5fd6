"""`--balance egan`: generated flows stand in for the copies that oversampling would make.

They enter after the network's encoder, in the place in the graph of a real flow of their class. So any architecture
can use them, and no false edge gives a class away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nidscli.networks.base import Network
from nidscli.networks.egan import LATENT_NOISE, LATENT_WIDTH, Egan, perceptron
from nidscli.progress import Progress
from nidscli.robustness.gradients import bim, fgsm, pgd
from nidscli.robustness.spaces import Ball, Perturbed
from nidscli.training.devices import seed_torch
from nidscli.training.graphs import LabelledBatch, LabelledGraph, encode_flows, sample_classes
from nidscli.training.settings import Recipe

_MOST_FLOWS_A_CLASS = 2000
_BATCH_FLOWS = 128
_SURROGATE_STEPS = 150
_ADVERSARIAL_EPS, _ADVERSARIAL_STEPS = 0.1, 5


@dataclass(frozen=True, kw_only=True)
class Sampler:
    egan: Egan
    generated_share: Tensor  # by label, and 0 in a last entry for unlabelled flows
    low: Tensor  # each feature's least and greatest value among the training flows
    high: Tensor
    is_boolean: Tensor  # the features that take only those two
    from_prior: bool

    def __call__(self, x: Tensor, item: LabelledBatch) -> Tensor:
        rows = (torch.rand(len(x), device=x.device) < self.generated_share[item.labels]).nonzero()[:, 0]
        return x.index_copy(0, rows, self.sample(x[rows], item.labels[rows]))

    @torch.no_grad()
    def sample(self, x: Tensor, labels: Tensor) -> Tensor:
        """A new flow for each real one: as published, any of its class; in our form, one near it, with its booleans."""
        noise = torch.randn(len(x), LATENT_WIDTH, device=x.device)
        if self.from_prior:
            new = self.egan.generate(noise, labels)
            booleans = torch.where(new > (self.low + self.high) / 2, self.high, self.low)
        else:  # the difference cancels the generator's own errors, by which a network could tell its samples
            z = self.egan.encode(x, labels)
            new, booleans = x + self.egan.generate(z + LATENT_NOISE * noise, labels) - self.egan.generate(z, labels), x
        return torch.where(self.is_boolean, booleans, new.clamp(self.low.minimum(x), self.high.maximum(x)))


def train_sampler(
    network: Network, graphs: Sequence[LabelledGraph], factors: np.ndarray, recipe: Recipe, progress: Progress
) -> Sampler:
    """From the labelled flows of `graphs` alone. Class i is to grow `factors[i]` times."""
    seed_torch(recipe.loop.seed)
    flows = sample_classes(graphs, _MOST_FLOWS_A_CLASS, network.classes)
    x = encode_flows(network, flows.flows)
    labels, growth = torch.as_tensor(flows.labels, device=x.device).long(), torch.as_tensor(factors, device=x.device)
    rare = growth[labels] > 1
    egan = Egan(x.shape[1], 1 + network.classes).to(x.device)
    if rare.any():
        steps = recipe.augmentation.egan_steps
        examples = _adversarial_variants(x[rare], labels[rare], _train_surrogate(x, labels, egan.labels))
        _train_gan(egan, torch.cat([x[rare], *examples]), labels[rare].repeat(1 + len(examples)), steps, progress)
    low, high = x.aminmax(dim=0)
    is_boolean = ((x == low) | (x == high)).all(0)
    share, paper = 1 - 1 / growth, recipe.network.paper
    return Sampler(egan=egan, generated_share=share, low=low, high=high, is_boolean=is_boolean, from_prior=paper)


def _balanced_rows(labels: Tensor, steps: int) -> Tensor:
    """[steps, _BATCH_FLOWS], with every class equally likely."""
    return torch.multinomial(1 / labels.bincount()[labels], steps * _BATCH_FLOWS, replacement=True).view(steps, -1)


def _train_surrogate(x: Tensor, labels: Tensor, count: int) -> torch.nn.Module:
    """FGSM, BIM and PGD need a classifier's gradients, and the detector is not trained yet."""
    surrogate = perceptron(x.shape[1], count).to(x.device)
    adam = torch.optim.Adam(surrogate.parameters(), 3e-3, fused=True)
    for rows in _balanced_rows(labels, _SURROGATE_STEPS):
        adam.zero_grad()
        functional.cross_entropy(surrogate(x[rows]), labels[rows]).backward()
        adam.step()
    return surrogate


def _adversarial_variants(x: Tensor, labels: Tensor, surrogate: torch.nn.Module) -> list[Tensor]:
    """The flows as each of the three methods moves them towards the border of their class."""

    def loss(at: Perturbed) -> Tensor:
        return functional.cross_entropy(surrogate(at.x), labels, reduction="none")

    ball = Ball(x, _ADVERSARIAL_EPS)
    return [fgsm(ball, loss).x, bim(ball, loss, _ADVERSARIAL_STEPS).x, pgd(ball, loss, _ADVERSARIAL_STEPS).x]


def _train_gan(egan: Egan, x: Tensor, labels: Tensor, steps: int, progress: Progress) -> None:
    critic, makers = list(egan.discriminator.parameters()), [*egan.encoder.parameters(), *egan.generator.parameters()]
    adam = torch.optim.Adam(egan.parameters(), 2e-3, betas=(0.5, 0.999), fused=True)
    for step, rows in enumerate(_balanced_rows(labels, steps)):
        adam.zero_grad()
        of_critic, of_makers = egan.losses(x[rows], labels[rows])
        of_critic.backward(inputs=critic, retain_graph=True)
        of_makers.backward(inputs=makers)
        adam.step()
        progress("Training EGAN", step + 1, steps)
