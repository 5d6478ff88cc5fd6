import numpy as np
import pytest
import torch

from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.features.extraction import extract_features
from nidscli.networks.base import BENIGN_LABEL
from nidscli.networks.encoder import current_inputs
from nidscli.progress import no_progress
from nidscli.scoring.card import Card
from nidscli.scoring.decision import Calibration, Decision
from nidscli.training import saving
from nidscli.training.checkpoints import Checkpoint
from nidscli.training.detectors import network_detector
from nidscli.training.devices import CPU
from nidscli.training.experiment import Run, train_network
from nidscli.training.graphs import LabelledGraph, batches_in_order
from nidscli.training.site.fitting import site_run
from nidscli.training.site.hard_examples import SiteTable
from nidscli.training.site.parent import adapted_decision
from nidscli.training.site.preset import site_recipe
from nidscli.training.site.rehearsal import rehearsal_graphs
from tests.training.builders import quick, run_of, table_of

CLASSES = ("bruteforce", "scan")
STRICT = Decision(thresholds={"bruteforce": 0.9, "scan": 0.99}, calibration={"scan": Calibration(slope=0.5)})


@pytest.fixture
def parent_of(tmp_path, no_export):
    def save(arch="ah-eat", seed=0):
        run = run_of(table_of(), quick(arch, balance="weights", seed=seed))[1]
        return saving.save_model(tmp_path / arch, train_network(run)[0], run, STRICT, Card())

    return save


def fitted(parent, progress=no_progress, checkpoint=None, features=None, **settings):
    """To a site where what the parent calls brute force is ordinary."""
    table = table_of(seed=1)
    features = features or extract_features(table.take(table.labels != "scan"))
    site_table = SiteTable(
        features, np.full(len(features), BENIGN_LABEL), network_detector(saving.load_network(parent))(features)
    )
    brief = {"steps": 40, "checks": 4, "rehearsal_samples": 30, "batch_flows": 256, "learning_rate": 0.01}
    run = site_run(parent, [site_table], CLASSES, site_recipe(brief | settings, parent), progress)
    return train_network(run, progress, checkpoint)[0]


@pytest.mark.parametrize("arch", ["ah-eat", "sage-transformer", "ccnn-bilstm"])
def test_false_alarms_go_from_other_traffic_of_the_site(parent_of, arch):
    parent, table = parent_of(arch), table_of(seed=2)
    features = extract_features(table.take(table.labels != "scan"))
    before, after = (
        (network_detector(network)(features).score[features.table.labels == "bruteforce"] > 0.5).mean()
        for network in (saving.load_network(parent), fitted(parent))
    )
    assert before > 0.9 and after < 0.1


@pytest.mark.parametrize(("arch", "seed"), [*(("ah-eat", seed) for seed in range(4)), ("ccnn-bilstm", 0)])
def test_the_parents_own_attacks_are_kept_though_the_simulator_has_none_like_them(parent_of, arch, seed):
    parent, features = parent_of(arch, seed), extract_features(table_of(seed=2))
    scores = network_detector(fitted(parent, seed=seed, learning_rate=0.02))(features)
    verdicts, labels = scores.labels(np.full(2, 0.5)), features.table.labels
    assert (verdicts[labels == "scan"] == 1 + CLASSES.index("scan")).mean() > 0.9
    assert (verdicts[labels == "bruteforce"] > 0).mean() < 0.1


def test_an_attack_that_only_its_protocol_shows_is_kept(tmp_path, no_export):
    topics = [feature.topic for feature in PROTOCOL_FEATURES]
    columns = np.array([0, topics.index("uploads"), topics.index("injection")])

    def features_of(seed, classes):
        """Flows alike but for one protocol feature of each class."""
        table = table_of(seed=seed)
        table = table.take(table.labels == "benign")
        labels = np.random.default_rng(seed).choice([0, 0, *classes], len(table))
        protocol = np.zeros((len(table), len(PROTOCOL_FEATURES)), np.uint8)
        protocol[np.arange(len(table)), columns[labels]] = labels > 0
        return extract_features(table, protocol=protocol), labels

    (features, labels), inputs = features_of(0, [1, 2]), current_inputs()
    graph = LabelledGraph(inputs.arrays(features, slice(None)), labels, np.ones(len(labels), np.float32))
    run = Run(recipe=quick(steps=60, noise=0.5), inputs=inputs, classes=CLASSES, train=[graph])
    parent = saving.save_model(tmp_path / "parent", train_network(run)[0], run, STRICT, Card())
    network = fitted(parent, features=features_of(1, [1])[0], steps=120, learning_rate=0.005)
    features, labels = features_of(2, [1, 2])
    flagged = network_detector(network)(features).score > 0.5
    assert flagged[labels == 2].mean() > 0.9 and flagged[labels < 2].mean() < 0.1


def test_rehearsal_keeps_the_parents_answers_on_traffic_that_it_did_not_rehearse(parent_of):
    parent = parent_of()
    config = site_recipe({"seed": 1, "rehearsal_samples": 30}, parent)
    others = rehearsal_graphs([], parent.description.inputs, config, no_progress)

    @torch.no_grad()
    def scores(network):
        return torch.cat([network(item.batch).attack_logit.sigmoid() for item in batches_in_order(others, config, CPU)])

    before = scores(saving.load_network(parent))
    held, free = ((scores(fitted(parent, rehearsal=weight)) - before).abs().mean() for weight in (1, 0))
    assert held < free / 2


def test_a_resumed_run_ends_as_an_unbroken_one_and_the_seed_matters(parent_of, tmp_path):
    def interrupt(step, done, total):
        if step.startswith("Training") and done == 25:
            raise KeyboardInterrupt

    def weights(network):
        return torch.cat([weight.flatten() for weight in network.parameters()])

    parent, checkpoint, steps = parent_of(), Checkpoint(tmp_path / "site.checkpoint", resume=True), []
    with pytest.raises(KeyboardInterrupt):
        fitted(parent, interrupt, checkpoint)
    resumed = fitted(parent, lambda step, done, total: steps.append(done), checkpoint)
    assert [done for done in steps if done] == list(range(21, 41))
    assert weights(resumed).equal(weights(fitted(parent)))
    assert not weights(resumed).equal(weights(fitted(parent, seed=1)))


def test_a_new_class_is_held_to_the_parents_standard(parent_of):
    decision = adapted_decision(parent_of(), (*CLASSES, "new"))
    assert decision.thresholds == STRICT.thresholds | {"new": 0.99} and decision.calibration["new"].slope == 0.5
