"""AH-EAT in our improved form: flows are edges between hosts, and the two update each other in turn."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch_geometric.utils import scatter, softmax

from nidscli.errors import NidsError
from nidscli.graphs.hosts import DEGREES
from nidscli.networks.base import GraphBatch, Heads, Network, Output
from nidscli.networks.bins import BinnedLinear
from nidscli.networks.encoder import Encoder
from nidscli.networks.settings import NetworkSettings

_LOGIT_BOUND = 4.0  # so that no one flow can drown out the others of its host
_ROUND_TO = 128
_DEGREE_SCALE = 0.25  # brings the logarithm of a window's degrees near the features' range


class EdgeAttention(nn.Module):
    """For each head, and once for the flows that a host v opens and once for those that it receives:

        a_e = softmax over v's flows of (4 tanh(w . z_e))        m_v = sum of a_e M z_e

    then h_v = relu(U [m_v out, m_v in, log degrees of v]), and for e = (u, v): z_e += relu(W z_e + S h_u + D h_v).
    After the first layer z_e holds both of its hosts, so attention sees the hosts as well as the flow.
    """

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, self.message_width = settings.width, settings.width // 2
        self.heads = settings.heads if settings.attention else 1
        if self.message_width % self.heads:
            raise NidsError(f"heads ({settings.heads}) must divide half of width ({settings.width})")
        self.passes_messages = settings.message_passing
        self.message = nn.Linear(width, self.message_width)
        self.score = nn.Linear(width, 2 * self.heads) if settings.attention else None
        self.host = nn.Linear(2 * self.message_width + len(DEGREES), self.message_width)
        self.as_source = nn.Linear(self.message_width, width, bias=False)
        self.as_target = nn.Linear(self.message_width, width, bias=False)
        self.flow = nn.Linear(width, width)
        self.dropout, self.host_dropout = nn.Dropout(settings.dropout), nn.Dropout1d(settings.host_dropout)

    def forward(self, z: Tensor, edge_index: Tensor, log_degree: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The new z, and each flow's attention [flows, heads] at its source and at its target."""
        nodes = log_degree.shape[0]
        message = self.message(z).float().unflatten(1, (self.heads, -1))
        logits = _LOGIT_BOUND * self.score(z).float().tanh() if self.score else torch.zeros_like(message[:, 0, :2])
        shares, received = [], []
        for at_end, node in zip(logits.chunk(2, dim=1), edge_index, strict=True):
            shares.append(softmax(at_end, node, num_nodes=nodes))
            received.append(scatter((message * shares[-1].unsqueeze(2)).flatten(1), node, dim_size=nodes))
        h = self.host_dropout(self.host(torch.cat([*received, log_degree], dim=1)).relu_())
        h, update = h if self.passes_messages else torch.zeros_like(h), self.flow(z)
        for of_host, node in zip((self.as_source(h), self.as_target(h)), edge_index, strict=True):
            # A GPU would add up a busy host's gradient in bfloat16, which stalls after a few hundred terms.
            update += (of_host.float() if of_host.is_cuda else of_host).index_select(0, node)
        return z + self.dropout(update.relu_()), shares


class AhEat(Network):
    has_few_shapes = True

    def __init__(self, encoder: Encoder, classes: int, settings: NetworkSettings) -> None:
        super().__init__(encoder, classes, settings)
        self.embed = BinnedLinear(encoder.width, settings.width, settings.ramps)
        self.layers = nn.ModuleList(EdgeAttention(settings) for _ in range(settings.layers))
        self.mix = nn.Linear(settings.width, settings.width)
        self.heads = Heads(settings.width, classes, settings.hierarchy)

    def classify(self, x: Tensor, batch: GraphBatch) -> Output:
        edge_index, degree = batch.graph["edge_index"], batch.graph["degree"]
        if not torch.is_autocast_enabled("cpu"):
            return self._classify(x, edge_index, degree)
        # Padding edges at a padding node bring every batch to one of a few shapes.
        flows, hosts = -len(x) % _ROUND_TO, _ROUND_TO - len(degree) % _ROUND_TO
        edge_index = pad(edge_index, (0, flows), value=len(degree))
        output = self._classify(pad(x, (0, 0, 0, flows)) if flows else x, edge_index, pad(degree, (0, 0, 0, hosts)))
        return Output(*(part[: len(x)] for part in output))

    def _classify(self, x: Tensor, edge_index: Tensor, degree: Tensor) -> Output:
        log_degree = _DEGREE_SCALE * degree.clamp(max=self.settings.most_degree).log1p()
        z = self.embed(x).relu_()
        for layer in self.layers:
            z, shares = layer(z, edge_index, log_degree)
        # A share of one in a thousand is ordinary at a host with a thousand flows.
        at_ends = [shares[end].detach().mean(1) * degree[:, end].index_select(0, edge_index[end]) for end in (0, 1)]
        return self.heads(self.mix(z).relu_(), (at_ends[0] + at_ends[1]) / 2)
