"""From raw inputs to standardised features. It is part of every network, and so of the exported file."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import mul

import numpy as np
import torch
from torch import Tensor, nn

from nidscli.errors import ModelError, NidsError
from nidscli.features.catalog import (
    BOOLEAN_FEATURES,
    CONTEXT_INPUT,
    DERIVED,
    FLOW_FIELDS,
    PROTOCOL_CONTEXT,
    PROTOCOL_FEATURES,
    TELLING_TOPICS,
)
from nidscli.features.derived import derive
from nidscli.features.indicators import INDICATORS, ramp_matrix
from nidscli.features.own_columns import OwnColumns
from nidscli.graphs.arrays import FlowArrays
from nidscli.networks.inputs import Inputs, Scaler

_WIDEST_RANGE = 16  # in standardised units; a rare boolean would otherwise lie hundreds of deviations out
_MOSTLY_ZERO = [feature.name for feature in (*BOOLEAN_FEATURES, *PROTOCOL_CONTEXT, *PROTOCOL_FEATURES)]
# These are rare, and say much. A smaller scale lets them stand out of the noise, and costs less in weight decay.
_TELLING = [feature.name for feature in (*PROTOCOL_CONTEXT, *PROTOCOL_FEATURES) if feature.topic in TELLING_TOPICS]
_TELLING_GAIN = 3


class Indicators(nn.Module):
    """The INDICATORS among `features`, from a context with these columns."""

    weights: Tensor
    offsets: Tensor

    def __init__(self, features: Collection[str], context: Sequence[str]) -> None:
        super().__init__()
        indicators = [indicator for indicator in INDICATORS if indicator.name in features]
        self.names = tuple(indicator.name for indicator in indicators)
        weights, offsets = ramp_matrix(indicators, context)
        self.register_buffer("weights", torch.tensor(weights).flatten(1), persistent=False)
        self.register_buffer("offsets", torch.tensor(offsets).flatten(), persistent=False)

    def forward(self, context: Tensor) -> Tensor:
        ramps = torch.addmm(self.offsets, context, self.weights).clamp(0, 1)
        return reduce(mul, ramps.split(len(self.names), dim=1))


class Encoder(nn.Module):
    mean: Tensor
    scale: Tensor
    is_boolean: Tensor  # the boolean features, and those that are as often zero: of protocols, and the indicators

    def __init__(self, inputs: Inputs, scaler: Scaler) -> None:
        super().__init__()
        self.inputs, self.scaler = inputs, scaler
        self.features, self.width = scaler.features, len(scaler.features)
        self.indicators = Indicators(self.features, inputs.context)
        offered = _feature_names(inputs, self.indicators)
        if unknown := [name for name in self.features if name not in offered]:
            raise ModelError(f"the model uses the feature {unknown[0]}, which this version of nids does not have")
        chosen = np.array([offered.index(name) for name in self.features])
        self.register_buffer("mean", torch.tensor(scaler.mean), persistent=False)
        self.register_buffer("scale", torch.tensor(scaler.scale), persistent=False)
        booleans = [*_MOSTLY_ZERO, *self.indicators.names]
        self.register_buffer("is_boolean", torch.tensor(np.isin(self.features, booleans)), persistent=False)
        # Copying runs of neighbouring columns is several times as fast as picking each one.
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) != 1) + 1)
        self.runs = [slice(int(run[0]), int(run[-1]) + 1) for run in runs]

    def forward(self, flow: Tensor, context: Tensor, own: Tensor | None = None) -> Tensor:
        x = _all_features(self.indicators, flow, context, own)
        x = torch.cat([x[:, run] for run in self.runs], dim=1) if len(self.runs) > 1 else x[:, self.runs[0]]
        return x.sub_(self.mean).div_(self.scale)


def current_inputs(own: OwnColumns | None = None) -> Inputs:
    return Inputs(flow=tuple(f.name for f in FLOW_FIELDS), context=tuple(f.name for f in CONTEXT_INPUT), own=own)


def fit_scaler(
    inputs: Inputs,
    parts: Iterable[tuple[FlowArrays, np.ndarray]],
    without: Collection[str] = (),
    boolean_scale: float = 0.0,
    with_indicators: bool = False,
) -> Scaler:
    """From training flows, each part with a weight for each of its flows."""
    left_out = {*without, *(feature.name for feature in (*DERIVED, *CONTEXT_INPUT) if feature.topic in without)}
    usable = [
        indicator.name for indicator in INDICATORS if all(left_out.isdisjoint(ramp.weights) for ramp in indicator.ramps)
    ]
    indicators = Indicators(usable if with_indicators else (), inputs.context)
    names = _feature_names(inputs, indicators)
    total, sums, squares = 0.0, np.zeros(len(names)), np.zeros(len(names))
    low, high = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    for flows, weights in parts:
        arrays = (flows.flow, flows.context) if flows.own is None else (flows.flow, flows.context, flows.own)
        x = (
            _all_features(indicators, *(torch.as_tensor(array, dtype=torch.float32) for array in arrays))
            .double()
            .numpy()
        )
        total += float(weights.sum())
        sums += np.einsum("f,fc->c", weights, x)  # unlike BLAS, it gives the same bits on any number of threads
        squares += np.einsum("f,fc,fc->c", weights, x, x)
        low, high = np.minimum(low, x.min(0, initial=np.inf)), np.maximum(high, x.max(0, initial=-np.inf))
    kept = np.flatnonzero((high > low) & [name not in left_out for name in names])
    if not len(kept):
        raise NidsError("no feature varies among the training flows, so there is nothing to learn from")
    mean = sums / total
    scale = np.maximum(np.sqrt(np.maximum(squares / total - mean**2, 0)), (high - low) / _WIDEST_RANGE)
    least = boolean_scale * np.isin(names, _MOSTLY_ZERO) / np.where(np.isin(names, _TELLING), _TELLING_GAIN, 1)
    scale = np.maximum(scale, least * (high - low))
    return Scaler(features=tuple(names[i] for i in kept), mean=mean[kept].tolist(), scale=scale[kept].tolist())


def _feature_names(inputs: Inputs, indicators: Indicators) -> tuple[str, ...]:
    own = inputs.own.features if inputs.own else ()
    return (*(feature.name for feature in DERIVED), *inputs.context, *own, *indicators.names)


def _all_features(indicators: Indicators, flow: Tensor, context: Tensor, own: Tensor | None = None) -> Tensor:
    parts = [derive(flow), context] if own is None else [derive(flow), context, own]
    return torch.cat([*parts, indicators(context)] if indicators.names else parts, dim=1)
