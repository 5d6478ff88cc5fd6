"""The three architectures of the shipped models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Architecture:
    summary: str
    network: str  # "module:Class", within nidscli.networks
    settings: Mapping[str, Any]  # where it differs from the defaults, in the network and in its training


# Chosen on the validation splits of the papers' datasets. Small batches give more steps in the same time.
_TUNED = {"ramps": 192, "window_flows": 1024, "batch_flows": 1024, "balance_power": 0.25, "ema_decay": 0.99}

PRODUCT = {
    "ah-eat": Architecture(
        summary="Edge attention over the host graph, with coarse and fine heads",
        network="ah_eat:AhEat",
        settings={**_TUNED, "eps": 0.05, "adversarial_share": 0.25, "learning_rate": 1e-2, "max_steps": 4000},
    ),
    "sage-transformer": Architecture(
        summary="GraphSAGE over the flow graph and a Transformer, fused by a gate",
        network="sage_transformer:SageTransformer",
        settings={**_TUNED, "graph": "flow", "layers": 3, "most_neighbours": 16, "epochs": 20, "max_steps": 4000},
    ),
    "ccnn-bilstm": Architecture(
        summary="A cross-correlated CNN and a BiLSTM over each flow's features",
        network="ccnn_bilstm:CcnnBiLstm",
        settings={
            "graph": "none",
            "ramps": 192,
            "balance": "oversample",  # it beat EGAN on kinds of attack held out of KDDTrain+
            "balance_power": 1.0,
            "feature_swapping": 0.25,
            "ema_decay": 0.99,
            "batch_flows": 256,
            "max_steps": 2000,
        },
    ),
}
