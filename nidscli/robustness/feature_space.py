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
from nidscli.robustness.results import CurvePoint, Outcome, Room, View, rate
from nidscli.robustness.search import random_noise
from nidscli.robustness.spaces import Ball, ProtocolSpace
from nidscli.robustness.truth import Truth
from nidscli.robustness.worst_case import METHODS, Judge, Settings, WorstCase
from nidscli.scoring.decision import Decision

_PROBES = 3  # training makes do with one


@dataclass
class _Reached:
    """What the methods reached at one eps, for each flow."""

    constrained: dict[str, np.ndarray]  # by method: whether it overturned the flow's verdict
    unconstrained: dict[str, np.ndarray]
    changeable: np.ndarray
    own_best: np.ndarray  # additions to FLOW_FIELDS; see WorstCase
    joint_best: np.ndarray
    scattered: np.ndarray  # a random change of each flow
    room: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))  # [before, most added]

    @classmethod
    def nothing(cls, flows: int) -> "_Reached":
        constrained, unconstrained = ({method: np.zeros(flows, bool) for method in METHODS} for _ in range(2))
        own_best, joint_best, scattered = np.zeros((3, flows, len(FLOW_FIELDS)), np.float32)
        return cls(constrained, unconstrained, np.zeros(flows, bool), own_best, joint_best, scattered)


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
    judge, truth = Judge(network, decision, classes), Truth([features.table for features in parts])
    right = truth.is_known & (_flagged(judge, parts, truth.is_known) == truth.is_attack)
    confirmed = network.encoder.inputs.own is None  # a change of a dataset's own columns cannot be written to a table
    ascending, flows = sorted(set(settings.eps)), len(right)
    points, earlier, evaded = {}, _Reached.nothing(flows), np.zeros(flows, bool)
    for number, eps in enumerate(ascending):
        reached = _Reached.nothing(flows)
        for rows, batch in batches(network, parts, truth.is_known) if eps else ():
            progress("Attacking within eps", number * flows + rows[0], len(ascending) * flows)
            _attack(judge, batch, rows, truth, right, eps, settings, reached)
        found = _by_any(reached.constrained)
        # A change within a smaller eps is within this one too, so no verdict that was overturned stands again.
        evaded |= _confirm(judge, parts, right & truth.is_attack, found, reached) if confirmed else found
        reached.changeable |= earlier.changeable
        for method in METHODS:
            reached.constrained[method] |= earlier.constrained[method]
            reached.unconstrained[method] |= earlier.unconstrained[method]
        points[eps], earlier = _summarise(eps, truth, right, evaded, reached, confirmed), reached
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
    for method in METHODS:
        reached.unconstrained[method][rows] = free.overturned[method].cpu().numpy()
    if not is_attack.any():
        return

    space = ProtocolSpace(judge.network.encoder, batch, x, is_attack, eps, _PROBES)
    bound = WorstCase(judge, batch, is_attack, is_right & is_attack)
    bound.run(space, settings, generator)
    for method in METHODS:
        reached.constrained[method][rows] = bound.overturned[method].cpu().numpy()
    scattered = random_noise(space, generator).flow
    assert scattered is not None
    for change, flow in (
        (reached.own_best, bound.own_best),
        (reached.joint_best, bound.joint_best),
        (reached.scattered, scattered),
    ):
        change[rows] = (flow - batch.flow).nan_to_num().cpu().numpy()

    alone = [space.realise(point) for point in space.single_changes()]
    reached.changeable[rows] = torch.stack([(at.x != x).any(1) for at in alone]).any(0).cpu().numpy()
    flows = torch.stack([batch.flow, *(at.flow for at in alone if at.flow is not None)])[:, is_attack].cpu().numpy()
    measured = [totals(flow) for flow in flows]
    for unit, before in measured[0].items():
        most = np.max([each[unit] for each in measured], axis=0)
        reached.room[unit].append(np.stack([before, most - before]))


def _confirm(
    judge: Judge, parts: Sequence[Features], detected: np.ndarray, found: np.ndarray, reached: _Reached
) -> np.ndarray:
    """The detected flows that the real pipeline misses once the changes are in the table.

    The context features now follow the changes. That can undo an evasion, or make one that the methods did not see:
    flows that are changed at random stop being alike, which no gradient shows.
    """
    hidden = _missed_after(judge, parts, reached.own_best, detected)
    hidden |= _missed_after(judge, parts, reached.scattered, detected & ~hidden)
    return hidden | _missed_after(judge, parts, reached.joint_best, found & ~hidden)


def _missed_after(judge: Judge, parts: Sequence[Features], change: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    changed, wanted, firsts = [], wanted.copy(), first_rows(parts)
    for features, first, last in zip(parts, firsts[:-1], firsts[1:], strict=True):
        rows = np.flatnonzero(change[first:last].any(1))
        wanted[first:last] &= len(rows) > 0
        if wanted[first:last].any():
            added = as_sampled(features.table.take(rows), change[first + rows])
            table = turn(add_to_fields(features.table, rows, added), features.turned)
            features = extract_features(table, protocol=features.protocol)
        changed.append(features)
    return wanted & ~_flagged(judge, changed, wanted)


@torch.no_grad()
def _flagged(judge: Judge, parts: Sequence[Features], wanted: np.ndarray) -> np.ndarray:
    flagged = np.zeros(len(wanted), bool)
    for rows, batch in batches(judge.network, parts, wanted):
        flagged[rows] = (judge.margin(judge.network.encode(batch), batch) >= 0).cpu().numpy()
    return flagged


def _by_any(by_method: dict[str, np.ndarray]) -> np.ndarray:
    return np.any(list(by_method.values()), axis=0)


def _summarise(
    eps: float, truth: Truth, right: np.ndarray, evaded: np.ndarray, reached: _Reached, confirmed: bool
) -> CurvePoint:
    found = _by_any(reached.constrained)
    return CurvePoint(
        eps=eps,
        counts=truth.count(right, right & ~evaded),
        by_method={method: int(rows.sum()) for method, rows in reached.constrained.items()},
        confirmed=confirmed,
        evasion_rate_fixed_surroundings=Outcome(counts=truth.count(right, right & ~found)).evasion_rate,
        changeable_share=rate(reached.changeable.sum(), truth.is_attack.sum()),
        room={unit: _room(*np.concatenate(parts, axis=1)) for unit, parts in reached.room.items()},
        unconstrained=View(
            # What the constrained methods found lies in the ball too.
            counts=truth.count(right, right & ~found & ~_by_any(reached.unconstrained)),
            by_method={method: int(rows.sum()) for method, rows in reached.unconstrained.items()},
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
