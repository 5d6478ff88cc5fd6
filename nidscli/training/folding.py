"""The encoder and the linear layer behind it as a few matrix products, which ONNX Runtime runs in half the time."""

from copy import deepcopy
from functools import reduce
from operator import mul

import torch
from torch import Tensor, nn

from nidscli.features.catalog import DERIVED, PROTOCOL_CONTEXT, PROTOCOL_FEATURES
from nidscli.features.derived import derive
from nidscli.networks.ah_eat import AhEat
from nidscli.networks.base import Network
from nidscli.networks.encoder import Encoder

_OF_PROTOCOLS = {feature.name for feature in (*PROTOCOL_CONTEXT, *PROTOCOL_FEATURES)}


def folded(network: Network) -> Network:
    """A copy that gives the same outputs and is only fit to be exported; or the network itself, if it cannot fold."""
    encoder = network.encoder
    if not isinstance(network, AhEat) or len(network.embed.column) or not encoder.indicators.names:
        return network
    # A dataset's own columns may lie so far from zero that their mean must be subtracted first.
    if encoder.inputs.own or encoder.inputs.context[-1] not in _OF_PROTOCOLS:
        return network
    network = deepcopy(network).cpu()
    network.add_module("encoder", _FoldedEncoder(network.encoder, network.embed.linear))
    network.add_module("embed", nn.Identity())
    return network


class _FoldedEncoder(nn.Module):
    """Standardising is linear, so it joins the layer's weights. The protocols' columns are skipped where all are 0."""

    @torch.no_grad()
    def __init__(self, encoder: Encoder, linear: nn.Linear) -> None:
        super().__init__()
        context, indicators = encoder.inputs.context, encoder.indicators
        self.first_protocol = 1 + max(place for place, name in enumerate(context) if name not in _OF_PROTOCOLS)
        widths = [len(DERIVED), len(context), len(indicators.names)]
        scaled, weights = linear.weight.double() / encoder.scale, torch.zeros(sum(widths), linear.out_features)
        weights[[column for run in encoder.runs for column in range(run.start, run.stop)]] = scaled.T.float()
        self.bias = (linear.bias - scaled @ encoder.mean.double()).float()
        self.of_flow, self.of_context, self.of_indicators = map(torch.clone, weights.split(widths))
        # Many indicators share a ramp. Ramps are rows here, since rows are picked far more quickly than columns.
        ramps, factors = torch.cat([indicators.offsets[None], indicators.weights]).T.unique(dim=0, return_inverse=True)
        self.offsets, self.ramps = ramps[:, :1].contiguous(), ramps[:, 1:].contiguous()
        self.factors = [rows.clone() for rows in factors.split(len(indicators.names))]

    def forward(self, flow: Tensor, context: Tensor, own: None = None) -> Tensor:
        end = self.first_protocol

        def of_all(z: Tensor, x: Tensor, weights: Tensor, offsets: Tensor, ramps: Tensor) -> tuple[Tensor, ...]:
            # Flat, since a branch's result cannot be exported with a stride that depends on the number of flows.
            return torch.addmm(z, x, weights), torch.addmm(offsets, ramps, x.transpose(0, 1)).flatten()

        def of_headers(z: Tensor, x: Tensor, weights: Tensor, offsets: Tensor, ramps: Tensor) -> tuple[Tensor, ...]:
            return of_all(z, x[:, :end], weights[:end], offsets, ramps[:, :end])

        z = torch.addmm(self.bias, derive(flow), self.of_flow)
        has_protocols = context.sum(0)[end:].abs().sum() > 0  # no code is negative
        z, ramps = torch.cond(
            has_protocols, of_all, of_headers, (z, context, self.of_context, self.offsets, self.ramps)
        )
        ramps = ramps.view(len(self.ramps), -1).clamp(0, 1)
        return torch.addmm(z, reduce(mul, (ramps.index_select(0, rows) for rows in self.factors)).T, self.of_indicators)
