from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from nidscli.errors import NidsError
from nidscli.networks.base import UNLABELLED
from nidscli.scoring.decision import Decision
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.detectors import network_detector, predict
from nidscli.training.devices import CPU, cpu_threads
from nidscli.training.experiment import dataset_run, new_network, train_network
from nidscli.training.graphs import TrainingBatches
from nidscli.training.loop import step_loss
from nidscli.training.metrics import measure
from nidscli.training.splits import Role
from tests.training.builders import quick, run_of, table_of, untimed, with_telling_columns


@pytest.fixture(scope="module")
def table():
    return table_of()


@pytest.fixture(scope="module")
def run(table):
    return run_of(table, quick(), method="random")[1]


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def train(run, recipe, *arguments, **options):
    return train_network(replace(run, recipe=recipe), *arguments, **options)


def scores_of(dataset, run):
    network, _ = train_network(run)
    return measure(
        predict(network_detector(network), dataset, dataset.classes, Decision.plain(dataset.classes)), dataset.names
    )


def stop_at(step):
    def progress(title, done, total):
        if done == step:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(
    "settings",
    [{"eps": 0.05}, {"hierarchy": False, "ema_decay": 0.9}, {"attention": False, "indicators": True, "mixup": 0.3}],
)
def test_it_learns(table, settings):
    recipe = quick(**settings)
    assert scores_of(*run_of(table, recipe)).fine.macro_f1 > 0.95


def test_booleans_and_indicators_get_their_share_of_the_noise(run, monkeypatch):
    recipe = quick(indicators=True, noise=2.0, boolean_noise=0.25)
    network, seen = new_network(run.train, run.inputs, 2, recipe), []
    item, classify = next(TrainingBatches(run.train, recipe, CPU).starting_at(0)), network.classify
    monkeypatch.setattr(network, "classify", lambda x, batch: seen.append(x) or classify(x, batch))
    step_loss(network, item, recipe, adversarial=False)
    noise = dict(zip(network.encoder.features, (seen[0] - network.encode(item.batch)).std(0).tolist(), strict=True))
    names = ("log_src2dst_bytes", "channel_flows_1h", "failed", "sign_repeats")
    assert [noise[name] for name in names] == pytest.approx([2, 2, 0.5, 0.5], rel=0.25)


def test_a_seed_repeats_the_result(run):
    first, again, other = (train(run, quick(steps=6, dropout=0.1, seed=seed))[0] for seed in (1, 1, 2))
    assert same_weights(first, again) and not same_weights(first, other)


def test_the_seed_reaches_dropout_and_noise(run):
    def draws(seed):
        seen = []
        train(run, quick(steps=3, seed=seed), lambda *_: seen.append(torch.rand(1).item()))
        return seen

    assert draws(1) == draws(1) and not set(draws(1)) & set(draws(2))


def test_the_result_does_not_depend_on_the_machines_cores(run):
    networks = []
    for cores in (1, 3):
        with cpu_threads(cores):
            networks.append(train(run, quick(steps=3, width=64, batch_flows=400))[0])
    assert same_weights(*networks)


@pytest.mark.parametrize("arch", ["ah-eat", "sage-transformer", "ccnn-bilstm"])
def test_a_resumed_run_ends_exactly_as_one_that_never_stopped(run, tmp_path, arch):
    recipe = quick(
        arch,
        steps=9,
        dropout=0.1,
        eps=0.05,
        ema_decay=0.9,
        optimiser="muon" if arch == "ah-eat" else "adamw",
        egan_steps=3,
    )
    path, steps = tmp_path / "new" / "state", []
    whole, history = train(run, recipe)
    with pytest.raises(KeyboardInterrupt):
        train(run, recipe, stop_at(8), Checkpoint(path))
    resumed, its_history = train(run, recipe, lambda *at: steps.append(at[1]), Checkpoint(path, resume=True))
    assert steps[-4:] != [6, 7, 8, 9] and steps[-3:] == [7, 8, 9]
    assert same_weights(whole, resumed) and history == its_history


