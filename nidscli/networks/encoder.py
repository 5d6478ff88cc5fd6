"""From raw inputs to standardised features. It is part of every network, and so of the exported file."""

from collections.abc import Collection, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from nidscli.errors import ModelError, NidsError
from nidscli.features.catalog import CONTEXT, DERIVED, FACTS, FLOW_FIELDS
from nidscli.features.derived import derive
from nidscli.features.own_columns import OwnColumns
from nidscli.graphs.arrays import FlowArrays
from nidscli.networks.inputs import Inputs, Scaler

_WIDEST_RANGE = 16  # in standardised units; a rare flag would otherwise stand hundreds of deviations out


class Encoder(nn.Module):
    mean: Tensor
    scale: Tensor
    chosen: Tensor

    def __init__(self, inputs: Inputs, scaler: Scaler) -> None:
        super().__init__()
        self.inputs, self.scaler = inputs, scaler
        self.features, self.width = scaler.features, len(scaler.features)
        offered = _feature_names(inputs)
        if unknown := [name for name in self.features if name not in offered]:
            raise ModelError(f"the model uses the feature {unknown[0]}, which this version of nids does not have")
        chosen = np.array([offered.index(name) for name in self.features])
        self.register_buffer("chosen", torch.tensor(chosen), persistent=False)
        self.register_buffer("mean", torch.tensor(scaler.mean), persistent=False)
        self.register_buffer("scale", torch.tensor(scaler.scale), persistent=False)
        # Copying runs of neighbouring columns is several times as fast as picking each one.
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1)
        self.runs = [slice(int(run[0]), int(run[-1]) + 1) for run in runs]

    def forward(self, flow: Tensor, context: Tensor, own: Tensor | None = None) -> Tensor:
        x = torch.cat([derive(flow), context] if own is None else [derive(flow), context, own], dim=1)
        x = torch.cat([x[:, run] for run in self.runs], dim=1) if len(self.runs) > 1 else x[:, self.runs[0]]
        return x.sub_(self.mean).div_(self.scale)


def current_inputs(own: OwnColumns | None = None) -> Inputs:
    return Inputs(flow=tuple(f.name for f in FLOW_FIELDS), context=tuple(f.name for f in CONTEXT), own=own)


def fit_scaler(
    inputs: Inputs,
    parts: Iterable[tuple[FlowArrays, np.ndarray]],
    without: Collection[str] = (),
    flag_scale: float = 0.0,
) -> Scaler:
    """From training flows, each part with a weight for each of its flows."""
    names = _feature_names(inputs)
    total, sums, squares = 0.0, np.zeros(len(names)), np.zeros(len(names))
    low, high = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    for flows, weights in parts:
        own = [] if flows.own is None else [flows.own]
        x = np.hstack([derive(torch.as_tensor(flows.flow)).numpy(), flows.context, *own], dtype=np.float64)
        total += float(weights.sum())
        sums += np.einsum("f,fc->c", weights, x)  # unlike BLAS, it gives the same bits on any number of threads
        squares += np.einsum("f,fc,fc->c", weights, x, x)
        low, high = np.minimum(low, x.min(0, initial=np.inf)), np.maximum(high, x.max(0, initial=-np.inf))
    left_out = {*without, *(feature.name for feature in (*DERIVED, *CONTEXT) if feature.topic in without)}
    kept = np.flatnonzero((high > low) & [name not in left_out for name in names])
    if not len(kept):
        raise NidsError("no feature varies among the training flows, so there is nothing to learn from")
    mean = sums / total
    scale = np.maximum(np.sqrt(np.maximum(squares / total - mean**2, 0)), (high - low) / _WIDEST_RANGE)
    scale = np.maximum(scale, flag_scale * np.isin(names, [fact.name for fact in FACTS]))
    return Scaler(features=tuple(names[i] for i in kept), mean=mean[kept].tolist(), scale=scale[kept].tolist())


def _feature_names(inputs: Inputs) -> tuple[str, ...]:
    return (*(feature.name for feature in DERIVED), *inputs.context, *(inputs.own.features if inputs.own else ()))
