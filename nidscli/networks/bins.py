"""A first layer that sees each feature as trees do: by which side of a few telling thresholds it lies on."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# The width of a ramp, in standard deviations. A dataset's classes can differ by a few bytes, which takes a steep one;
# steeper still would magnify rounding errors. On another network, or against an evader, such precision misleads.
STEEP, GENTLE = 0.02, 0.5


class BinnedLinear(nn.Module):
    """A linear layer on `x` and on a piecewise-linear encoding of it.

    Each ramp rises by one across a threshold at which a decision tree splits the training flows. The `ramps` are
    shared among the columns by need, so the layer's shape does not depend on the data.
    """

    column: Tensor
    middle: Tensor
    slope: Tensor

    def __init__(self, in_width: int, out_width: int, ramps: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_width + ramps, out_width)
        self.register_buffer("column", torch.zeros(ramps, dtype=torch.int64))
        self.register_buffer("middle", torch.zeros(ramps))
        self.register_buffer("slope", torch.zeros(ramps))

    def fit(self, x: Tensor, labels: np.ndarray, width: float) -> None:
        """Place the ramps, from standardised training flows. Those that the tree has no use for stay flat."""
        if len(self.column):
            splits = _splits(x.cpu().numpy(), labels, 2 * len(self.column), width)
            for ramp, (column, threshold) in enumerate(splits[: len(self.column)]):
                self.column[ramp], self.middle[ramp], self.slope[ramp] = column, threshold, 1 / width

    def forward(self, x: Tensor) -> Tensor:
        if len(self.column) == 0:
            return self.linear(x)
        ramps = (x.gather(1, self.column.expand(x.shape[0], -1)) - self.middle) * self.slope
        return self.linear(torch.cat([x, functional.hardtanh(ramps, -0.5, 0.5)], 1))


def _splits(x: np.ndarray, labels: np.ndarray, leaves: int, apart: float) -> list[tuple[int, float]]:
    """Columns and thresholds, the most telling first. A boolean needs none: a straight line says all about it."""
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=3, random_state=0)
    nodes = tree.fit(x, labels).tree_
    is_boolean = ((x == x.min(0)) | (x == x.max(0))).all(0)
    splits: list[tuple[int, float]] = []
    for column, threshold in zip(nodes.feature.tolist(), nodes.threshold.tolist(), strict=True):
        is_new = all(column != other or abs(threshold - at) >= apart for other, at in splits)
        if column >= 0 and not is_boolean[column] and is_new:
            splits.append((column, threshold))
    return splits
