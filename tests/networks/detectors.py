"""Small graphs and untrained networks, for the tests of the papers' detectors."""

import numpy as np
import torch

from nidscli.features.extraction import extract_features
from nidscli.graphs.windows import window_inputs
from nidscli.networks.base import Batch
from nidscli.networks.encoder import current_inputs
from nidscli.networks.registry import configure
from nidscli.training.experiment import new_network
from nidscli.training.graphs import LabelledGraph
from tests.robustness.builders import traffic_table

NAMES = ("benign", "bruteforce", "scan")


def labelled_graph(flows=300, seed=0):
    table = traffic_table(flows, seed, overlap=False)
    labels = np.array([NAMES.index(label) for label in table.labels])
    arrays = current_inputs().arrays(extract_features(table), slice(None))
    return LabelledGraph(arrays, labels, np.ones(flows, np.float32))


def untrained(graph, arch, paper=False, **settings):
    config = configure(arch, paper, **settings)
    return new_network([graph], current_inputs(), len(NAMES) - 1, config).eval()


def batch_of(network, flows):
    return Batch.from_arrays(window_inputs(flows, network.config))


@torch.no_grad()
def output_of(network, flows):
    return network(batch_of(network, flows))
