"""The papers' baselines, and what `--paper` changes in each architecture."""

from dataclasses import replace
from typing import Any

from nidscli.features.catalog import CONTEXT_INPUT
from nidscli.networks.architectures import PRODUCT, Architecture

_HYBRID, _CCNN = PRODUCT["sage-transformer"].settings, PRODUCT["ccnn-bilstm"].settings

BASELINES = {
    "e-graphsage": Architecture(
        summary="A baseline of AH-EAT: each host takes the mean of its flows",
        network="papers.host_baselines:EGraphSage",
        settings={"hierarchy": False},
    ),
    "e-gcn": Architecture(
        summary="A baseline of AH-EAT: graph convolution over each host's flows",
        network="papers.host_baselines:EGcn",
        settings={"hierarchy": False},
    ),
    "anomal-e": Architecture(
        summary="A baseline of AH-EAT: self-supervised E-GraphSAGE and an outlier detector; it names no class",
        network="papers.host_baselines:AnomalE",
        settings={"layers": 1, "pretrain_steps": 300, "steps": 0, "balance": "none"},
    ),
    "mlp": Architecture(
        summary="A baseline of the hybrid: no graph",
        network="papers.flow_baselines:Mlp",
        settings={**_HYBRID, "graph": "none"},
    ),
    "gcn": Architecture(
        summary="A baseline of the hybrid: graph convolution over the flow graph",
        network="papers.flow_baselines:GraphConvolution",
        settings=_HYBRID,
    ),
    "gat": Architecture(
        summary="A baseline of the hybrid: graph attention over the flow graph",
        network="papers.flow_baselines:GraphAttention",
        settings=_HYBRID,
    ),
    "graphsage": Architecture(
        summary="A baseline of the hybrid: its GraphSAGE branch alone",
        network="papers.flow_baselines:GraphSage",
        settings=_HYBRID,
    ),
    "transformer": Architecture(
        summary="A baseline of the hybrid: its Transformer alone",
        network="papers.flow_baselines:Transformer",
        settings={**_HYBRID, "degree_encoding": False},
    ),
    "cnn-bilstm": Architecture(
        summary="A baseline of CCNN-BiLSTM: a plain CNN in place of the cross-correlated one",
        network="ccnn_bilstm:CcnnBiLstm",
        settings={**_CCNN, "cross_correlation": False},
    ),
}

# The papers read a flow's own columns: no context features, addresses or ports.
_PROTOCOLS = ("tcp", "udp", "icmp")
_ALL_PAPERS = {
    "without": tuple(f.name for f in CONTEXT_INPUT if f.topic != "handshake" and f.name not in _PROTOCOLS),
    "hide_packets": 0.0,
    "ramps": 0,
    "feature_swapping": 0.0,
    "ema_decay": 0.0,
}
_PLAIN_ADAM = {"optimiser": "adam", "schedule": "constant", "weight_decay": 0.0, "clip_norm": None}
_HOST_PAPER = {
    **_PLAIN_ADAM,
    "categories": "target",
    "unit_length": True,
    "window_flows": 4096,
    "batch_flows": 4096,
    "learning_rate": 1e-2,
    "max_steps": 2000,
    "keep": "last",
}
_AH_EAT_PAPER = {
    **_HOST_PAPER,
    "balance": "none",
    "pgd_steps": 10,
    "constrained": False,
    "adversarial_share": 1.0,
    "masking": 0.1,
    "structure_noise": 0.05,
}
_HYBRID_PAPER = {
    "categories": "ordinal",
    "window_flows": 4096,
    "batch_flows": 4096,
    "hierarchy": False,
    "most_neighbours": 25,
    "block_flows": 128,
    "dropout": 0.1,
    "balance_power": 1.0,
    "label_smoothing": 0.05,
    "learning_rate": 3e-3,
    "epochs": 100,
    "checks": 100,
    "min_checks": 60,
    "patience": 20,
}
_CCNN_PAPER = {**_PLAIN_ADAM, "hierarchy": False, "learning_rate": 3e-3, "balance": "egan", "batch_flows": 512}


def _published(name: str, settings: dict[str, Any], network: str | None = None) -> tuple[str, Architecture]:
    ours = (PRODUCT | BASELINES)[name]
    return name, replace(
        ours,
        summary=f"{ours.summary}, as published",
        network=network or ours.network,
        settings={**ours.settings, **_ALL_PAPERS, **settings},
    )


PUBLISHED = dict(
    [
        _published("ah-eat", _AH_EAT_PAPER, "papers.ah_eat:PublishedAhEat"),
        *(_published(name, _HOST_PAPER) for name in ("e-graphsage", "e-gcn")),
        _published("anomal-e", {**_HOST_PAPER, "learning_rate": 1e-3}),  # at a higher rate its ReLUs die
        _published("sage-transformer", _HYBRID_PAPER, "papers.sage_transformer:PublishedSageTransformer"),
        *(_published(name, _HYBRID_PAPER) for name in ("mlp", "gcn", "gat", "graphsage", "transformer")),
        *(
            _published(name, _CCNN_PAPER, "papers.ccnn_bilstm:PublishedCcnnBiLstm")
            for name in ("ccnn-bilstm", "cnn-bilstm")
        ),
    ]
)
