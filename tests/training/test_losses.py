import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from nidscli.networks.base import Output
from nidscli.training.losses import tilted_weights, total_loss
from nidscli.training.settings import Recipe

LOGITS = torch.randn(8, 4, generator=torch.Generator().manual_seed(0)) * 2
OUTPUT = Output(LOGITS[:, 0], LOGITS[:, 1:], torch.ones(8), LOGITS)
LABELS = torch.tensor([0, 0, 0, 1, 2, 3, 3, 0])


def test_the_hierarchical_loss_is_the_papers_with_weights_that_sum_to_one():
    attacks, fine = LABELS > 0, LOGITS[LABELS > 0, 1:]
    weights = (2 * torch.distributions.Categorical(logits=fine).entropy()).sigmoid()
    fine_loss = weights / weights.sum() @ cross_entropy(fine, LABELS[attacks] - 1, reduction="none")
    expected = binary_cross_entropy_with_logits(LOGITS[:, 0], attacks.float()) + attacks.float().mean() * fine_loss
    assert total_loss(OUTPUT, LABELS, torch.ones(8) / 8, Recipe.of({"temperature": 2})) == pytest.approx(expected)


def test_the_flat_loss_is_smoothed_cross_entropy():
    expected = cross_entropy(OUTPUT.log_probabilities(), LABELS, label_smoothing=0.1)
    config = Recipe.of({"hierarchy": False, "label_smoothing": 0.1})
    assert total_loss(OUTPUT, LABELS, torch.ones(8) / 8, config) == pytest.approx(expected)


def test_a_batch_without_attacks_has_only_the_coarse_loss():
    expected = binary_cross_entropy_with_logits(LOGITS[:, 0], torch.zeros(8))
    assert total_loss(OUTPUT, LABELS * 0, torch.ones(8) / 8, Recipe.of({})) == pytest.approx(expected)


def test_the_tilt_moves_weight_to_the_highest_scores_of_each_pool():
    pools, expected = torch.tensor([0, 0, 1, 2, 3, 4, 4, 0]), torch.ones(8)
    for pool, tilt in ((0, 0.5), (4, 0.2)):
        rows = pools == pool
        expected[rows] = rows.sum() * (tilt * LOGITS[rows, 0]).softmax(0)
    settings = Recipe.of({"benign_tilt": 0.5, "attack_tilt": 0.2}).loss
    assert torch.allclose(tilted_weights(LOGITS[:, 0], LABELS, torch.ones(8), pools, settings), expected)
