import pytest
import torch

from nidscli.errors import NidsError
from tests.networks.detectors import batch_of, labelled_graph, output_of, untrained

GRAPH = labelled_graph(100)


def hybrid(**settings):
    return untrained(GRAPH, "sage-transformer", **{"width": 16} | settings)


def reached_by_the_first_flow(network):
    batch = batch_of(network, GRAPH.flows)
    x = network.encode(batch).requires_grad_()
    (gradient,) = torch.autograd.grad(network.classify(x, batch).attack_logit[0], x)
    return set(gradient.any(1).nonzero()[:, 0].tolist()), batch.graph


def test_without_edges_a_flow_hears_its_block_and_nothing_else():
    heard, _ = reached_by_the_first_flow(hybrid(k=0, chain=False, block_flows=20))
    assert heard == set(range(20))


def test_a_flow_hears_its_neighbours_in_other_blocks():
    heard, graph = reached_by_the_first_flow(hybrid(block_flows=2, layers=1))
    assert heard == set(graph["neighbours"][:2].flatten().tolist()) | {0, 1}
    assert len(heard) > 6


@pytest.mark.parametrize("global_context", [True, False])
def test_attention_is_one_on_average_in_every_block(global_context):
    attention = output_of(hybrid(block_flows=30, global_context=global_context), GRAPH.flows).attention
    torch.testing.assert_close(attention.reshape(4, 25).mean(1), torch.ones(4))


@pytest.mark.parametrize("gated", [True, False])
def test_the_gate_is_reported_for_each_flow(gated):
    network = hybrid(gated=gated)
    batch = batch_of(network, GRAPH.flows)
    gate = network.statistics(network.encode(batch), batch)["gate"]
    assert gate.shape == (len(GRAPH),) and ((gate > 0) & (gate < 1)).all()
    assert (gate == 0.5).all() != gated


def test_the_published_form_trains_on_a_batch_of_one_flow():
    network = hybrid(paper=True).train()
    assert network(batch_of(network, GRAPH.flows.take(slice(1)))).attack_logit.isfinite().all()


def test_heads_that_do_not_divide_the_width_are_refused():
    with pytest.raises(NidsError, match="heads"):
        hybrid(heads=3)
