"""Feature swapping, so that a network cannot rest on the one column that its data makes easiest."""

import numpy as np
import torch
from torch import Tensor

from nidscli.features.own_columns import PREFIX
from nidscli.networks.base import BENIGN_LABEL, Network
from nidscli.training.graphs import LabelledBatch

_SWAPPED_SHARE = 0.5  # of the attack flows in a batch


class FeatureSwapping:
    """Gives attack flows a benign flow's values in some of a dataset's own columns: `share` of them, on average.

    This finds more attacks of unseen kinds, for more false alarms. So it leaves the common features alone.
    """

    def __init__(self, network: Network, share: float) -> None:
        features, device = network.encoder.features, network.device
        # All the one-hot features of a text column are taken from one flow.
        _, column = np.unique([name.partition("=")[0] for name in features], return_inverse=True)
        self.column = torch.as_tensor(column, device=device)
        self.chance = share * torch.tensor([name.startswith(PREFIX) for name in features], device=device)

    def __call__(self, x: Tensor, item: LabelledBatch) -> Tensor:
        benign = (item.labels == BENIGN_LABEL).nonzero()[:, 0]
        if not len(benign):
            return x
        rows = ((item.labels > BENIGN_LABEL) & (torch.rand_like(x[:, 0]) < _SWAPPED_SHARE)).nonzero()[:, 0]
        clean, donors = x[rows], x[benign[torch.randint(len(benign), rows.shape, device=x.device)]]
        strength = 2 * torch.rand_like(clean[:, :1])
        swapped = torch.rand_like(clean)[:, self.column] < strength * self.chance
        return x.index_copy(0, rows, torch.where(swapped, donors, clean))
