"""Small graphs and untrained networks, for the tests of the papers' detectors."""

import numpy as np
import torch

from nidscli.features.extraction import extract_features
from nidscli.graphs.windows import window_inputs
from nidscli.networks.base import GraphBatch
from nidscli.networks.encoder import current_inputs
from nidscli.training.experiment import new_network
from nidscli.training.graphs import LabelledGraph
from nidscli.training.settings import merge_settings
from tests.robustness.builders import traffic_table

NAMES = ("benign", "bruteforce", "scan")


def labelled_graph(flows=300, seed=0):
    table = traffic_table(flows, seed, overlap=False)
    labels = np.array([NAMES.index(label) for label in table.labels])
    arrays = current_inputs().arrays(extract_features(table), slice(None))
    return LabelledGraph(arrays, labels, np.ones(flows, np.float32))


def untrained(graph, arch, paper=False, **settings):
    """It carries its `recipe`, for the tests that go on to train it."""
    recipe = merge_settings({"arch": arch, "paper": paper} | settings)
    network = new_network([graph], current_inputs(), len(NAMES) - 1, recipe).eval()
    network.recipe = recipe
    return network


def batch_of(network, flows):
    return GraphBatch.from_arrays(window_inputs(flows, network.settings))


@torch.no_grad()
def output_of(network, flows):
    return network(batch_of(network, flows))
