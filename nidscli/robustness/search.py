"""Attacks that use no gradients. Where they beat PGD, the network's gradients mislead."""

import torch

from nidscli.robustness.gradients import Loss, uniform
from nidscli.robustness.spaces import Perturbed, Space

_FIRST_SHARE, _LAST_SHARE = 0.5, 0.1  # of the coordinates that one query flips


@torch.no_grad()
def random_search(space: Space, loss: Loss, queries: int, generator: torch.Generator) -> Perturbed:
    """Walk the corners: flip some coordinates, and let each flow keep the flip if its own loss rose.

    All flows try the same coordinates. That costs a flow nothing, and in a graph it moves neighbours together.
    """
    corner = torch.where(uniform(space.origin[:1], generator) < 0.5, -1.0, 1.0).expand_as(space.origin)
    point, highest = space.fit(corner, corner), torch.full((len(space.rows),), -torch.inf, device=corner.device)
    tried = point
    for query in range(queries):
        reached = loss(space.realise(tried))[space.rows]
        point, highest = torch.where((reached > highest)[:, None], tried, point), torch.maximum(reached, highest)
        draw = uniform(point[:1], generator)
        share = _FIRST_SHARE + (_LAST_SHARE - _FIRST_SHARE) * query / queries
        flipped = (draw <= draw.min().clamp(min=share)).expand_as(point)
        tried = space.fit(torch.where(flipped, torch.where(point > 0, -1.0, 1.0), point), flipped.float())
    return space.realise(point)


def random_noise(space: Space, generator: torch.Generator) -> Perturbed:
    """Another random corner for each flow."""
    draw = uniform(space.origin, generator)
    return space.realise(space.fit(torch.where(draw < 0.5, -1.0, 1.0), draw))
