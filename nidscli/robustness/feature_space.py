"""The attack in feature space: both views at each eps, with evasions confirmed by extracting the features again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from nidscli.features.catalog import FLOW_FIELDS
from nidscli.features.extraction import Features, extract_features
from nidscli.features.orientation import turn
from nidscli.networks.base import GraphBatch, Network
from nidscli.progress import Progress, no_progress
from nidscli.robustness.batches import batches, first_rows
from nidscli.robustness.perturbations import add_to_fields, as_sampled, totals
from nidscli.robustness.results import Count, CurvePoint, Outcome, Room, View, rate
from nidscli.robustness.search import random_noise
from nidscli.robustness.spaces import Ball, ProtocolSpace
from nidscli.robustness.truth import Truth
from nidscli.robustness.worst_case import ADDITIONS, METHODS, Judge, Settings, WorstCase
from nidscli.robustness.written import add_to_codes
from nidscli.scoring.decision import Decision

_PROBES = 3  # training makes do with one


@dataclass
class _Candidate:
    """A change of all flows at once, to be confirmed."""

    additions: np.ndarray  # [flows, ADDITIONS]
    method: np.ndarray  # for each flow, the index of the method that made its change


@dataclass
class _Reached:
    """What the methods reached at one eps. The first three are [METHODS, flows]: whether it overturned the verdict."""

    constrained: np.ndarray
    unconstrained: np.ndarray
    confirmed: np.ndarray
    changeable: np.ndarray
    own_best: _Candidate  # see WorstCase
    joint_best: _Candidate
    scattered: _Candidate  # a random change of each flow
    room: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))  # [before, most added]

    @classmethod
    def nothing(cls, flows: int) -> "_Reached":
        constrained, unconstrained, confirmed = np.zeros((3, len(METHODS), flows), bool)
        own_best, joint_best, scattered = (
            _Candidate(np.zeros((flows, ADDITIONS), np.float32), np.full(flows, METHODS.index("noise"), np.int8))
            for _ in range(3)
        )
        return cls(constrained, unconstrained, confirmed, np.zeros(flows, bool), own_best, joint_best, scattered)


def attack_feature_space(
    network: Network,
    parts: Sequence[Features],
    decision: Decision,
    classes: Sequence[str],
    settings: Settings,
    progress: Progress = no_progress,
) -> list[CurvePoint]:
    """A point for each of `settings.eps`, in their order.

    Each part holds the features of a whole table, since they are extracted again from it. To leave flows out, label
    them UNKNOWN: they stay in the graph.
    """
    judge, truth = Judge(network, decision, classes), Truth.of(parts)
    right = truth.is_known & (_flagged(judge, parts, truth.is_known) == truth.is_attack)
    confirmed = network.encoder.inputs.own is None  # a change of a dataset's own columns cannot be written to a table
    ascending, flows = sorted(set(settings.eps)), len(right)
    points, earlier = {}, _Reached.nothing(flows)
    for number, eps in enumerate(ascending):
        reached = _Reached.nothing(flows)
        for rows, batch in batches(network, parts, truth.is_known) if eps else ():
            progress("Attacking within eps", number * flows + rows[0], len(ascending) * flows)
            _attack(judge, batch, rows, truth, right, eps, settings, reached)
        reached.confirmed = (
            _confirm(judge, parts, right & truth.is_attack, reached) if confirmed else reached.constrained
        )
        # A change within a smaller eps is within this one too, so no verdict that was overturned stands again.
        for name in ("changeable", "constrained", "unconstrained", "confirmed"):
            setattr(reached, name, getattr(reached, name) | getattr(earlier, name))
        points[eps], earlier = _summarise(eps, truth, right, reached, confirmed), reached
    return [points[eps] for eps in settings.eps]


def _attack(
    judge: Judge,
    batch: GraphBatch,
    rows: np.ndarray,
    truth: Truth,
    right: np.ndarray,
    eps: float,
    settings: Settings,
    reached: _Reached,
) -> None:
    masks = truth.is_attack, truth.is_known, right
    is_attack, is_known, is_right = (torch.as_tensor(mask[rows], device=judge.device) for mask in masks)
    generator = torch.Generator().manual_seed(
        int(np.random.SeedSequence([settings.seed, rows[0]]).generate_state(1)[0])
    )
    x = judge.network.encode(batch)

    free = WorstCase(judge, batch, is_attack, is_right)
    free.run(Ball(x, eps, is_known), settings, generator)
    reached.unconstrained[:, rows] = torch.stack([free.overturned[method] for method in METHODS]).cpu().numpy()
    if not is_attack.any():
        return

    space = ProtocolSpace(judge.network.encoder, batch, x, is_attack, eps, _PROBES)
    bound = WorstCase(judge, batch, is_attack, is_right & is_attack)
    bound.run(space, settings, generator)
    reached.constrained[:, rows] = torch.stack([bound.overturned[method] for method in METHODS]).cpu().numpy()
    reached.own_best.method[rows], reached.joint_best.method[rows] = bound.own_method.cpu().numpy(), bound.joint_method
    for candidate, additions in (
        (reached.own_best, bound.own_best),
        (reached.joint_best, bound.joint_best),
        (reached.scattered, bound.additions(random_noise(space, generator))),
    ):
        candidate.additions[rows] = additions.cpu().numpy()

    alone = [space.realise(point) for point in space.single_changes()]
    reached.changeable[rows] = torch.stack([(at.x != x).any(1) for at in alone]).any(0).cpu().numpy()
    flows = torch.stack([batch.flow, *(at.flow for at in alone if at.flow is not None)])[:, is_attack].cpu().numpy()
    measured = [totals(flow) for flow in flows]
    for unit, before in measured[0].items():
        most = np.max([each[unit] for each in measured], axis=0)
        reached.room[unit].append(np.stack([before, most - before]))


def _confirm(judge: Judge, parts: Sequence[Features], detected: np.ndarray, reached: _Reached) -> np.ndarray:
    """By method, the detected flows that the real pipeline misses once the changes are in the table.

    The context features now follow the changes. That can undo an evasion, or make one that the methods did not see:
    flows that are changed at random stop being alike, which no gradient shows. That goes to the change's method.
    """
    hidden, found = np.zeros_like(reached.constrained), np.asarray(reached.constrained.any(0))
    for candidate, wanted in ((reached.own_best, detected), (reached.scattered, detected), (reached.joint_best, found)):
        rows = np.flatnonzero(_missed_after(judge, parts, candidate.additions, wanted & ~hidden.any(0)))
        hidden[candidate.method[rows], rows] = True
    return hidden | (reached.constrained & hidden.any(0))


def _missed_after(judge: Judge, parts: Sequence[Features], change: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    changed, wanted, firsts = [], wanted.copy(), first_rows(parts)
    for features, first, last in zip(parts, firsts[:-1], firsts[1:], strict=True):
        rows = np.flatnonzero(change[first:last].any(1))
        wanted[first:last] &= len(rows) > 0
        if wanted[first:last].any():
            table, turned = features.oriented
            added = as_sampled(table.take(rows), change[first + rows, : len(FLOW_FIELDS)])
            table = turn(add_to_fields(table, rows, added), turned)
            features = extract_features(
                table, protocol=add_to_codes(features.protocol, change[first:last, len(FLOW_FIELDS) :])
            )
        changed.append(features)
    return wanted & ~_flagged(judge, changed, wanted)


@torch.no_grad()
def _flagged(judge: Judge, parts: Sequence[Features], wanted: np.ndarray) -> np.ndarray:
    flagged = np.zeros(len(wanted), bool)
    for rows, batch in batches(judge.network, parts, wanted):
        flagged[rows] = (judge.margin(judge.network.encode(batch), batch) >= 0).cpu().numpy()
    return flagged


def _summarise(eps: float, truth: Truth, right: np.ndarray, reached: _Reached, confirmed: bool) -> CurvePoint:
    def by_method(overturned: np.ndarray) -> dict[str, int]:
        return dict(zip(METHODS, overturned.sum(1).tolist(), strict=True))

    def counts(overturned: np.ndarray) -> dict[str, Count]:
        return truth.count(right, right & ~overturned.any(0))

    by_any_means = reached.unconstrained | reached.constrained | reached.confirmed  # what a sender can do, anybody can
    return CurvePoint(
        eps=eps,
        counts=counts(reached.confirmed),
        by_method=by_method(reached.confirmed),
        by_method_fixed_context=by_method(reached.constrained),
        confirmed=confirmed,
        evasion_rate_fixed_surroundings=Outcome(counts=counts(reached.constrained)).evasion_rate,
        changeable_share=rate(reached.changeable.sum(), truth.is_attack.sum()),
        room={unit: _room(*np.concatenate(parts, axis=1)) for unit, parts in reached.room.items()},
        unconstrained=View(
            counts=counts(by_any_means),
            by_method=by_method(by_any_means),
            by_method_fixed_context=by_method(reached.unconstrained),
        ),
    )


def _room(before: np.ndarray, added: np.ndarray) -> Room:
    grows = added > 0
    from_something = grows & (before > 0)
    return Room(
        share=float(grows.mean()),
        added=float(np.median(added[grows])) if grows.any() else 0,
        relative=float(np.median(added[from_something] / before[from_something])) if from_something.any() else None,
    )
