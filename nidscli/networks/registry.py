"""The architectures that `--arch` names. Reading this table does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from nidscli.errors import NidsError
from nidscli.features.catalog import CONTEXT_INPUT
from nidscli.networks.config import Config

if TYPE_CHECKING:
    from nidscli.networks.base import Network
    from nidscli.networks.inputs import Inputs, Scaler


@dataclass(frozen=True, kw_only=True)
class Architecture:
    summary: str
    network: str  # "module:Class", within nidscli.networks
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where it differs from Config's own
    paper: Mapping[str, Any] = field(default_factory=dict)  # what `--paper` changes, on top of the defaults
    paper_network: str | None = None  # where the published form is another class


# The papers read a flow's own columns: nothing of its surroundings, its addresses or its ports.
_PROTOCOLS = ("tcp", "udp", "icmp")
_PUBLISHED = {
    "without": tuple(f.name for f in CONTEXT_INPUT if f.topic != "handshake" and f.name not in _PROTOCOLS),
    "hide_packets": 0.0,
    "ramps": 0,
    "disguise": 0.0,
    "average": 0.0,
}
_PLAIN_ADAM = {"optimiser": "adam", "schedule": "constant", "weight_decay": 0.0, "clip_norm": None}
_HOST_PAPER = {
    **_PUBLISHED,
    **_PLAIN_ADAM,
    "categories": "target",
    "unit_length": True,
    "window_flows": 4096,
    "batch_flows": 4096,
    "learning_rate": 1e-2,
    "max_steps": 2000,
    "keep": "last",
}
# Chosen on the validation splits of the papers' datasets. Small batches give more steps in the same time.
_TUNED = {"ramps": 192, "window_flows": 1024, "batch_flows": 1024, "balance_power": 0.25, "average": 0.99}
_FLOW_GRAPH = {**_TUNED, "graph": "flow", "layers": 3, "most_neighbours": 16, "epochs": 20, "max_steps": 4000}
_FLOW_PAPER = {
    **_PUBLISHED,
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
_CNN = {
    "graph": "none",
    "ramps": 192,
    "balance": "egan",
    "balance_power": 1.0,
    "disguise": 0.25,
    "batch_flows": 512,
    "max_steps": 2000,
}
_CNN_PAPER = {**_PUBLISHED, **_PLAIN_ADAM, "hierarchy": False, "learning_rate": 3e-3}

ARCHITECTURES = {
    "ah-eat": Architecture(
        summary="Edge attention over the host graph, with coarse and fine heads, trained adversarially",
        network="ah_eat:AhEat",
        defaults={**_TUNED, "eps": 0.05, "adversarial_share": 0.25, "learning_rate": 1e-2, "max_steps": 4000},
        paper={
            **_HOST_PAPER,
            "balance": "none",
            "pgd_steps": 10,
            "constrained": False,
            "adversarial_share": 1.0,
            "masking": 0.1,
            "structure_noise": 0.05,
        },
        paper_network="ah_eat_paper:PublishedAhEat",
    ),
    "sage-transformer": Architecture(
        summary="GraphSAGE over the flow graph and a Transformer, fused by a gate",
        network="sage_transformer:SageTransformer",
        defaults=_FLOW_GRAPH,
        paper=_FLOW_PAPER,
    ),
    "ccnn-bilstm": Architecture(
        summary="A cross-correlated CNN and a BiLSTM over each flow's features",
        network="ccnn_bilstm:CcnnBiLstm",
        defaults=_CNN,
        paper=_CNN_PAPER,
        paper_network="ccnn_bilstm:PublishedCcnnBiLstm",
    ),
    "e-graphsage": Architecture(
        summary="A baseline of AH-EAT: each host takes the mean of its flows",
        network="host_baselines:EGraphSage",
        defaults={"hierarchy": False},
        paper=_HOST_PAPER,
    ),
    "e-gcn": Architecture(
        summary="A baseline of AH-EAT: graph convolution over each host's flows",
        network="host_baselines:EGcn",
        defaults={"hierarchy": False},
        paper=_HOST_PAPER,
    ),
    "anomal-e": Architecture(
        summary="A baseline of AH-EAT: self-supervised E-GraphSAGE and an outlier detector; it names no class",
        network="host_baselines:AnomalE",
        defaults={"layers": 1, "pretrain_steps": 300, "steps": 0, "balance": "none"},
        paper={**_HOST_PAPER, "layers": 1, "learning_rate": 1e-3},  # faster, and its ReLUs die
    ),
    "mlp": Architecture(
        summary="A baseline of the hybrid: no graph",
        network="flow_baselines:Mlp",
        defaults={**_FLOW_GRAPH, "graph": "none"},
        paper=_FLOW_PAPER,
    ),
    "gcn": Architecture(
        summary="A baseline of the hybrid: graph convolution over the flow graph",
        network="flow_baselines:GraphConvolution",
        defaults=_FLOW_GRAPH,
        paper=_FLOW_PAPER,
    ),
    "gat": Architecture(
        summary="A baseline of the hybrid: graph attention over the flow graph",
        network="flow_baselines:GraphAttention",
        defaults=_FLOW_GRAPH,
        paper=_FLOW_PAPER,
    ),
    "graphsage": Architecture(
        summary="A baseline of the hybrid: its GraphSAGE branch alone",
        network="flow_baselines:GraphSage",
        defaults=_FLOW_GRAPH,
        paper=_FLOW_PAPER,
    ),
    "transformer": Architecture(
        summary="A baseline of the hybrid: its Transformer alone",
        network="flow_baselines:Transformer",
        defaults={**_FLOW_GRAPH, "degree_encoding": False},
        paper=_FLOW_PAPER,
    ),
    "cnn-bilstm": Architecture(
        summary="A baseline of CCNN-BiLSTM: a plain CNN in place of the cross-correlated one",
        network="ccnn_bilstm:CcnnBiLstm",
        defaults={**_CNN, "cross_correlation": False},
        paper=_CNN_PAPER,
        paper_network="ccnn_bilstm:PublishedCcnnBiLstm",
    ),
}


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise NidsError(f"there is no architecture {name!r}; choose from {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name]


def configure(arch: str = "ah-eat", paper: bool = False, **settings: Any) -> Config:
    chosen = architecture(arch)
    graph = Config(**chosen.defaults).graph
    if settings.get("graph", graph) != graph:
        raise NidsError(f"the graph of {arch} is {graph!r}, and cannot be set; choose another --arch")
    if settings.get("pretrain_steps") and "pretrain_steps" not in chosen.defaults:
        raise NidsError(f"{arch} has no self-supervised stage, so pretrain_steps cannot be set")
    config = Config(**{**chosen.defaults, **(chosen.paper if paper else {}), **settings, "arch": arch, "paper": paper})
    unpublished = chosen.paper.get("without", ()) if paper else ()  # leaving out more does not bring these back
    return config.model_copy(update={"without": tuple(dict.fromkeys((*unpublished, *config.without)))})


def build_network(config: Config, inputs: "Inputs", scaler: "Scaler", classes: int) -> "Network":
    """An untrained network for this many attack classes, with weights drawn from the config's seed."""
    import torch

    from nidscli.networks.encoder import Encoder

    chosen = architecture(config.arch)
    network = resolve_name(f"nidscli.networks.{(config.paper and chosen.paper_network) or chosen.network}")
    torch.manual_seed(config.seed)
    return network(Encoder(inputs, scaler), classes, config)
