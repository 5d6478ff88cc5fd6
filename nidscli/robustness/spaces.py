"""The sets of changes that an attack may choose from. In each, no standardised feature moves by more than eps.

A choice is a point: a row of numbers from -1 to 1 for each flow that may change. The attacks in gradients.py and
search.py know only points, so each of them works in both spaces.
"""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from nidscli.compiled import kernel
from nidscli.features.catalog import DERIVED
from nidscli.features.derived import derive
from nidscli.features.own_columns import PREFIX
from nidscli.networks.base import GraphBatch
from nidscli.networks.encoder import Encoder
from nidscli.robustness.perturbations import FILLER, PAUSE, PERTURBATIONS, perturb_fields, perturbation_scales, totals
from nidscli.robustness.written import WrittenCodes

_FIRST_PROBE = 2.0  # times eps: about one standard deviation of a measurement's logarithm
_FURTHEST = 12.0  # the logarithm of the largest amount, in a move's own scale
_SHRINKS = (0.97, 0.85, 0.5, 0.0)  # on top of the excess; the last gives the clean flow


class Perturbed(NamedTuple):
    x: Tensor  # standardised features, for every flow of the batch
    flow: Tensor | None = None  # the raw FLOW_FIELDS that give them, where there are any
    written: Tensor | None = None  # with them: what was added to the WRITTEN protocol features


class Space(Protocol):
    rows: Tensor  # the indices of the flows that may change
    origin: Tensor  # the point that changes nothing

    def fit(self, point: Tensor, priority: Tensor) -> Tensor:
        """An allowed point near this one. Where coordinates compete, those of high priority give way last."""

    def slope(self, gradient: Tensor) -> Tensor:
        """A gradient with respect to x as one with respect to the point."""

    def realise(self, point: Tensor) -> Perturbed: ...


class Ball:
    """The paper's view: every feature of the flows in `rows` (a mask; by default all) moves freely."""

    def __init__(self, x: Tensor, eps: float, rows: Tensor | None = None) -> None:
        self.x, self.eps = x.detach(), eps
        self.rows = torch.arange(len(x), device=x.device) if rows is None else rows.nonzero()[:, 0]
        self.origin = self.x.new_zeros(len(self.rows), x.shape[1])

    def fit(self, point: Tensor, priority: Tensor) -> Tensor:
        return point.clamp(-1, 1)

    def slope(self, gradient: Tensor) -> Tensor:
        return gradient.index_select(0, self.rows)

    def realise(self, point: Tensor) -> Perturbed:
        return Perturbed(self.x.index_add(0, self.rows, point, alpha=self.eps))


