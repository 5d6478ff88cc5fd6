from dataclasses import replace

import numpy as np
import pytest
import torch

from nidscli.robustness.gradients import bim, fgsm, pgd
from nidscli.robustness.search import random_noise, random_search
from nidscli.robustness.spaces import Ball, ProtocolSpace
from tests.robustness.builders import assert_valid, like_netflow, traffic_table
from tests.robustness.networks import untrained

TABLE = traffic_table()
ATTACKS = {
    "fgsm": fgsm,
    "bim": lambda space, loss: bim(space, loss, 4),
    "pgd": lambda space, loss: pgd(space, loss, 4, torch.Generator().manual_seed(0)),
    "search": lambda space, loss: random_search(space, loss, 12, torch.Generator().manual_seed(0)),
    "noise": lambda space, loss: random_noise(space, torch.Generator().manual_seed(0)),
}


@pytest.fixture(scope="module", params=[TABLE, like_netflow(TABLE)], ids=["packets", "netflow"])
def subject(request):
    return untrained(request.param)


def hiding(network, batch):
    return lambda at: -network.classify(at.x, batch).attack_logit


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize("eps", [0, 0.05, 0.5, 3])
@pytest.mark.parametrize("probes", [1, 3])
def test_every_perturbed_flow_is_valid_and_within_bounds(subject, attack, eps, probes):
    network, batch, labels = subject
    x, is_attack = network.encode(batch), labels > 0
    changed = ATTACKS[attack](ProtocolSpace(network.encoder, batch, x, is_attack, eps, probes), hiding(network, batch))

    assert_valid(changed.flow.numpy())
    assert torch.equal(changed.flow.isnan(), batch.flow.isnan())
    assert torch.equal(changed.x[~is_attack], x[~is_attack])
    encoded = network.encode(replace(batch, flow=changed.flow))
    assert torch.allclose(changed.x, encoded, atol=1e-5)
    assert 0.8 * eps <= (encoded - x).abs().max() <= eps * 1.001


@pytest.mark.parametrize("attack", ATTACKS)
def test_the_ball_moves_only_its_rows_and_only_by_eps(subject, attack):
    network, batch, labels = subject
    x = network.encode(batch)
    change = (ATTACKS[attack](Ball(x, 0.05, labels > 0), hiding(network, batch)).x - x).abs()
    assert change.max() == pytest.approx(0.05, abs=1e-6) and change[labels == 0].max() == 0


@pytest.mark.parametrize("constrained", [True, False])
def test_gradients_raise_the_loss_more_than_search_and_search_more_than_noise(subject, constrained):
    network, batch, labels = subject
    x, rows, loss = network.encode(batch), labels > 0, hiding(network, batch)
    space = ProtocolSpace(network.encoder, batch, x, rows, 0.1) if constrained else Ball(x, 0.1, rows)
    reached = {name: loss(attack(space, loss))[rows].mean() for name, attack in ATTACKS.items()}
    assert min(reached["bim"], reached["pgd"]) > reached["search"] > reached["noise"]


def test_a_datasets_own_numbers_move_but_not_its_text_or_its_gaps():
    rng = np.random.default_rng(0)
    load = np.where(rng.random(len(TABLE)) < 0.3, np.nan, rng.random(len(TABLE))).astype(np.float32)
    own = {"load": load, "state": rng.choice(np.array(["open", "closed"], object), len(TABLE))}
    network, batch, labels = untrained(replace(TABLE, own=own))
    x = network.encode(batch)
    changed = fgsm(ProtocolSpace(network.encoder, batch, x, labels > 0, 0.05), hiding(network, batch))
    moved = dict(zip(network.encoder.features, (changed.x != x).T.numpy(), strict=True))
    assert np.array_equal(moved["own:load"], (labels > 0).numpy() & ~np.isnan(load))
    assert not moved["own:load=missing"].any() and not moved["own:state=open"].any()
