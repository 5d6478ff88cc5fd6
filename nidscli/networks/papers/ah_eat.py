"""AH-EAT as published, and the frame that it shares with its baselines, in which only hosts are updated."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.utils import scatter, softmax

from nidscli.networks.base import GraphBatch, Heads, Network, Output
from nidscli.networks.encoder import Encoder
from nidscli.networks.papers.salience import salience
from nidscli.networks.settings import NetworkSettings

_LOGIT_BOUND = 30.0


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
        return softmax((salience(messages).unsqueeze(1) + 1e-6).log(), target, num_nodes=hosts)

    def forward(self, h: Tensor, e: Tensor, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The new hosts, and each edge's attention, where 1 is an even share."""
        hosts = h.shape[0]
        weights = self.weights(h, source, target)
        messages = weights * (self.from_host(h).index_select(0, source) + self.from_flow(e)).float()
        updated = self.update(torch.cat([h, scatter(messages, target, dim_size=hosts)], dim=1)).relu()
        return updated, (self.reported(weights, messages, target, hosts) * edges_at(target, hosts)).squeeze(1)


class AttentionLayer(HostLayer):
    """Algorithm 1: w_uv = softmax over the edges into v of LeakyReLU(W_attn [h_u, h_v])."""

    def __init__(self, host_width: int, flow_width: int, width: int) -> None:
        super().__init__(host_width, flow_width, width)
        self.score = nn.Linear(host_width, 2, bias=False)

    def weights(self, h: Tensor, source: Tensor, target: Tensor) -> Tensor:
        as_source, as_target = self.score(h).float().split(1, dim=1)
        logits = functional.leaky_relu(as_source.index_select(0, source) + as_target.index_select(0, target), 0.2)
        return softmax(logits.clamp(-_LOGIT_BOUND, _LOGIT_BOUND), target, num_nodes=h.shape[0])

    def reported(self, weights: Tensor, messages: Tensor, target: Tensor, hosts: int) -> Tensor:
        return weights.detach()


def edges_at(host: Tensor, hosts: int) -> Tensor:
    """[edges, 1]: how many edges have the same host at this end."""
    return scatter(torch.ones_like(host, dtype=torch.float32).unsqueeze(1), host, dim_size=hosts).index_select(0, host)


class HostNetwork(Network):
    """A flow's embedding is z_uv = [h_u, h_v].

    Without `paper`, messages also go from server to client, and the flow's own features join its embedding.
    """

    layer: ClassVar[type[HostLayer]] = HostLayer

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        layer = self.layer if settings.attention else HostLayer
        widths = [encoder.width] + [settings.width] * (settings.layers - 1)
        self.layers = nn.ModuleList(layer(width, encoder.width, settings.width) for width in widths)
        self.own = None if settings.paper else nn.Linear(encoder.width, settings.width)
        self.dropout = nn.Dropout(settings.dropout)
        self.embedding_width = settings.width * (2 if self.own is None else 3)

    def embed(self, x: Tensor, batch: GraphBatch, passes: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """Each flow's embedding and attention. Messages pass along the flows' edges, or else along `passes`."""
        client, server = batch.graph["edge_index"]
        source, target = passes or (client, server)
        e = x = functional.normalize(x, dim=1) if self.settings.unit_length else x
        if not self.settings.paper:
            e, source, target = torch.cat([x, x]), torch.cat([source, target]), torch.cat([target, source])
        h = x.new_ones(batch.graph["degree"].shape[0], self.encoder.width)
        for layer in self.layers:
            h, attention = layer(h, e, source, target)
            h = self.dropout(h)
        own = [] if self.own is None else [self.own(x).relu()]
        embedding = torch.cat([h.index_select(0, client), h.index_select(0, server), *own], dim=1)
        return embedding, attention if self.settings.paper else attention.reshape(2, -1).mean(0)


class PublishedAhEat(HostNetwork):
    """The heads read a flow's embedding in the graph as given, joined to that in the adversarial graph.

    An adversarial graph needs labels, so outside adversarial training the given graph stands for both.
    """

    layer = AttentionLayer

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.heads = Heads(2 * self.embedding_width, classes, settings.hierarchy)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        embedding, attention = self.embed(x, batch)
        return self.heads(torch.cat([embedding, embedding], dim=1), attention)

    def classify_perturbed(self, perturbed: Tensor, batch: GraphBatch) -> Output:
        client, server = batch.graph["edge_index"]
        masked = perturbed * (torch.rand_like(perturbed) >= self.settings.masking)
        # Structure noise: an edge is taken out, and one from the same client to another flow's server put in.
        moved = torch.rand(len(server), device=server.device) < self.settings.structure_noise
        rewired = torch.where(moved, server[torch.randperm(len(server), device=server.device)], server)
        clean, attention = self.embed(self.encode(batch), batch)
        return self.heads(torch.cat([clean, self.embed(masked, batch, (client, rewired))[0]], dim=1), attention)
