"""CCNN-BiLSTM as published."""

from math import isqrt

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidscli.networks.base import GraphBatch, Heads, Network, Output
from nidscli.networks.ccnn_bilstm import BiLstm, Ccnn
from nidscli.networks.encoder import Encoder
from nidscli.networks.papers.salience import salience
from nidscli.networks.settings import NetworkSettings


class PublishedCcnnBiLstm(Network):
    """The features fill a square, padded with zeros. The embedding is H = [h backward, h forward], at their ends."""

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.side = max(4, 2 * (isqrt(encoder.width - 1) // 2 + 1))  # even, so that pooling drops no row
        self.ccnn = Ccnn(self.side, settings, nn.BatchNorm2d)
        self.lstm = BiLstm(self.ccnn.row_width, settings.width)
        self.dropout = nn.Dropout(settings.dropout)
        self.heads = Heads(settings.width, classes, settings.hierarchy)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        image = functional.pad(x, (0, self.side**2 - self.encoder.width)).unflatten(1, (self.side, self.side))
        forward, backward = self.lstm.steps(self.ccnn(image)).chunk(2, dim=2)
        embedding = torch.cat([backward[:, 0], forward[:, -1]], dim=1)
        return self.heads(self.dropout(embedding), salience(embedding))
