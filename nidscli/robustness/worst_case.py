"""Every method against one batch, and the worst that each flow met.

In a graph a flow's verdict depends on its neighbours' changes too. So a flow counts as overturned only at a point
that the network really scored, with all flows changed together; pieces of different points are never added up.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from nidscli.features.catalog import FLOW_FIELDS
from nidscli.findings.suspects import logit
from nidscli.networks.base import GraphBatch, Network
from nidscli.robustness.gradients import Loss, bim, fgsm, pgd
from nidscli.robustness.search import random_noise, random_search
from nidscli.robustness.spaces import Perturbed, Space
from nidscli.robustness.written import WRITTEN
from nidscli.scoring.decision import Decision

METHODS = ("fgsm", "bim", "pgd", "search", "noise")
ADDITIONS = len(FLOW_FIELDS) + len(WRITTEN)
_QUERIES_A_STEP = 2  # a gradient step costs about two passes, so the search gets what one run of PGD costs
_NOISE_DRAWS = 2


@dataclass(frozen=True, kw_only=True)
class Settings:
    eps: Sequence[float] = (0.05,)
    steps: int = 10
    restarts: int = 2
    seed: int = 0


class Judge:
    """A network at its thresholds."""

    def __init__(self, network: Network, decision: Decision, classes: Sequence[str]) -> None:
        self.network, self.device = network.eval(), network.device
        self._bars = torch.as_tensor(logit(decision.flow_thresholds(classes)), dtype=torch.float32, device=self.device)

    def margin(self, x: Tensor, batch: GraphBatch) -> Tensor:
        """How far each flow's logit lies above the threshold of its likeliest class; it is flagged from 0 up."""
        output = self.network.classify(x, batch)
        # A flow can also escape into a class with a higher threshold, which only the soft choice has a gradient for.
        soft = output.class_logits.softmax(1) @ self._bars
        return output.attack_logit - self._bars[output.class_logits.argmax(1)] - (soft - soft.detach())


class WorstCase:
    """Runs the methods in one space. `targets` are the flows whose verdicts are right, and are to be overturned."""

    def __init__(self, judge: Judge, batch: GraphBatch, is_attack: Tensor, targets: Tensor) -> None:
        self._judge, self._batch, self._is_attack, self._targets = judge, batch, is_attack, targets
        self.overturned = {method: torch.zeros_like(targets) for method in METHODS}
        self.own_best = self.additions(
            Perturbed(batch.flow)
        )  # for each flow, those that came nearest to a wrong verdict
        self.own_method = torch.zeros_like(targets, dtype=torch.int64)  # and which of METHODS made them
        self.joint_best, self.joint_method = self.own_best, 0  # those of the one point that overturned most
        self._lowest = torch.full_like(targets, torch.inf, dtype=torch.float32)
        self._most = 0

    def run(self, space: Space, settings: Settings, generator: torch.Generator) -> None:
        if not self._targets.any():
            return
        cross_entropy = {method: self._loss(method, self._targets, as_margin=False) for method in ("fgsm", "bim")}
        self._see("fgsm", fgsm(space, cross_entropy["fgsm"]))
        self._see("bim", bim(space, cross_entropy["bim"], settings.steps))
        for restart in range(settings.restarts):
            # Hiding an attack and framing its benign neighbours pull against each other, so they take turns.
            aim = self._targets & ~self.overturned["pgd"]
            if restart % 2 and (aim & self._is_attack).any():
                aim &= self._is_attack
            if aim.any():
                self._see("pgd", pgd(space, self._loss("pgd", aim, as_margin=True), settings.steps, generator))
        queries = _QUERIES_A_STEP * settings.steps
        self._see("search", random_search(space, lambda at: -self._safety("search", at), queries, generator))
        for _ in range(_NOISE_DRAWS):
            self._see("noise", random_noise(space, generator))

    def _loss(self, method: str, aim: Tensor, *, as_margin: bool) -> Loss:
        def loss(at: Perturbed) -> Tensor:
            safety = self._safety(method, at)
            # A flow that is overturned already leaves its features to serve its neighbours.
            return (-safety if as_margin else functional.softplus(-safety)) * (aim & ~self.overturned[method])

        return loss

    @torch.no_grad()
    def _see(self, method: str, at: Perturbed) -> None:
        self._safety(method, at)

    def _safety(self, method: str, at: Perturbed) -> Tensor:
        """Each flow's margin towards its right verdict. Every point that any method tries passes through here."""
        margin = self._judge.margin(at.x, self._batch)
        safety = torch.where(self._is_attack, margin, -margin)
        wrong = self._targets & ((margin >= 0) != self._is_attack)
        self.overturned[method] = self.overturned[method] | wrong
        if at.flow is not None:
            additions, nearer = self.additions(at), safety < self._lowest
            self.own_best = torch.where(nearer[:, None], additions, self.own_best)
            self.own_method[nearer] = METHODS.index(method)
            self._lowest = torch.minimum(safety.detach(), self._lowest)
            if wrong.sum() > self._most:
                self.joint_best, self.joint_method, self._most = additions, METHODS.index(method), int(wrong.sum())
        return safety

    def additions(self, at: Perturbed) -> Tensor:
        """What a point adds to each flow: [flows, ADDITIONS]."""
        if at.flow is None or at.written is None:
            return at.x.new_zeros(len(at.x), ADDITIONS)
        return torch.cat([(at.flow - self._batch.flow).nan_to_num(), at.written], dim=1)
