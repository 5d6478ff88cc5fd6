"""HybridSAGETransformerGlobal: GraphSAGE over the flow graph, then a Transformer, fused by a gate."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import SAGEConv

from nidscli.errors import NidsError
from nidscli.networks.base import GraphBatch, Heads, Network, Output
from nidscli.networks.bins import BinnedLinear
from nidscli.networks.encoder import Encoder
from nidscli.networks.settings import NetworkSettings

_DEGREES = 64  # higher degrees share the last encoding


def _is_neighbour(neighbours: Tensor) -> Tensor:
    """In the flow graph's table of neighbours, a flow's own row marks a free slot."""
    return neighbours != torch.arange(neighbours.shape[0], device=neighbours.device)[:, None]


def edges_of(neighbours: Tensor) -> Tensor:
    """The table of neighbours as an edge index."""
    target, slot = _is_neighbour(neighbours).nonzero().T
    return torch.stack([neighbours.flatten().index_select(0, target * neighbours.shape[1] + slot), target])


class Sage(SAGEConv):
    """x'_i = W1 x_i + W2 mean over neighbours j of x_j"""

    def forward(self, x: Tensor, neighbours: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            return super().forward(x, edges_of(neighbours))
        # The same as a gather. With a scatter, the whole network takes four times as long in ONNX Runtime.
        present = _is_neighbour(neighbours).float().unsqueeze(1)
        gathered = x.index_select(0, neighbours.flatten()).unflatten(0, neighbours.shape)
        return self.lin_l((present / present.sum(2, keepdim=True).clamp(min=1) @ gathered).squeeze(1)) + self.lin_r(x)


class GraphBranch(nn.Module):
    """h += relu(norm(conv(h))), for each layer.

    By default the norm is over each flow's own channels, since a batch of captured traffic can be one flood.
    """

    def __init__(
        self,
        settings: NetworkSettings,
        conv: Callable[[int, int], nn.Module] = Sage,
        norm: Callable[[int], nn.Module] = nn.LayerNorm,
        residual: bool = True,
    ) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(settings.width, settings.width) for _ in range(settings.layers))
        self.norms = nn.ModuleList(norm(settings.width) for _ in range(settings.layers))
        self.dropout, self.residual = nn.Dropout(settings.dropout), residual

    def forward(self, h: Tensor, graph: dict[str, Tensor]) -> Tensor:
        for conv, norm in zip(self.convs, self.norms, strict=True):
            update = self.dropout(norm(conv(h.float(), graph["neighbours"])).relu())
            h = h + update if self.residual else update
        return h


class TransformerBranch(nn.Module):
    """Self-attention within each block of flows, behind a CLS token.

    A flow's token is h + learnable position + sinusoidal position + degree encoding. The block's global context, made
    of the CLS output and an attention-pooled mean, is added to every flow's output.
    """

    sinusoids: Tensor

    def __init__(self, settings: NetworkSettings, norm_first: bool = True) -> None:
        super().__init__()
        width = settings.width
        if width % settings.heads:
            raise NidsError(f"heads ({settings.heads}) must divide width ({width})")
        self.cls = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(settings.block_flows, width))
        angles = torch.arange(settings.block_flows).unsqueeze(1) * 10_000 ** -(torch.arange(0, width, 2) / width)
        self.register_buffer("sinusoids", torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1), persistent=False)
        self.degrees = nn.Parameter(torch.zeros(_DEGREES, width)) if settings.degree_encoding else None
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, settings.heads, 2 * width, settings.dropout, batch_first=True, norm_first=norm_first
            )
            for _ in range(settings.transformer_layers)
        )
        self.pool = nn.Linear(width, 1, bias=False) if settings.global_context else None
        self.context = nn.Linear(2 * width, width) if settings.global_context else None

    def forward(self, h: Tensor, graph: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Each flow's output, and its weight in the global context, where 1 is an even share."""
        blocks, place = graph["blocks"], graph["place"]
        free = blocks < 0
        if self.degrees is not None:
            h = h + self.degrees.index_select(0, graph["degree"].clamp(max=_DEGREES - 1))
        tokens = h.index_select(0, blocks.clamp(min=0).flatten()).unflatten(0, blocks.shape) + (
            self.positions + self.sinusoids
        )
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

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.embed = nn.Sequential(BinnedLinear(encoder.width, settings.width, settings.ramps), nn.ReLU())
        self.mix = nn.Sequential(nn.Linear(settings.width, settings.width), nn.ReLU(), nn.Dropout(settings.dropout))
        self.heads = Heads(settings.width, classes, settings.hierarchy)


class SageTransformer(FlowNetwork):
    """g = sigmoid(W [h_graph, h_transformer] + b)        h = g * h_graph + (1 - g) * h_transformer"""

    norm: ClassVar[type[nn.Module]] = nn.LayerNorm
    norm_first = True

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.graph = GraphBranch(settings, norm=type(self).norm)
        self.transformer = TransformerBranch(settings, self.norm_first)
        self.gate = nn.Linear(2 * settings.width, settings.width) if settings.gated else None

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        fused, _, attention = self._fuse(x, batch)
        return self.heads(self.mix(fused), attention)

    def statistics(self, x: Tensor, batch: GraphBatch) -> dict[str, Tensor]:
        return {"gate": self._fuse(x, batch)[1].float().mean(1)}

    def _fuse(self, x: Tensor, batch: GraphBatch) -> tuple[Tensor, Tensor, Tensor]:
        local = self.graph(alone := self.embed(x), batch.graph)
        wide, attention = self.transformer(local, batch.graph)
        both = torch.cat([local, wide], dim=1)
        gate = torch.full_like(local, 0.5) if self.gate is None else self.gate(both).sigmoid()
        fused = wide + gate * (local - wide)
        if self.training and self.settings.host_dropout:  # stochastic depth: a scan's graphs are denser than training's
            fused = alone + functional.dropout1d(fused - alone, self.settings.host_dropout)
        return fused, gate, attention
