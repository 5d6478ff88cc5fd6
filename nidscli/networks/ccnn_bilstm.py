"""CCNN-BiLSTM: each flow's features as a small image, read by a cross-correlated CNN and then row by row."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidscli.networks.base import GraphBatch, Heads, Network, Output
from nidscli.networks.bins import BinnedLinear
from nidscli.networks.encoder import Encoder
from nidscli.networks.settings import NetworkSettings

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
    """Two 3x3 convolutions with a pooling between them. Gives the rows of the last feature map, as a sequence.

    By default it has no batch normalisation, since a batch of captured traffic can be one flood.
    """

    def __init__(self, side: int, settings: NetworkSettings, norm: type[nn.Module] = nn.Identity) -> None:
        super().__init__()
        channels, self.correlates = settings.width // 8, settings.cross_correlation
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

    def steps(self, rows: Tensor) -> Tensor:
        """In float32. Autocast runs cuDNN's LSTM in float16 even if asked for bfloat16, and gradients underflow."""
        with torch.autocast(rows.device.type, enabled=False):
            return self(rows.float())[0]


class CcnnBiLstm(Network):
    """A table's columns have no spatial order, so the image is learned, and it also bypasses the CNN.

    Attention pools the BiLSTM's steps together with a learned blank step. The weight that a flow wins from the blank
    is how much the network finds in it, and is reported as its attention.
    """

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.embed = BinnedLinear(encoder.width, _LEARNED_SIDE**2, settings.ramps)
        self.ccnn = Ccnn(_LEARNED_SIDE, settings)
        self.lstm = BiLstm(self.ccnn.row_width, settings.width)
        self.score = nn.Linear(settings.width, 1)
        self.bypass = nn.Linear(_LEARNED_SIDE**2, settings.width)
        self.mix = nn.Sequential(nn.Linear(settings.width, settings.width), nn.ReLU(), nn.Dropout(settings.dropout))
        self.heads = Heads(settings.width, classes, settings.hierarchy)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        pixels = self.embed(x).relu()
        steps = self.lstm.steps(self.ccnn(pixels.unflatten(1, (_LEARNED_SIDE, _LEARNED_SIDE))))
        shares = functional.pad(self.score(steps).squeeze(2).float(), (0, 1)).softmax(1)[:, :-1]
        pooled = (shares.unsqueeze(2) * steps).sum(1)
        even_share = steps.shape[1] / (steps.shape[1] + 1)
        return self.heads(self.mix(pooled + self.bypass(pixels)), shares.detach().sum(1) / even_share)
