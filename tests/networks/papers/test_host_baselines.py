from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from nidscli.errors import NidsError
from nidscli.networks.papers.host_baselines import ConvolutionLayer
from nidscli.training.loop import fit
from tests.networks.detectors import labelled_graph, output_of, untrained

GRAPH = labelled_graph(300)


def test_convolution_weighs_an_edge_by_the_degrees_of_both_ends():
    source, target = torch.tensor([[0, 0, 0, 0, 1], [2, 3, 3, 3, 3]])
    weights = ConvolutionLayer(1, 1, 1).weights(torch.ones(4, 1), source, target)
    assert weights.flatten().tolist() == [1 / 2, 1 / 4, 1 / 4, 1 / 4, 1 / 2]


def anomal_e_on(graph):
    network = untrained(graph, "anomal-e", width=16, pretrain_steps=20, hide_packets=0)
    fit(network, [graph], [], network.recipe)
    return output_of(network, graph.flows).attack_logit.numpy()


def test_anomal_e_finds_attacks_without_being_shown_one():
    logits = anomal_e_on(replace(GRAPH, labels=np.where(GRAPH.labels == 0, 0, -1)))
    assert roc_auc_score(GRAPH.labels > 0, logits) > 0.9
    assert (logits[GRAPH.labels == 0] > 0).mean() == pytest.approx(0.04, abs=0.01)


def test_anomal_e_needs_benign_flows_and_takes_no_supervised_steps():
    with pytest.raises(NidsError, match="needs benign flows"):
        anomal_e_on(replace(GRAPH, labels=np.ones(len(GRAPH), int)))
    with pytest.raises(NidsError, match="no supervised stage"):
        untrained(GRAPH, "anomal-e", steps=10)


def test_anomal_e_does_not_flag_benign_flows_that_all_look_alike():
    flows = replace(GRAPH.flows, src=np.zeros(len(GRAPH), int), dst=np.ones(len(GRAPH), int))
    network = untrained(GRAPH, "anomal-e", paper=True, width=16, pretrain_steps=2)
    fit(network, [replace(GRAPH, flows=flows)], [], network.recipe)
    assert (output_of(network, flows).attack_logit < 0).all()
