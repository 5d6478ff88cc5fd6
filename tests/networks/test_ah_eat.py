from dataclasses import replace

import numpy as np
import pytest
import torch

from nidscli.graphs.arrays import pack
from tests.networks.detectors import labelled_graph, output_of, untrained


@pytest.fixture(scope="module")
def graph():
    return labelled_graph(120)


def star(graph, flows, inwards=False):
    """Copies of one flow, between one host and many."""
    hub, others = np.zeros(flows, int), np.arange(1, flows + 1)
    src, dst = (others, hub) if inwards else (hub, others)
    return replace(graph.flows.take(hub), src=src, dst=dst)


def test_flows_between_the_same_hosts_are_told_apart(graph):
    pair = replace(graph.flows.take(slice(2)), src=np.array([0, 0]), dst=np.array([1, 1]))
    output = output_of(untrained(graph, "ah-eat"), pair)
    assert output.attack_logit[0] != output.attack_logit[1]
    assert output.attention[0] != output.attention[1]


@pytest.mark.parametrize("inwards", [False, True])
def test_it_counts_flows_and_corrects_attention_for_their_number(graph, inwards):
    network = untrained(graph, "ah-eat")
    one, many = (output_of(network, star(graph, flows, inwards)) for flows in (1, 1000))
    assert not torch.allclose(one.embedding[0], many.embedding[0], atol=1e-3)
    torch.testing.assert_close(many.attention, torch.ones(1000), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("src", "dst"), [([0, 0], [1, 2]), ([0, 2], [1, 1]), ([0, 1], [1, 2]), ([0, 2], [1, 0])])
def test_a_flow_hears_of_neighbours_at_either_end(graph, src, dst):
    network = untrained(graph, "ah-eat")
    pairs = (replace(graph.flows.take(np.array([0, other])), src=np.array(src), dst=np.array(dst)) for other in (1, 2))
    first, second = (output_of(network, flows).embedding[0] for flows in pairs)
    assert not torch.allclose(first, second)


def test_packing_graphs_changes_no_output(graph):
    network, parts = untrained(graph, "ah-eat"), [graph.flows.take(slice(50)), graph.flows.take(slice(50, None))]
    alone = torch.cat([output_of(network, part).attack_logit for part in parts])
    torch.testing.assert_close(output_of(network, pack(parts)).attack_logit, alone)


def test_the_filler_flows_of_mixed_precision_change_no_output(graph):
    network = untrained(graph, "ah-eat")
    with torch.autocast("cpu", torch.bfloat16):
        rough = output_of(network, graph.flows)
    exact = output_of(network, graph.flows)
    torch.testing.assert_close(rough.attack_logit, exact.attack_logit, atol=0.02, rtol=0.02)
    torch.testing.assert_close(rough.attention, exact.attention, atol=0.05, rtol=0.05)


def test_without_attention_every_flow_has_an_even_share(graph):
    output = output_of(untrained(graph, "ah-eat", attention=False), graph.flows)
    torch.testing.assert_close(output.attention, torch.ones(len(graph)))


def test_without_hierarchy_the_two_heads_are_one_softmax(graph):
    network = untrained(graph, "ah-eat", hierarchy=False)
    output = output_of(network, graph.flows)
    torch.testing.assert_close(output.log_probabilities(), network.heads.linear(output.embedding).log_softmax(1))


def test_the_encoder_standardises_and_drops_what_is_constant_or_unwanted(graph):
    encoder = untrained(graph, "ah-eat", without=["packet_timing", "byte_balance"]).encoder
    x = encoder(torch.tensor(graph.flows.flow), torch.tensor(graph.flows.context))
    assert not {"udp", "byte_balance", "packet_gap"} & set(encoder.features)
    assert x.mean(0).abs().max() < 1e-3
    assert x[:, encoder.features.index("log_src2dst_bytes")].std(correction=0) == pytest.approx(1, abs=1e-3)
