from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from nidscli.networks.papers.ah_eat import AttentionLayer
from nidscli.training.loop import fit
from tests.networks.detectors import batch_of, labelled_graph, output_of, untrained

GRAPH = labelled_graph(120)


@torch.no_grad()
def test_a_layer_follows_algorithm_1():
    torch.manual_seed(0)
    layer, h, e = AttentionLayer(3, 2, 4), torch.randn(4, 3), torch.randn(5, 2)
    source, target = torch.tensor([[0, 1, 1, 3, 2], [2, 2, 2, 0, 2]])
    updated, attention = layer(h, e, source, target)
    w_msg = torch.cat([layer.from_host.weight, layer.from_flow.weight], dim=1)
    for v in range(4):
        edges = (target == v).nonzero()[:, 0]
        pairs = torch.cat([h[source[edges]], h[target[edges]]], dim=1)
        alpha = functional.leaky_relu(pairs @ layer.score.weight.flatten(), 0.2).softmax(0)
        heard = alpha @ functional.linear(torch.cat([h[source[edges]], e[edges]], dim=1), w_msg, layer.from_host.bias)
        torch.testing.assert_close(updated[v], layer.update(torch.cat([h[v], heard])).relu())
        torch.testing.assert_close(attention[edges], alpha * len(edges))


def test_first_layer_attention_is_even_and_a_pair_of_hosts_gets_one_verdict():
    flows = replace(GRAPH.flows, src=np.zeros(len(GRAPH), int), dst=np.ones(len(GRAPH), int))
    output = output_of(untrained(GRAPH, "ah-eat", paper=True, layers=1), flows)
    torch.testing.assert_close(output.attention, torch.ones(len(GRAPH)))
    torch.testing.assert_close(output.attack_logit, output.attack_logit[:1].expand(len(GRAPH)))


@pytest.mark.parametrize("noise", [{}, {"masking": 0.5}, {"structure_noise": 0.5}])
@torch.no_grad()
def test_noise_reaches_only_the_adversarial_half_of_the_embedding(noise):
    network = untrained(GRAPH, "ah-eat", paper=True, **{"masking": 0, "structure_noise": 0} | noise)
    batch = batch_of(network, GRAPH.flows)
    clean, adversarial = network.classify_perturbed(network.encode(batch), batch).embedding.chunk(2, dim=1)
    torch.testing.assert_close(clean, network(batch).embedding.chunk(2, dim=1)[0])
    assert torch.equal(clean, adversarial) == (not noise)


@pytest.mark.parametrize("arch", ["ah-eat", "e-graphsage", "e-gcn"])
def test_it_learns_classes_that_have_servers_of_their_own(arch):
    graph = replace(GRAPH, flows=replace(GRAPH.flows, dst=100 + GRAPH.labels))
    network = untrained(graph, arch, paper=True, width=16, steps=40, pgd_steps=2, learning_rate=0.02)
    fit(network, [graph], [], network.recipe)
    assert output_of(network, graph.flows).log_probabilities().argmax(1).tolist() == graph.labels.tolist()
