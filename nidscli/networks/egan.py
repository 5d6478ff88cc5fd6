"""EGAN's three networks: a bidirectional GAN (the paper's equation 1), told each flow's class."""

import torch
from torch import Tensor, nn
from torch.nn import functional

LATENT_WIDTH = 16
LATENT_NOISE = 0.5  # the prior's deviation is 1
_LATENT_COST = 0.1
_HIDDEN_WIDTH = 96


def perceptron(in_width: int, out_width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_width, _HIDDEN_WIDTH),
        nn.LeakyReLU(0.2),
        nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
        nn.LeakyReLU(0.2),
        nn.Linear(_HIDDEN_WIDTH, out_width),
    )


class Egan(nn.Module):
    """min over G and E, max over D, of  log D(x, E(x)) + log(1 - D(G(z), z)),  where z is standard normal.

    G and E are also an autoencoder, whose reconstruction error keeps G from collapsing onto a few samples. Its codes
    are blurred and kept short; otherwise they drift far from the prior, and draws from that miss their class.
    """

    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.labels = labels
        self.encoder = perceptron(width + labels, LATENT_WIDTH)
        self.generator = perceptron(LATENT_WIDTH + labels, width)
        self.discriminator = perceptron(width + LATENT_WIDTH + labels, 1)

    def encode(self, x: Tensor, labels: Tensor) -> Tensor:
        return self.encoder(self._told(labels, x))

    def generate(self, z: Tensor, labels: Tensor) -> Tensor:
        return self.generator(self._told(labels, z))

    def losses(self, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """That of the discriminator, and that of the encoder and generator."""
        inferred = self.encode(x, labels)
        drawn = torch.randn_like(inferred)
        real = self.discriminator(self._told(labels, x, inferred))
        fake = self.discriminator(self._told(labels, self.generate(drawn, labels), drawn))
        # With the labels swapped instead of the loss negated, gradients survive a discriminator that is winning.
        fooling = (functional.softplus(real) + functional.softplus(-fake)).mean()
        rebuilt = self.generate(inferred + LATENT_NOISE * torch.randn_like(inferred), labels)
        autoencoding = functional.smooth_l1_loss(rebuilt, x, reduction="sum") + _LATENT_COST * inferred.square().sum()
        return (functional.softplus(-real) + functional.softplus(fake)).mean(), fooling + autoencoding / len(x)

    def _told(self, labels: Tensor, *columns: Tensor) -> Tensor:
        return torch.cat([*columns, functional.one_hot(labels, self.labels).float()], dim=1)
