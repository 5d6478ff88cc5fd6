"""The hybrid's baselines: no graph, one kind of graph convolution, or the Transformer alone."""

from typing import ClassVar

from torch import Tensor, nn

from nidscli.networks.base import Batch, Output
from nidscli.networks.config import Config
from nidscli.networks.encoder import Encoder
from nidscli.networks.neighbour_layers import Gat, Gcn, Sage
from nidscli.networks.sage_transformer import FlowNetwork, GraphBranch, TransformerBranch
from nidscli.networks.salience import salience


class Mlp(FlowNetwork):
    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.hidden = nn.Sequential()
        for _ in range(config.layers - 1):
            self.hidden.extend([nn.Linear(config.width, config.width), nn.ReLU(), nn.Dropout(config.dropout)])

    def classify(self, x: Tensor, batch: Batch) -> Output:
        embedding = self.mix(self.hidden(self.embed(x)))
        return self.heads(embedding, salience(embedding))


class GraphSage(FlowNetwork):
    """As published, the graph baselines stack plain layers. Ours keep the hybrid's residual connections."""

    conv: ClassVar[type[Sage | Gcn | Gat]] = Sage

    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.graph = GraphBranch(config, type(self).conv, residual=not config.paper)

    def classify(self, x: Tensor, batch: Batch) -> Output:
        embedding = self.mix(self.graph(self.embed(x), batch.graph))
        return self.heads(embedding, salience(embedding))


class GraphConvolution(GraphSage):
    conv = Gcn


class GraphAttention(GraphSage):
    conv = Gat


class Transformer(FlowNetwork):
    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.transformer = TransformerBranch(config)

    def classify(self, x: Tensor, batch: Batch) -> Output:
        wide, attention = self.transformer(self.embed(x), batch.graph)
        return self.heads(self.mix(wide), attention)
