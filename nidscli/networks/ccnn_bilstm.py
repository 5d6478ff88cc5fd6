"""CCNN-BiLSTM: each flow's features as a small image, read by a cross-correlated CNN and then row by row."""

from math import isqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidscli.networks.base import Batch, Heads, Network, Output
from nidscli.networks.bins import BinnedLinear
from nidscli.networks.config import Config
from nidscli.networks.encoder import Encoder
from nidscli.networks.salience import salience

_LEARNED_SIDE = 8


def cross_correlate(image: Tensor) -> Tensor:
    """[flows, side, side] -> [flows, 3, side, side]: the image M, M M' / side and M' M / side.

    The paper names this layer without defining it, so the reading is ours: every row is correlated with every row,
    and every column with every column. Features far apart in the image then meet in one 3x3 kernel, and the two new
    channels are dense where the image is mostly zeros, which is the purpose that the paper gives.
    """
    turned = image.transpose(1, 2)
    return torch.stack([image, image @ turned / image.shape[1], turned @ image / image.shape[1]], dim=1)


class Ccnn(nn.Module):
    """Two 3x3 convolutions with a pooling between them. Gives the rows of the last feature map, as a sequence."""

    def __init__(self, side: int, config: Config) -> None:
        super().__init__()
        channels, self.correlates = config.width // 8, config.cross_correlation
        norm = nn.BatchNorm2d if config.paper else nn.Identity  # a batch of captured traffic can be one flood
        self.layers = nn.Sequential(
            nn.Conv2d(3 if self.correlates else 1, channels, 3, padding=1),
            norm(channels),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(channels, 2 * channels, 3, padding=1),
            norm(2 * channels),
            nn.ReLU(),
        )
        self.row_width = 2 * channels * (side // 2)

    def forward(self, image: Tensor) -> Tensor:
        channels = cross_correlate(image) if self.correlates else image.unsqueeze(1)
        maps = self.layers(channels.contiguous(memory_format=torch.channels_last))
        return maps.permute(0, 2, 3, 1).flatten(2)


class BiLstm(nn.LSTM):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__(in_width, out_width // 2, batch_first=True, bidirectional=True)

    def train(self, mode: bool = True) -> "BiLstm":
        """cuDNN gives no gradients in evaluation mode, where PGD needs them. Without dropout the modes are alike."""
        return super().train(True)


class PublishedCcnnBiLstm(Network):
    """The features fill a square, padded with zeros. The embedding is H = [h backward, h forward], at their ends."""

    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.side = max(4, 2 * (isqrt(encoder.width - 1) // 2 + 1))  # even, so that pooling drops no row
        self.ccnn = Ccnn(self.side, config)
        self.lstm = BiLstm(self.ccnn.row_width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.heads = Heads(config.width, classes, config.hierarchy)

    def classify(self, x: Tensor, batch: Batch) -> Output:
        image = functional.pad(x, (0, self.side**2 - self.encoder.width)).unflatten(1, (self.side, self.side))
        forward, backward = self.lstm(self.ccnn(image))[0].chunk(2, dim=2)
        embedding = torch.cat([backward[:, 0], forward[:, -1]], dim=1)
        return self.heads(self.dropout(embedding), salience(embedding))


class CcnnBiLstm(Network):
    """Our form. A table's columns have no spatial order, so the image is learned, and it also bypasses the CNN.

    Attention pools the BiLSTM's steps together with a learned blank step. The weight that a flow wins from the blank
    is how much the network finds in it, and is reported as its attention.
    """

    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.embed = BinnedLinear(encoder.width, _LEARNED_SIDE**2, config.ramps)
        self.ccnn = Ccnn(_LEARNED_SIDE, config)
        self.lstm = BiLstm(self.ccnn.row_width, config.width)
        self.score = nn.Linear(config.width, 1)
        self.bypass = nn.Linear(_LEARNED_SIDE**2, config.width)
        self.mix = nn.Sequential(nn.Linear(config.width, config.width), nn.ReLU(), nn.Dropout(config.dropout))
        self.heads = Heads(config.width, classes, config.hierarchy)

    def classify(self, x: Tensor, batch: Batch) -> Output:
        pixels = self.embed(x).relu()
        steps = self.lstm(self.ccnn(pixels.unflatten(1, (_LEARNED_SIDE, _LEARNED_SIDE))))[0]
        shares = functional.pad(self.score(steps).squeeze(2).float(), (0, 1)).softmax(1)[:, :-1]
        pooled = (shares.unsqueeze(2) * steps).sum(1)
        even_share = steps.shape[1] / (steps.shape[1] + 1)
        return self.heads(self.mix(pooled + self.bypass(pixels)), shares.detach().sum(1) / even_share)
