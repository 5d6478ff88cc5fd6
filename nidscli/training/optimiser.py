"""How a loss becomes a change of the weights, and everything about that which a checkpoint must hold."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from nidscli.networks.base import Network
from nidscli.training.checkpoints import State
from nidscli.training.muon import Muon
from nidscli.training.settings import OptimiserSettings

_WARM_UP_SHARE = 0.1
_FEWEST_CYCLE_STEPS = 20  # a shorter cycle has no room to warm up
_NARROWEST_HIDDEN = 16  # Muon is meant for hidden layers, not for heads


class Optimiser:
    def __init__(self, network: Network, settings: OptimiserSettings, steps: int) -> None:
        self.network, self.settings = network, settings
        self.weights: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
        matrices = [weight for weight in self.weights if settings.optimiser == "muon" and _is_hidden_matrix(weight)]
        others = [weight for weight in self.weights if not any(weight is matrix for matrix in matrices)]
        kind = torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW
        self.adam = kind(others, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
        self.parts: dict[str, torch.optim.Optimizer] = {"adam": self.adam}
        if matrices:
            self.parts["muon"] = Muon(matrices, settings.learning_rate, settings.weight_decay)
        self.schedule: torch.optim.lr_scheduler.LRScheduler
        if settings.schedule == "one-cycle" and steps >= _FEWEST_CYCLE_STEPS:
            self.schedule = torch.optim.lr_scheduler.OneCycleLR(
                self.adam, settings.learning_rate, steps, pct_start=_WARM_UP_SHARE
            )
        else:
            self.schedule = torch.optim.lr_scheduler.ConstantLR(self.adam, factor=1.0)
        self.anchors = [weight.detach().clone() for weight in self.weights]
        self.result = deepcopy(network) if settings.ema_decay else network  # the one to validate and to keep

    def step(self, loss: Tensor) -> None:
        self.network.zero_grad()
        loss.backward()
        if self.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm, foreach=True)
        for part in self.parts.values():
            part.param_groups[0]["lr"] = self.adam.param_groups[0]["lr"]  # one schedule for both
            part.step()
        self.schedule.step()
        with torch.no_grad():
            if self.settings.anchor:
                torch._foreach_lerp_(self.weights, self.anchors, self.settings.anchor)
            if self.result is not self.network:
                self._update_ema()

    def _update_ema(self) -> None:
        steps = self.schedule.last_epoch
        decay = min(self.settings.ema_decay, steps / (steps + 9))  # so that the random start is soon forgotten
        torch._foreach_lerp_(list(self.result.parameters()), list(self.network.parameters()), 1 - decay)
        for kept, buffer in zip(self.result.buffers(), self.network.buffers(), strict=True):
            kept.copy_(buffer)

    def state(self) -> tuple[State, dict[str, Any]]:
        saved = {name: part.state_dict() for name, part in self.parts.items()}
        tensors = {f"{name}.{number}": state for name in saved for number, state in saved[name]["state"].items()}
        tensors |= {"network": copy_weights(self.network), "result": copy_weights(self.result)}
        groups = {name: saved[name]["param_groups"] for name in saved}
        return tensors, {"groups": groups, "schedule": self.schedule.state_dict()}

    def restore(self, tensors: State, values: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            prefix = f"{name}."
            state = {int(key.removeprefix(prefix)): group for key, group in tensors.items() if key.startswith(prefix)}
            part.load_state_dict({"state": state, "param_groups": values["groups"][name]})
        self.schedule.load_state_dict(values["schedule"])
        self.result.load_state_dict(tensors["result"])
        self.network.load_state_dict(tensors["network"])


def _is_hidden_matrix(weight: Tensor) -> bool:
    return weight.ndim == 2 and min(weight.shape) >= _NARROWEST_HIDDEN


def copy_weights(network: Network) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}
