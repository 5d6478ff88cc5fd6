import torch
from torch.nn import functional
from torch_geometric.nn import GATConv

from nidscli.scoring.migration import current_weights


def test_the_first_releases_graph_attention_gives_what_it_gave():
    torch.manual_seed(0)
    linear, score, bias, x = torch.randn(4, 4), torch.randn(2, 4), torch.randn(4), torch.randn(3, 4)
    saved = {"graph.convs.0.linear.weight": linear, "graph.convs.0.score.weight": score, "graph.convs.0.bias": bias}
    layer = GATConv(4, 4)
    layer.load_state_dict({name.removeprefix("graph.convs.0."): w for name, w in current_weights(saved).items()})
    h = x @ linear.T
    expected = functional.leaky_relu(h @ score[0] + h[0] @ score[1], 0.2).softmax(0) @ h + bias
    torch.testing.assert_close(layer(x, torch.tensor([[1, 2], [0, 0]]))[0], expected)
