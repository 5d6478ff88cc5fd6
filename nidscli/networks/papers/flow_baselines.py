"""The hybrid's baselines: no graph, one kind of graph convolution, or the Transformer alone."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv

from nidscli.networks.base import GraphBatch, Output
from nidscli.networks.encoder import Encoder
from nidscli.networks.papers.sage_transformer import BatchNorm
from nidscli.networks.papers.salience import salience
from nidscli.networks.sage_transformer import FlowNetwork, GraphBranch, Sage, TransformerBranch, edges_of
from nidscli.networks.settings import NetworkSettings


class Gcn(GCNConv):
    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        return super().forward(x, edges_of(neighbours))


class Gat(GATConv):
    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__(in_width, out_width, add_self_loops=False)

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        loops = torch.arange(x.shape[0], device=x.device).expand(2, -1)
        edge_index = torch.cat([edges_of(neighbours), loops], dim=1)
        torch._check(edge_index.shape[1] != 0)  # the layer asks, and the exporter cannot tell
        return super().forward(x, edge_index)


class Mlp(FlowNetwork):
    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.hidden = nn.Sequential()
        for _ in range(settings.layers - 1):
            self.hidden.extend([nn.Linear(settings.width, settings.width), nn.ReLU(), nn.Dropout(settings.dropout)])

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        embedding = self.mix(self.hidden(self.embed(x)))
        return self.heads(embedding, salience(embedding))


class GraphSage(FlowNetwork):
    """As published, the graph baselines stack plain layers. Ours keep the hybrid's residual connections."""

    conv: ClassVar[type[nn.Module]] = Sage

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        norm = BatchNorm if settings.paper else nn.LayerNorm
        self.graph = GraphBranch(settings, type(self).conv, norm, residual=not settings.paper)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        embedding = self.mix(self.graph(self.embed(x), batch.graph))
        return self.heads(embedding, salience(embedding))


class GraphConvolution(GraphSage):
    conv = Gcn


class GraphAttention(GraphSage):
    conv = Gat


class Transformer(FlowNetwork):
    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.transformer = TransformerBranch(settings, norm_first=not settings.paper)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        wide, attention = self.transformer(self.embed(x), batch.graph)
        return self.heads(self.mix(wide), attention)
