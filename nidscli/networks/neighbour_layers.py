"""Graph convolutions on the flow graph's table of neighbours.

They equal PyTorch Geometric's layers on the same edges. A table with a row for each flow needs no scatter, which is
slow in ONNX Runtime and, for a mean or a softmax, does not export rightly.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv, SAGEConv


def rows_of(x: Tensor, table: Tensor) -> Tensor:
    """x[table], in the form that is fastest both to train and to run."""
    return x.index_select(0, table.flatten()).unflatten(0, table.shape)


class Neighbours(NamedTuple):
    rows: Tensor  # [flows, slots]
    present: Tensor  # [flows, slots]: 1 for a neighbour, 0 for a free slot

    @classmethod
    def of(cls, rows: Tensor) -> "Neighbours":
        return cls(rows, (rows != torch.arange(rows.shape[0], device=rows.device).unsqueeze(1)).float())

    def weighted_sum(self, x: Tensor, weights: Tensor) -> Tensor:
        """For each flow i, the sum over its slots s of weights[i, s] * x[rows[i, s]]."""
        if torch.compiler.is_exporting():  # embedding_bag trains five times as fast, but would become an ONNX loop
            return (weights.unsqueeze(1) @ rows_of(x, self.rows)).squeeze(1)
        return functional.embedding_bag(self.rows, x.float(), per_sample_weights=weights.float(), mode="sum")


class Sage(SAGEConv):
    """x'_i = W1 x_i + W2 mean over neighbours j of x_j"""

    def __init__(self, width: int) -> None:
        super().__init__(width, width)

    def propagate(self, neighbours: Neighbours, x: tuple[Tensor, Tensor], **unused: Any) -> Tensor:
        count = neighbours.present.sum(1, keepdim=True).clamp(min=1)
        return neighbours.weighted_sum(x[0], neighbours.present / count)


class Gcn(GCNConv):
    """x'_i = W sum over i and its neighbours j of x_j / sqrt(d_i d_j), where d counts the flow itself"""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, normalize=False)

    def propagate(self, neighbours: Neighbours, x: Tensor, **unused: Any) -> Tensor:
        scale = (neighbours.present.sum(1, keepdim=True) + 1).rsqrt()
        return scale * (scale * x + neighbours.weighted_sum(scale * x, neighbours.present))


class Gat(nn.Module):
    """x'_i = sum over i and its neighbours j of a_ij W x_j, with a_i = softmax of LeakyReLU(s . W x_j + t . W x_i)"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.score = nn.Linear(width, width, bias=False), nn.Linear(width, 2, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor, neighbours: Neighbours) -> Tensor:
        x = self.linear(x)
        as_source, as_target = self.score(x).float().split(1, dim=1)
        of_neighbours = rows_of(as_source, neighbours.rows).squeeze(2).masked_fill(neighbours.present == 0, -torch.inf)
        shares = functional.leaky_relu(torch.cat([as_source, of_neighbours], dim=1) + as_target, 0.2).softmax(1)
        return shares[:, :1] * x + neighbours.weighted_sum(x, shares[:, 1:]) + self.bias
