import pytest
import torch
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from nidscli.graphs.arrays import GraphSettings
from nidscli.graphs.flows import flow_graph
from nidscli.networks.neighbour_layers import Gat, Gcn, Neighbours, Sage
from tests.networks.detectors import labelled_graph

WIDTH = 8


def same_weights(ours):
    if not isinstance(ours, Gat):
        theirs = (SAGEConv if isinstance(ours, Sage) else GCNConv)(WIDTH, WIDTH)
        theirs.load_state_dict(ours.state_dict())
        return theirs
    theirs, (source, target) = GATConv(WIDTH, WIDTH), ours.score.weight.reshape(2, 1, 1, WIDTH)
    theirs.load_state_dict({"lin.weight": ours.linear.weight, "att_src": source, "att_dst": target, "bias": ours.bias})
    return theirs


@pytest.mark.parametrize("layer", [Sage, Gcn, Gat])
@pytest.mark.parametrize("flows", [1, 8, 90])
def test_equals_pytorch_geometric_on_the_same_edges(layer, flows):
    torch.manual_seed(0)
    graph = flow_graph(labelled_graph(flows).flows, GraphSettings(k=3))
    neighbours, x, ours = Neighbours.of(torch.as_tensor(graph["neighbours"])), torch.randn(flows, WIDTH), layer(WIDTH)
    target, slot = neighbours.present.nonzero().T
    edge_index = torch.stack([neighbours.rows[target, slot], target])
    torch.testing.assert_close(ours(x, neighbours), same_weights(ours)(x, edge_index))