class ProtocolSpace:
    """What the senders of the flows in `rows` (a mask) can do. The context features stay as they are.

    A point's first coordinates say how much of each move's reach is used, where the reach is the amount at which
    that move alone takes some feature to eps. Features are nearly linear in the logarithm of a move, so a probe
    gives both the reach and a slope that rounding to whole packets and bytes cannot flatten. `realise` does not trust
    that line: it encodes the changed flows, and draws back those that went too far.

    The next coordinates move the protocol features that the sender writes.

    Nothing says what a dataset's own numeric columns mean, so all of them count as the sender's and move freely.
    Each further probe refines the reach where features bend.
    """

    def __init__(
        self, encoder: Encoder, batch: GraphBatch, x: Tensor, rows: Tensor, eps: float, probes: int = 1
    ) -> None:
        self.x, self.flow, self.eps = x.detach(), batch.flow, eps
        self.rows = rows.nonzero()[:, 0]
        in_use = [number for number, feature in enumerate(DERIVED) if feature.name in encoder.features]
        self._derived = self.rows.new_tensor(in_use)  # they are the first columns of x
        self._deviations = encoder.scale[: len(self._derived)]
        self._clean_flow = batch.flow[self.rows].cpu().numpy()
        self._clean_x = self._encode(self._clean_flow)
        self._scales = perturbation_scales(self._clean_flow)
        self._reach = np.full(self._scales.shape, min(_FIRST_PROBE * eps, _FURTHEST), np.float32)
        self._effects = np.zeros((*self._reach.shape, self._clean_x.shape[1]), np.float32)  # of each whole reach
        for probe in range(probes):
            self._probe(second_packet=probe > 0)
        self._effect_tensor = torch.as_tensor(self._effects, device=x.device)

        self._written = WrittenCodes(encoder, batch.context[self.rows], eps)
        self._own_columns, present = _own_numbers(encoder, batch)
        self._own_eps = present[self.rows] * eps
        self._parts = [len(PERTURBATIONS), len(self._written.columns), len(self._own_columns)]
        self.origin = self.x.new_zeros(len(self.rows), sum(self._parts))
        self.origin[:, : len(PERTURBATIONS)] = -1

    def fit(self, point: Tensor, priority: Tensor) -> Tensor:
        point = point.clamp(-1, 1)
        order = priority[:, : len(PERTURBATIONS)].argsort(dim=1, descending=True, stable=True).cpu().numpy()
        used = _share_budget(self._shares(point), order, self._effects, self.eps)
        point[:, : len(PERTURBATIONS)] = torch.as_tensor(2 * used - 1)
        return point

    def slope(self, gradient: Tensor) -> Tensor:
        of_derived = gradient[:, : len(self._derived)].index_select(0, self.rows)
        of_moves = (self._effect_tensor * of_derived[:, None]).sum(2) / 2
        of_written = (
            gradient[self.rows[:, None], self._written.columns] * self._written.reach / self._written.deviations
        )
        return torch.cat([of_moves, of_written, gradient[self.rows[:, None], self._own_columns] * self._own_eps], dim=1)

    def realise(self, point: Tensor) -> Perturbed:
        within = self._within_eps(self._shares(point) * self._reach)
        flow, change = (torch.as_tensor(array, device=self.x.device) for array in within)
        x, (_, of_written, of_own) = self.x.clone(), point.split(self._parts, dim=1)
        written = self._written.change(of_written)
        x[self.rows, : len(self._derived)] += change
        x[self.rows[:, None], self._written.columns] += written / self._written.deviations
        x[self.rows[:, None], self._own_columns] += of_own * self._own_eps
        return Perturbed(x, self.flow.index_copy(0, self.rows, flow), self._written.of_all(written, self.rows, len(x)))

    def single_changes(self) -> list[Tensor]:
        """The points that make one move alone, as far as it reaches; then the one that moves only the rest."""
        alone = torch.eye(len(PERTURBATIONS) + 1, self.origin.shape[1], device=self.origin.device)
        alone[-1, len(PERTURBATIONS) :] = 1
        return [(self.origin + 2 * change).clamp(max=1) for change in alone]

    def _probe(self, *, second_packet: bool) -> None:
        amounts = np.floor(np.maximum(self._scales * np.expm1(self._reach), 1))
        flows, moves = np.nonzero(self._reach)
        alone = np.zeros((len(flows), len(PERTURBATIONS)))
        alone[np.arange(len(flows)), moves] = amounts[flows, moves]
        before, before_x = self._clean_flow[flows], self._clean_x[flows]
        if second_packet:
            # A lone packet has no gap to widen. Where a second is within reach, delays are probed with it in place.
            lone = (totals(before)["packets"] == 1) & (self._reach[flows, FILLER] > 0) & (moves == PAUSE)
            before[lone] = perturb_fields(before[lone], np.eye(len(PERTURBATIONS))[np.full(lone.sum(), FILLER)])
            before_x[lone] = self._encode(before[lone])
        moved = perturb_fields(before, alone)
        acts = (np.abs(moved - before) > 0).any(1)  # most attack flows are so short that most moves do nothing
        flows, moves = flows[acts], moves[acts]

        change = self._encode(moved[acts]) - before_x[acts]
        probed = np.log1p(amounts[flows, moves] / self._scales[flows, moves])
        gain = self.eps / np.maximum(np.abs(change).max(1, initial=0), self.eps / 4)
        reach = np.minimum(probed * gain, _FURTHEST)
        reach[self._scales[flows, moves] * np.expm1(reach) < 0.999] = 0  # less than one packet, byte or millisecond
        self._reach[flows, moves] = reach
        self._effects[flows, moves] = change * (reach / probed)[:, None]

    def _within_eps(self, logarithms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The changed flows, and the change of their standardised features."""
        flow, change = self._clean_flow.copy(), np.zeros_like(self._clean_x)
        waiting = np.flatnonzero(logarithms.any(1))
        for shrink in _SHRINKS:
            if not len(waiting):
                break
            # The hair's breadth keeps an amount of exactly one from being rounded down to none.
            moved = perturb_fields(flow[waiting], self._scales[waiting] * np.expm1(logarithms[waiting]) + 1e-3)
            moved_by = self._encode(moved) - self._clean_x[waiting]
            largest = np.abs(moved_by).max(1, initial=0)
            inside = largest <= self.eps
            flow[waiting[inside]], change[waiting[inside]] = moved[inside], moved_by[inside]
            waiting = waiting[~inside]
            logarithms[waiting] *= shrink * self.eps / largest[~inside, None]
        return flow, change

    def _shares(self, point: Tensor) -> np.ndarray:
        return (point[:, : len(PERTURBATIONS)].cpu().numpy() + 1) / 2

    def _encode(self, flow: np.ndarray) -> np.ndarray:
        """The derived features in standard deviations. Only their differences are used, so no mean is taken off."""
        with torch.autocast(self.x.device.type, enabled=False):
            derived = derive(torch.as_tensor(flow, device=self.x.device))
        return (derived.index_select(1, self._derived) / self._deviations).cpu().numpy()


def _own_numbers(encoder: Encoder, batch: GraphBatch) -> tuple[Tensor, Tensor]:
    """The columns of x that hold a dataset's own numbers, and for each flow whether it has a value there."""
    own = encoder.inputs.own
    names = [name for name in (own.numbers if own else ()) if PREFIX + name in encoder.features]
    present = batch.flow.new_ones(len(batch.flow), len(names))
    if own and batch.own is not None:
        for name in set(names) & set(own.gaps):
            present[:, names.index(name)] -= batch.own[:, len(own.numbers) + own.gaps.index(name)]
    columns = [encoder.features.index(PREFIX + name) for name in names]
    return present.new_tensor(columns, dtype=torch.int64), present


@kernel
def _share_budget(wanted: np.ndarray, order: np.ndarray, effects: np.ndarray, eps: float) -> np.ndarray:
    """Give each flow's moves, in order, as much of what they want as keeps every feature within eps."""
    used, moved = np.zeros_like(wanted), np.empty(effects.shape[2])
    for flow in range(len(wanted)):
        moved[:] = 0
        for _ in range(2):  # one move can make room for an earlier one: more time, for more packets at the same rate
            for move in order[flow]:
                more = wanted[flow, move] - used[flow, move]
                if more <= 0:
                    continue
                for feature, effect in enumerate(effects[flow, move]):
                    if abs(moved[feature] + more * effect) > eps and effect != 0:
                        more = max((np.sign(effect) * eps - moved[feature]) / effect, 0.0)
                used[flow, move] += more
                for feature, effect in enumerate(effects[flow, move]):
                    moved[feature] += more * effect
    return used
