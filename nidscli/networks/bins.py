"""A first layer that sees each feature as trees do: by where it lies among the training values."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

MOST_RAMPS_A_COLUMN = 64
NARROWEST_RAMP = 0.02  # in standard deviations; a steeper ramp would magnify rounding errors


class BinnedLinear(nn.Module):
    """A linear layer on `x` and on its piecewise-linear encoding (Gorishniy et al., arXiv 2203.05556).

    Each ramp rises from 0 to 1 between two neighbouring quantiles of one column. The `ramps` are shared among the
    columns by need, so flags and one-hot columns cost nothing, and the layer's shape does not depend on the data.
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

    def fit(self, x: Tensor) -> None:
        """Place the ramps, from standardised training flows."""
        if len(self.column) == 0:
            return
        distinct = [np.unique(values, return_counts=True) for values in x.detach().cpu().numpy().T]
        for most in range(MOST_RAMPS_A_COLUMN, -1, -1):
            knots = [_knots(values, counts, most) for values, counts in distinct]
            ramps = [(column, *ends) for column, at in enumerate(knots) for ends in pairwise(at)]
            if len(ramps) <= len(self.column):
                break
        column, low, high = torch.tensor(ramps, dtype=torch.float32).reshape(-1, 3).T
        self.slope.zero_()
        self.column[: len(ramps)] = column.long()
        self.middle[: len(ramps)] = (low + high) / 2
        self.slope[: len(ramps)] = 1 / (high - low)

    def forward(self, x: Tensor) -> Tensor:
        if len(self.column) == 0:
            return self.linear(x)
        ramps = nn.functional.hardtanh((x.index_select(1, self.column) - self.middle) * self.slope, -0.5, 0.5)
        return self.linear(torch.cat([x, ramps], 1))


def _knots(values: np.ndarray, counts: np.ndarray, most: int) -> list[float]:
    """The ends of at most `most` ramps; none where a straight line says it all."""
    if len(values) <= 2:
        return []
    # The root keeps one very common value, such as a flood's size, from taking every quantile.
    share = np.cumsum(np.sqrt(counts))
    knots = [float(values[0])]
    for value in values[np.searchsorted(share / share[-1], np.linspace(0, 1, most + 1)[1:])].tolist():
        if value - knots[-1] >= NARROWEST_RAMP:
            knots.append(value)
    return knots
