import numpy as np
import pytest
import torch

from nidscli.networks.bins import STEEP, BinnedLinear


def fitted(ramps):
    """A narrow band of the first column decides the label, where the flag in the second is set."""
    rng = np.random.default_rng(0)
    x = np.stack([rng.normal(size=4000), rng.integers(2, size=4000), rng.normal(size=4000)], axis=1)
    layer = BinnedLinear(3, 1, ramps)
    layer.fit(torch.tensor(x, dtype=torch.float32), (x[:, 0] > 0.3) & (x[:, 0] < 0.4) & (x[:, 1] == 1), STEEP)
    return layer


def test_ramps_go_to_the_telling_thresholds_and_not_to_flags_or_noise():
    layer = fitted(8)
    used = layer.slope > 0
    assert layer.column[used].tolist() == [0, 0]
    assert sorted(layer.middle[used].tolist()) == pytest.approx([0.3, 0.4], abs=0.01)


@torch.no_grad()
def test_a_ramp_rises_by_one_across_its_threshold():
    layer = fitted(1)
    layer.linear.load_state_dict({"weight": torch.tensor([[0.0, 0, 0, 1]]), "bias": torch.zeros(1)})
    x = layer.middle + STEEP * torch.tensor([[-50], [-0.25], [0.25], [50]]).expand(4, 3)
    assert layer(x).flatten().tolist() == pytest.approx([-0.5, -0.25, 0.25, 0.5], abs=1e-4)
