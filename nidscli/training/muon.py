"""Muon (Jordan et al., 2024), with the step size of Liu et al. (2025), which matches AdamW's.

It is torch.optim.Muon in float32. That one multiplies in bfloat16, which a CPU without it emulates so slowly that the
optimiser takes as long as the rest of a training step.
"""

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS, _QUINTIC = 5, (3.4445, -4.775, 2.0315)
_ADAMW_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: list[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            nesterov = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(_orthogonalised(nesterov), alpha=group["lr"] * _ADAMW_RMS * max(matrix.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration: each singular value s becomes a s + b s^3 + c s^5, which takes them all near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    (a, b, c), x = _QUINTIC, matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
