"""AH-EAT as published, and the frame that it shares with its baselines, in which only hosts are updated."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from nidscli.networks.ah_eat import sum_by_node
from nidscli.networks.base import Batch, Heads, Network, Output
from nidscli.networks.config import Config
from nidscli.networks.encoder import Encoder
from nidscli.networks.salience import salience

_LOGIT_BOUND = 30.0  # exp of this, summed over a window, still fits a float32, so no maximum need be taken off


class HostLayer(nn.Module):
    """m_v = sum over edges (u, v) of w_uv W_msg [h_u, e_uv]        h_v = relu(W_apply [h_v, m_v])

    Here w is one over the edges into v, which is E-GraphSAGE's mean.
    """

    def __init__(self, host_width: int, flow_width: int, width: int) -> None:
        super().__init__()
        # W_msg in two halves, so that the hosts' is applied once a host.
        self.from_host, self.from_flow = nn.Linear(host_width, width), nn.Linear(flow_width, width, bias=False)
        self.update = nn.Linear(host_width + width, width)

    def weights(self, h: Tensor, source: Tensor, target: Tensor) -> Tensor:
        return 1 / edges_at(target, h.shape[0])

    def reported(self, weights: Tensor, messages: Tensor, target: Tensor, hosts: int) -> Tensor:
        """Each edge's share of what its target heard."""
        return share_at(salience(messages).unsqueeze(1) + 1e-6, target, hosts)

    def forward(self, h: Tensor, e: Tensor, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The new hosts, and each edge's attention, where 1 is an even share."""
        hosts = h.shape[0]
        weights = self.weights(h, source, target)
        messages = weights * (self.from_host(h).index_select(0, source) + self.from_flow(e)).float()
        updated = self.update(torch.cat([h, sum_by_node(messages, target, hosts)], dim=1)).relu()
        return updated, (self.reported(weights, messages, target, hosts) * edges_at(target, hosts)).squeeze(1)


class AttentionLayer(HostLayer):
    """Algorithm 1: w_uv = softmax over the edges into v of LeakyReLU(W_attn [h_u, h_v])."""

    def __init__(self, host_width: int, flow_width: int, width: int) -> None:
        super().__init__(host_width, flow_width, width)
        self.score = nn.Linear(host_width, 2, bias=False)

    def weights(self, h: Tensor, source: Tensor, target: Tensor) -> Tensor:
        as_source, as_target = self.score(h).float().split(1, dim=1)
        logits = functional.leaky_relu(as_source.index_select(0, source) + as_target.index_select(0, target), 0.2)
        return share_at(logits.clamp(-_LOGIT_BOUND, _LOGIT_BOUND).exp(), target, h.shape[0])

    def reported(self, weights: Tensor, messages: Tensor, target: Tensor, hosts: int) -> Tensor:
        return weights.detach()


def share_at(amounts: Tensor, host: Tensor, hosts: int) -> Tensor:
    return amounts / sum_by_node(amounts, host, hosts).index_select(0, host)


def edges_at(host: Tensor, hosts: int) -> Tensor:
    """[edges, 1]: how many edges have the same host at this end."""
    return sum_by_node(torch.ones_like(host, dtype=torch.float32).unsqueeze(1), host, hosts).index_select(0, host)


class HostNetwork(Network):
    """A flow's embedding is z_uv = [h_u, h_v].

    Without `paper`, messages also go from server to client, and the flow's own features join its embedding.
    """

    layer: ClassVar[type[HostLayer]] = HostLayer

    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        layer = self.layer if config.attention else HostLayer
        widths = [encoder.width] + [config.width] * (config.layers - 1)
        self.layers = nn.ModuleList(layer(width, encoder.width, config.width) for width in widths)
        self.own = None if config.paper else nn.Linear(encoder.width, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.embedding_width = config.width * (2 if self.own is None else 3)

    def embed(self, x: Tensor, batch: Batch, passes: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Each flow's embedding and attention. Messages pass along the flows' edges, or else along `passes`."""
        client, server = batch.graph["edge_index"]
        source, target = passes or (client, server)
        e = x = functional.normalize(x, dim=1) if self.config.unit_length else x
        if not self.config.paper:
            e, source, target = torch.cat([x, x]), torch.cat([source, target]), torch.cat([target, source])
        h = x.new_ones(batch.graph["degree"].shape[0], self.encoder.width)
        for layer in self.layers:
            h, attention = layer(h, e, source, target)
            h = self.dropout(h)
        own = [] if self.own is None else [self.own(x).relu()]
        embedding = torch.cat([h.index_select(0, client), h.index_select(0, server), *own], dim=1)
        return embedding, attention if self.config.paper else attention.reshape(2, -1).mean(0)


class PublishedAhEat(HostNetwork):
    """The heads read a flow's embedding in the graph as given, joined to that in the adversarial graph.

    An adversarial graph needs labels, so outside adversarial training the given graph stands for both.
    """

    layer = AttentionLayer

    def __init__(self, encoder: Encoder, classes: int, config: Config) -> None:
        super().__init__(encoder, classes, config)
        self.heads = Heads(2 * self.embedding_width, classes, config.hierarchy)

    def classify(self, x: Tensor, batch: Batch) -> Output:
        embedding, attention = self.embed(x, batch)
        return self.heads(torch.cat([embedding, embedding], dim=1), attention)

    def classify_perturbed(self, perturbed: Tensor, batch: Batch) -> Output:
        client, server = batch.graph["edge_index"]
        masked = perturbed * (torch.rand_like(perturbed) >= self.config.masking)
        # Structure noise: an edge is taken out, and one from the same client to another flow's server put in.
        moved = torch.rand(len(server), device=server.device) < self.config.structure_noise
        rewired = torch.where(moved, server[torch.randperm(len(server), device=server.device)], server)
        clean, attention = self.embed(self.encode(batch), batch)
        return self.heads(torch.cat([clean, self.embed(masked, batch, (client, rewired))[0]], dim=1), attention)
