"""The attack in problem space: change the traffic itself, and run features, model and grouping again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nidscli.features.extraction import Features
from nidscli.features.orientation import turn
from nidscli.findings.grouping import find_incidents
from nidscli.flows.table import BENIGN, FIRST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress, no_progress
from nidscli.robustness import traffic
from nidscli.robustness.pinned import pin, pinned_features
from nidscli.robustness.results import TrafficPoint, pool_counts
from nidscli.robustness.truth import Truth
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores

_ROW = "row"  # travels among a table's own columns, so that a flow is found again after the table is sorted


@dataclass(frozen=True)
class Change:
    name: str
    apply: Callable[..., FlowTable]
    strengths: tuple[float, ...]
    unit: str  # of a strength
    needs: str  # the column without which it would change nothing that matters


CHANGES = (
    Change("padding", traffic.pad, (16, 128, 1024), "bytes a packet, at most", "src2dst_bytes"),
    Change("jitter", traffic.delay, (1, 10, 60), "s of delay, at most", FIRST_SEEN),
    Change("slowing", traffic.slow, (10, 100), "times slower", FIRST_SEEN),
    Change("spreading", traffic.spread, (10, 100), "addresses an attacker", "src_ip"),
    Change("dilution", traffic.dilute, (1, 10), "benign per attack flow", "src_ip"),
)


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """A scan, from features to findings."""

    score: Callable[[Features], Scores]
    decision: Decision
    classes: Sequence[str]

    def verdicts(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """For each flow, whether it is flagged and whether it is in a finding."""
        scores, reported = self.score(features), np.zeros(len(features), bool)
        for incident in find_incidents(features, scores, self.classes, self.decision):
            reported[incident.rows] = True
        return self.labels(scores) > 0, reported

    def labels(self, scores: Scores) -> np.ndarray:
        return scores.labels(self.decision.flow_thresholds(self.classes))


def attack_problem_space(
    pipeline: Pipeline,
    parts: Sequence[Features],
    benign: FlowTable,
    changes: Sequence[Change] = CHANGES,
    seed: int = 0,
    progress: Progress = no_progress,
) -> list[TrafficPoint]:
    """A point for each strength of each change that some part allows. Dilution copies the flows of `benign`."""
    attacked = [(features, truth) for features in parts if (truth := Truth([features.table])).is_attack.any()]
    trials = [(change, strength) for change in changes for strength in change.strengths]
    points: list[TrafficPoint] = []
    done, total = 0, len(trials) * sum(len(features) for features, _ in attacked)
    for features, truth in attacked:
        flagged, reported = pipeline.verdicts(features)
        caught = _caught(truth, reported)
        table = replace(turn(features.table, features.turned), own={_ROW: np.arange(len(features))})
        table = pin(table, features.protocol)
        for change, strength in trials:
            progress("Changing the traffic", done, total)
            done += len(features)
            if (table[change.needs] == MISSING).all():
                continue
            apply = partial(change.apply, benign=benign) if change.apply is traffic.dilute else change.apply
            changed = apply(table, truth.is_attack, strength, np.random.default_rng(seed))
            original = np.argsort(changed.own[_ROW], kind="stable")[-len(table) :]  # added flows have no number
            flagged_after, reported_after = (rows[original] for rows in pipeline.verdicts(pinned_features(changed)))
            counts = truth.count(flagged, flagged_after)
            points.append(
                TrafficPoint(
                    change=change.name,
                    strength=strength,
                    unit=change.unit,
                    counts={name: count for name, count in counts.items() if name != BENIGN},
                    attacks_found=len(caught),
                    attacks_kept=len(caught & _caught(truth, reported_after)),
                )
            )
    return pool_traffic(points)


def pool_traffic(points: Sequence[TrafficPoint]) -> list[TrafficPoint]:
    """One point for each change and strength."""
    alike: dict[tuple[str, float], list[TrafficPoint]] = {}
    for point in points:
        alike.setdefault((point.change, point.strength), []).append(point)
    return [
        group[0].model_copy(
            update={
                "counts": pool_counts(point.counts for point in group),
                "attacks_found": sum(point.attacks_found for point in group),
                "attacks_kept": sum(point.attacks_kept for point in group),
            }
        )
        for group in alike.values()
    ]


def _caught(truth: Truth, reported: np.ndarray) -> set[str]:
    """The classes with at least half of their flows in findings."""
    return {name for name, rows in truth.classes.items() if name != BENIGN and reported[rows].mean() >= 0.5}
