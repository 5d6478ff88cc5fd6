import pytest
import torch

from nidscli.networks.ccnn_bilstm import cross_correlate
from tests.networks.detectors import batch_of, labelled_graph, untrained


def test_cross_correlation_brings_distant_features_together():
    image = torch.zeros(1, 4, 4)
    image[0, 0, 1], image[0, 3, 1], image[0, 3, 2] = 2, 6, 10
    same, rows, columns = cross_correlate(image)[0]
    assert torch.equal(same, image[0])
    assert (rows[0, 3], rows[3, 0], rows[0, 1]) == (2 * 6 / 4, 2 * 6 / 4, 0)
    assert (columns[1, 2], columns[1, 1]) == (6 * 10 / 4, (2 * 2 + 6 * 6) / 4)


@pytest.mark.parametrize("paper", [False, True])
def test_a_verdict_rests_on_every_feature_of_its_own_flow_alone(paper):
    graph = labelled_graph(30)
    network = untrained(graph, "ccnn-bilstm", paper)
    batch = batch_of(network, graph.flows)
    x = network.encode(batch).requires_grad_()
    (gradient,) = torch.autograd.grad(network.classify(x, batch).attack_logit[7], x)
    assert gradient[7].all()
    assert gradient.count_nonzero() == network.encoder.width
