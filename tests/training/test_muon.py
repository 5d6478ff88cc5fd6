import pytest
import torch

from nidscli.training.muon import Muon


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_it_takes_the_steps_that_torchs_takes(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimisers = Muon([ours], 0.1, 0.2), torch.optim.Muon([theirs], 0.1, 0.2, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.02 * (theirs - start).norm()
