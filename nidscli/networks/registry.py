"""From the name that `--arch` gives to a network."""

from pkgutil import resolve_name

import torch

from nidscli.errors import NidsError
from nidscli.networks.architectures import PRODUCT, Architecture
from nidscli.networks.base import Network
from nidscli.networks.encoder import Encoder
from nidscli.networks.inputs import Inputs, Scaler
from nidscli.networks.papers.architectures import BASELINES, PUBLISHED
from nidscli.networks.settings import NetworkSettings

ARCHITECTURES = PRODUCT | BASELINES


def architecture(name: str, paper: bool = False) -> Architecture:
    if name not in (table := PUBLISHED if paper else ARCHITECTURES):
        raise NidsError(f"there is no architecture {name!r}; choose from {', '.join(table)}")
    return table[name]


def build_network(settings: NetworkSettings, inputs: Inputs, scaler: Scaler, classes: int, seed: int = 0) -> Network:
    """An untrained network for this many attack classes."""
    network = resolve_name(f"nidscli.networks.{architecture(settings.arch, settings.paper).network}")
    torch.manual_seed(seed)
    return network(Encoder(inputs, scaler), classes, settings)
