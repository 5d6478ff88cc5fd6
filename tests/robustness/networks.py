"""Small networks over the tables of builders.py."""

from functools import cache

import numpy as np
import torch

from nidscli.features.catalog import CONTEXT_FEATURES
from nidscli.features.extraction import extract_features
from nidscli.features.own_columns import fit_own_columns
from nidscli.flows.table import BENIGN
from nidscli.graphs.windows import window_inputs
from nidscli.networks.base import GraphBatch, Network, Output
from nidscli.networks.encoder import current_inputs, fit_scaler
from nidscli.networks.registry import build_network
from nidscli.scoring.decision import Decision
from nidscli.training.graphs import LabelledGraph
from nidscli.training.loop import fit
from nidscli.training.settings import merge_settings
from tests.robustness.builders import traffic_table

CLASSES = ("scan", "bruteforce")
DECISION = Decision.plain(CLASSES)


def graph_of(table, protocol=None):
    own = fit_own_columns(table.own, table.labels != BENIGN, "one-hot") if table.own else None
    inputs = current_inputs(own)
    labels = np.array([(BENIGN, *CLASSES).index(label) for label in table.labels])
    flows = inputs.arrays(extract_features(table, protocol=protocol), slice(None))
    return inputs, LabelledGraph(flows, labels, np.ones(len(table), np.float32))


def recipe_of(**settings):
    return merge_settings({"width": 16, "ramps": 0, **settings})


def untrained(table, protocol=None, **settings):
    """A network, the whole table as one batch, and its labels."""
    config, (inputs, graph) = recipe_of(**settings).network, graph_of(table, protocol)
    scaler = fit_scaler(inputs, [(graph.flows, graph.weights)], config.without)
    network = build_network(config, inputs, scaler, len(CLASSES)).eval()
    return network, GraphBatch.from_arrays(window_inputs(graph.flows, config)), torch.as_tensor(graph.labels)


@cache
def trained(eps):
    """A network that has only each flow's own measurements to go by."""
    table = traffic_table(1200, seed=1)
    settings = {"eps": eps, "adversarial_share": 1, "pgd_steps": 1, "steps": 120, "checks": 1, "learning_rate": 0.02}
    settings |= {"arch": "mlp", "without": tuple(feature.name for feature in CONTEXT_FEATURES)}
    network, *_ = untrained(table, **settings)
    fit(network, [graph_of(table)[1]], [], recipe_of(**settings))
    return network


class Rule(Network):
    """A network written by hand: `rule(features by name, batch)` gives the attack logit."""

    def __init__(self, table, rule, protocol=None):
        template, *_ = untrained(table, protocol)
        super().__init__(template.encoder, len(CLASSES), template.settings)
        self.rule = rule

    def classify(self, x, batch):
        logit = self.rule(dict(zip(self.encoder.features, x.T, strict=True)), batch)
        return Output(logit, x.new_zeros(len(x), len(CLASSES)), torch.ones_like(logit), x)
