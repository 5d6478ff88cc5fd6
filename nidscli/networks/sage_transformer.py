"""HybridSAGETransformerGlobal: GraphSAGE over the flow graph, then a Transformer, fused by a gate."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from nidscli.errors import NidsError
from nidscli.networks.base import Batch, Heads, Network, Output
from nidscli.networks.bins import BinnedLinear
from nidscli.networks.config import Config
from nidscli.networks.encoder import Encoder
from nidscli.networks.neighbour_layers import Neighbours, Sage, rows_of

_DEGREES = 64  # higher degrees share the last encoding


class GraphBranch(nn.Module):
    """h += relu(norm(conv(h))), for each layer.

    The published norm is over the batch. Ours is over each flow's own channels, since a batch here can be one flood.
    """

    def __init__(self, config: Config, conv: Callable[[int], nn.Module] = Sage, residual: bool = True) -> None:
        super().__init__()
        norm = nn.BatchNorm1d if config.paper else nn.LayerNorm
        self.convs = nn.ModuleList(conv(config.width) for _ in range(config.layers))
        self.norms = nn.ModuleList(norm(config.width) for _ in range(config.layers))
        self.dropout, self.residual = nn.Dropout(config.dropout), residual

    def forward(self, h: Tensor, graph: dict[str, Tensor]) -> Tensor:
        neighbours = Neighbours.of(graph["neighbours"])
        for conv, norm in zip(self.convs, self.norms, strict=True):
            norm.train(self.training and h.shape[0] > 1)  # one flow has no batch statistics
            update = self.dropout(norm(conv(h, neighbours)).relu())
            h = h + update if self.residual else update
        return h


class TransformerBranch(nn.Module):
    """Self-attention within each block of flows, behind a CLS token.

    A flow's token is h + learnable position + sinusoidal position + degree encoding. The block's global context, made
    of the CLS output and an attention-pooled mean, is added to every flow's output.
    """

    sinusoids: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config.width
        if width % config.heads:
            raise NidsError(f"heads ({config.heads}) must divide width ({width})")
        self.cls = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(config.block_flows, width))
        angles = torch.arange(config.block_flows).unsqueeze(1) * 10_000 ** -(torch.arange(0, width, 2) / width)
        self.register_buffer("sinusoids", torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1), persistent=False)
        self.degrees = nn.Parameter(torch.zeros(_DEGREES, width)) if config.degree_encoding else None
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, config.heads, 2 * width, config.dropout, batch_first=True, norm_first=not config.paper
            )
            for _ in range(config.transformer_layers)
        )
        self.pool = nn.Linear(width, 1, bias=False) if config.global_context else None
        self.context = nn.Linear(2 * width, width) if config.global_context else None

    def forward(self, h: Tensor, graph: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Each flow's output, and its weight in the global context, where 1 is an even share."""
        blocks, place = graph["blocks"], graph["place"]
        free = blocks < 0
        if self.degrees is not None:
            h = h + self.degrees.index_select(0, graph["degree"].clamp(max=_DEGREES - 1))
        tokens = rows_of(h, blocks.clamp(min=0)) + (self.positions + self.sinusoids)
        tokens = torch.cat([self.cls.expand(blocks.shape[0], 1, -1), tokens], dim=1)
        ignored = torch.cat([torch.zeros_like(free[:, :1]), free], dim=1)
        for layer in self.layers:
            tokens = layer(tokens, src_key_padding_mask=ignored)
        cls, tokens = tokens[:, 0], tokens[:, 1:]

        # Without a pooling layer, a flow's weight is how well it agrees with the CLS output.
        scores = (tokens * cls.unsqueeze(1)).mean(2) if self.pool is None else self.pool(tokens).squeeze(2)
        shares = scores.float().masked_fill(free, -torch.inf).softmax(1)
        if self.context is not None:
            pooled = (shares.unsqueeze(1) @ tokens).squeeze(1)
            tokens = tokens + self.context(torch.cat([cls, pooled], dim=1)).unsqueeze(1)
        attention = shares.detach() * (~free).float().sum(1, keepdim=True)
        return tokens.flatten(0, 1).index_select(0, place), attention.flatten().index_select(0, place)


class FlowNetwork(Network):
    """What the hybrid and its baselines share: the first layer, and the layer and heads at the end."""

    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.embed = nn.Sequential(BinnedLinear(encoder.width, config.width, config.ramps), nn.ReLU())
        self.mix = nn.Sequential(nn.Linear(config.width, config.width), nn.ReLU(), nn.Dropout(config.dropout))
        self.heads = Heads(config.width, classes, config.hierarchy)


class SageTransformer(FlowNetwork):
    """g = sigmoid(W [h_graph, h_transformer] + b)        h = g * h_graph + (1 - g) * h_transformer"""

    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.graph, self.transformer = GraphBranch(config), TransformerBranch(config)
        self.gate = nn.Linear(2 * config.width, config.width) if config.gated else None

    def classify(self, x: Tensor, batch: Batch) -> Output:
        fused, _, attention = self._fuse(x, batch)
        return self.heads(self.mix(fused), attention)

    def statistics(self, x: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"gate": self._fuse(x, batch)[1].float().mean(1)}

    def _fuse(self, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        local = self.graph(self.embed(x), batch.graph)
        wide, attention = self.transformer(local, batch.graph)
        both = torch.cat([local, wide], dim=1)
        gate = torch.full_like(local, 0.5) if self.gate is None else self.gate(both).sigmoid()
        return wide + gate * (local - wide), gate, attention