def test_a_foreign_or_damaged_checkpoint_is_refused(run, tmp_path):
    checkpoint = Checkpoint(tmp_path / "state", resume=True)
    train(run, quick(steps=1), checkpoint=checkpoint)
    with pytest.raises(NidsError, match="other data or settings"):
        train(run, quick(steps=2), checkpoint=checkpoint)
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-9])
    with pytest.raises(NidsError, match="damaged"):
        train(run, quick(steps=1), checkpoint=checkpoint)


def test_reordering_a_table_without_times_does_not_change_the_metrics(table):
    recipe, rows = quick(steps=4), untimed(table).take(np.r_[:400, :60])
    orders = (np.argsort(rows.labels, kind="stable"), np.random.default_rng(0).permutation(len(rows)))
    first, second = (scores_of(*run_of(rows.take(order), recipe)) for order in orders)
    assert first == second and first.coarse.roc_auc > 0.5


def test_test_labels_reach_nothing_that_is_fitted(table):
    recipe = quick(steps=6, categories="target")
    dataset, run = run_of(with_telling_columns(table), recipe, method="random")
    (part,) = dataset.parts
    changed = replace(dataset, parts=[replace(part, labels=np.where(part.roles == Role.TEST, 1, part.labels))])
    other = dataset_run(changed, recipe)
    assert other.inputs == run.inputs
    assert same_weights(train(run, recipe)[0], train_network(other)[0])


def test_scaler_and_categories_come_from_training_rows_only(table):
    recipe = quick()
    dataset, _ = run_of(with_telling_columns(table), recipe, method="random")
    held_out, own = dataset.parts[0].roles != Role.TRAIN, dataset.parts[0].features.table.own
    own["noise"][held_out], own["tool"][held_out] = 1e9, "held-out"
    run = dataset_run(dataset, recipe)
    scaler = new_network(run.train, run.inputs, 2, recipe).encoder.scaler
    assert abs(scaler.mean[scaler.features.index("own:noise")]) < 0.2
    assert "own:tool=held-out" not in run.inputs.own.features


def test_a_time_split_trains_on_no_later_flow(table):
    dataset, run = run_of(table, quick(), method="time")
    assert len(run.train[0]) == sum(dataset.counts(Role.TRAIN).values())


@pytest.mark.parametrize(("arch", "timed"), [("ah-eat", True), ("ah-eat", False), ("mlp", True)])
def test_each_epoch_shows_every_labelled_flow_once(run, arch, timed):
    (whole,) = run.train
    numbered = replace(whole, weights=np.arange(1, len(whole) + 1, dtype=np.float32), timed=timed)
    batches = TrainingBatches([numbered], quick(arch, batch_flows=128), CPU)
    items = list(islice(batches.starting_at(0), batches.per_epoch))
    seen = torch.cat([item.weights[item.labels != UNLABELLED] for item in items])
    assert sorted(seen.tolist()) == numbered.weights[whole.labels != UNLABELLED].tolist()
    assert max(len(item.labels) for item in items) <= 128


@pytest.mark.parametrize("constrained", [True, False])
def test_an_adversarial_step_has_a_higher_loss(run, constrained):
    recipe = quick(eps=0.3, constrained=constrained, mixed_precision=False)
    network, _ = train(run, quick(steps=3))
    item = next(TrainingBatches(run.train, recipe, CPU).starting_at(0))
    assert step_loss(network, item, recipe, adversarial=True) > step_loss(network, item, recipe, adversarial=False)


def test_it_stops_when_validation_gains_nothing(run):
    _, history = train(run, quick(steps=300, checks=30, patience=2))
    assert history.checks[-1].step < 150


def test_divergence_is_an_error(run):
    with pytest.raises(NidsError, match="diverged"):
        train(run, quick(learning_rate=1e30, steps=6))
