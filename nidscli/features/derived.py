"""The features that follow from a flow's own measurements. They are part of the network, and exported with it."""

import torch
from torch import Tensor

from nidscli.features.catalog import FLOW_FIELDS

_FIELD = {field.name: index for index, field in enumerate(FLOW_FIELDS)}

# Each is a weighted sum of the fields' logarithms, and counts as 0 unless all of them are known.
_RATIOS: tuple[dict[str, float], ...] = (
    {"src2dst_bytes": 1, "src2dst_packets": -1},
    {"dst2src_bytes": 1, "dst2src_packets": -1},
    {"src2dst_bytes": 1, "dst2src_bytes": -1},
    {"src2dst_packets": 1, "dst2src_packets": -1},
    {"duration_ms": 1, "src2dst_packets": -1},
    {"src2dst_psh_packets": 1, "src2dst_packets": -1},
    {"dst2src_psh_packets": 1, "dst2src_packets": -1},
    {"src2dst_max_piat_ms": 1, "duration_ms": -1},
    {"src2dst_stddev_piat_ms": 2, "src2dst_packets": 1, "src2dst_max_piat_ms": -1, "duration_ms": -1},
)
_WEIGHTS = torch.tensor([[ratio.get(name, 0.0) for ratio in _RATIOS] for name in _FIELD], dtype=torch.float32)
# Added before the logarithm: counts of packets get little, so that bytes over packets is nearly the mean size.
OFFSETS = torch.tensor([0.25 if name.endswith("_packets") else 4.0 for name in _FIELD])
_WITNESSES = [_FIELD["duration_ms"], _FIELD["src2dst_max_ps"]]


def derive(flow: Tensor) -> Tensor:
    """The catalog's DERIVED, from its FLOW_FIELDS."""
    missing = flow.isnan()
    weights, offsets = _WEIGHTS.to(flow.device), OFFSETS.to(flow.device)
    logs = (flow.masked_fill(missing, 0).clamp(min=0) / offsets + 1).log()
    absent = missing.to(flow.dtype)
    ratios = (logs @ weights) * (1 - absent @ weights.abs()).clamp(min=0)
    return torch.cat([logs, ratios, 1 - absent[:, _WITNESSES]], dim=1)
