from dataclasses import replace

import numpy as np
import pytest
import torch

from nidscli.progress import no_progress
from nidscli.training.balance import balance
from nidscli.training.devices import CPU
from nidscli.training.egan import train_sampler
from nidscli.training.experiment import new_network
from nidscli.training.graphs import batches_in_order, encode_flows
from tests.networks.detectors import labelled_graph, untrained
from tests.training.builders import quick, run_of, table_of, with_telling_columns

GRAPH = labelled_graph(400)


def augmented(network, graph):
    _, augment = balance(network, [graph], network.recipe)
    (item,) = batches_in_order([graph], network.recipe.changed(window_flows=len(graph)), CPU)
    x = network.encode(item.batch)
    return x, augment(x, item)


@pytest.mark.parametrize("method", ["weights", "oversample", "egan"])
@pytest.mark.parametrize("arch", ["mlp", "ah-eat"])
def test_classes_come_to_weigh_alike_and_a_graph_gains_no_flow(method, arch):
    network = untrained(GRAPH, arch, balance=method, balance_power=1, egan_steps=1)
    (graph,), _ = balance(network, [GRAPH], network.recipe)
    totals = np.bincount(graph.labels, graph.weights)
    assert totals.min() > 0.85 * totals.max()
    assert (len(graph) > len(GRAPH)) == (arch == "mlp" and method != "weights")


def test_egan_replaces_most_flows_of_rare_classes_and_no_others():
    graph = replace(GRAPH, labels=np.where(np.arange(len(GRAPH)) % 5 == 0, -1, GRAPH.labels))
    x, new = augmented(untrained(graph, "ah-eat", balance="egan", balance_power=1, egan_steps=5), graph)
    changed = (x != new).any(1).numpy()
    assert not changed[graph.labels <= 0].any()
    assert changed[graph.labels > 0].mean() == pytest.approx(3 / 4, abs=0.15)


def test_egan_learns_from_labelled_flows_alone():
    hidden = np.arange(len(GRAPH)) % 2 == 0
    graph = replace(GRAPH, labels=np.where(hidden, -1, GRAPH.labels))
    other = replace(graph, flows=replace(graph.flows, flow=np.where(hidden[:, None], 7, graph.flows.flow)))
    network = untrained(graph, "ah-eat", balance="egan", balance_power=1, egan_steps=5)
    assert torch.equal(augmented(network, graph)[1][~hidden], augmented(network, other)[1][~hidden])


@pytest.mark.parametrize("paper", [False, True])
def test_egan_samples_are_new_varied_valid_and_of_their_class(paper):
    network = untrained(GRAPH, "ccnn-bilstm", paper, egan_steps=200)
    sampler = train_sampler(network, [GRAPH], np.array([1, 4, 4, 1], np.float32), network.recipe, no_progress)
    x, labels = encode_flows(network, GRAPH.flows), torch.as_tensor(GRAPH.labels)
    new = sampler.sample(x[labels > 0], labels[labels > 0])
    nearest = torch.cdist(new, x).min(1)
    assert nearest.values.min() > 0.01
    assert (labels[nearest.indices] == labels[labels > 0]).float().mean() > 0.9
    assert len(nearest.indices.unique()) > len(new) / 4
    assert ((new >= x.amin(0)) & (new <= x.amax(0))).all()
    assert all(set(new[:, flag].tolist()) <= set(x[:, flag].tolist()) for flag in sampler.is_boolean.nonzero()[:, 0])


def test_feature_swapping_gives_attacks_whole_own_columns_of_benign_flows():
    config = quick("mlp", balance="none", feature_swapping=0.5)
    _, run = run_of(with_telling_columns(table_of()), config)
    network, (graph,) = new_network(run.train, run.inputs, 2, config), run.train
    network.recipe = config
    x, new = augmented(network, graph)
    own, tool = (
        np.array([name.startswith(start) for name in network.encoder.features]) for start in ("own:", "own:tool")
    )
    assert torch.equal(new[:, ~own], x[:, ~own])
    assert torch.equal(new[graph.labels <= 0], x[graph.labels <= 0])
    swapped = new[(new[:, tool] != x[:, tool]).any(1)]
    assert len(swapped) > 10
    assert (swapped[:, tool] == x[graph.labels == 0][0, tool]).all()


def test_a_model_of_the_common_features_gets_no_feature_swapping():
    network = untrained(GRAPH, "mlp", balance="none", feature_swapping=0.5)
    assert balance(network, [GRAPH], network.recipe)[1] is None
