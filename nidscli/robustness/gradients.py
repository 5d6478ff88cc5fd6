"""FGSM, BIM and PGD, for training and for checking. Each raises a loss by steps along the sign of its gradient."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor

from nidscli.robustness.spaces import Perturbed, Space

Loss = Callable[[Perturbed], Tensor]  # of each flow, or their total; its gradient is taken with respect to x alone

_TRAVEL = 2.5  # over all steps; a space is 2 across, so any start can reach any corner


def fgsm(space: Space, loss: Loss) -> Perturbed:
    """One step from the clean flows to the edge."""
    return bim(space, loss, 1)


def bim(space: Space, loss: Loss, steps: int) -> Perturbed:
    """Small steps from the clean flows."""
    return _ascend(space, loss, space.origin, steps)


def pgd(space: Space, loss: Loss, steps: int, generator: torch.Generator | None = None) -> Perturbed:
    """Small steps from a random point. Each call is a restart."""
    start = 2 * uniform(space.origin, generator) - 1
    return _ascend(space, loss, space.fit(start, start), steps)


def uniform(like: Tensor, generator: torch.Generator | None) -> Tensor:
    """From 0 to 1. A generator on the CPU gives the same numbers whatever the device of `like`."""
    device = like.device if generator is None else generator.device
    return torch.rand(like.shape, generator=generator, device=device).to(like.device)


def gradient_at(perturbed: Perturbed, loss: Loss) -> Tensor:
    x = perturbed.x.detach().requires_grad_()
    # cuDNN's recurrent layers have no backward pass in evaluation mode.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False) if x.is_cuda else nullcontext():
        total = loss(perturbed._replace(x=x)).sum()
        if not total.requires_grad:  # as in a network that ends in trees; the check warns of it
            return torch.zeros_like(x)
        return torch.autograd.grad(total, x, materialize_grads=True)[0]


def _ascend(space: Space, loss: Loss, point: Tensor, steps: int) -> Perturbed:
    for _ in range(steps):
        slope = space.slope(gradient_at(space.realise(point), loss)).nan_to_num_()
        point = space.fit(point + _TRAVEL / steps * slope.sign(), slope)
    return space.realise(point)
