"""The architectures that `--arch` names. Reading this table does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from nidscli.errors import NidsError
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


ARCHITECTURES = {
    "ah-eat": Architecture(
        summary="Edge attention over the host graph, with coarse and fine heads, trained adversarially",
        network="ah_eat:AhEat",
        defaults={"eps": 0.05},
    ),
}


def architecture(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise NidsError(f"there is no architecture {name!r}; choose from {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[name]


def configure(arch: str = "ah-eat", paper: bool = False, **settings: Any) -> Config:
    chosen = architecture(arch)
    return Config(**{**chosen.defaults, **(chosen.paper if paper else {}), **settings, "arch": arch, "paper": paper})


def build_network(config: Config, inputs: "Inputs", scaler: "Scaler", classes: int) -> "Network":
    """An untrained network for this many attack classes, with weights drawn from the config's seed."""
    import torch

    from nidscli.networks.encoder import Encoder

    chosen = architecture(config.arch)
    network = resolve_name(f"nidscli.networks.{(config.paper and chosen.paper_network) or chosen.network}")
    torch.manual_seed(config.seed)
    return network(Encoder(inputs, scaler, config.unit_length), classes, config)
