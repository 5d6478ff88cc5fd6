"""The attack in problem space: change flows and events, and run features, model, rules and grouping again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np

from nidscli.features.extraction import Features, extract_features
from nidscli.features.orientation import began_at_server, turn
from nidscli.findings.detection import all_incidents, leads_beside
from nidscli.findings.incident import Incident
from nidscli.flows.labelled import is_attack
from nidscli.flows.table import BENIGN, FIRST_SEEN, MISSING, UNKNOWN, FlowTable
from nidscli.progress import Progress, no_progress
from nidscli.protocols.events import Events
from nidscli.robustness import disguises, traffic
from nidscli.robustness.editing import Traffic, moving_events
from nidscli.robustness.lookups import attack_lookups
from nidscli.robustness.pinned import PINNED, mixed_protocol_features
from nidscli.robustness.renaming import plausible_name
from nidscli.robustness.results import Survival, TrafficPoint, pool_counts
from nidscli.robustness.truth import Truth
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

LEADS_READ = 3
HIDING = "hidden metadata"
_ROW = "row"  # travels among a table's own columns, so that a flow is found again after the table is sorted


@dataclass(frozen=True, kw_only=True)
class Change:
    name: str
    trick: str  # in words, with {} for the strength
    strengths: tuple[float, ...] = (1,)
    unit: str = ""  # of a strength
    needs: str | None = None  # the column without which it would change nothing that matters; None: it needs events
    disguise: disguises.Disguise | None = None
    of_flows: Callable[..., FlowTable] | None = None  # or else one of traffic.py


CHANGES = (
    Change(name="browser", trick="Browser's headers, hello", disguise=disguises.like_a_browser),
    Change(name="name", trick="Plausible name, looked up", disguise=plausible_name),
    Change(name="tls", trick="Inside TLS", disguise=disguises.inside_tls),
    Change(name="uneven waits", trick="Jitter of 50% on waits", disguise=disguises.jittered, needs=FIRST_SEEN),
    Change(name="all disguises", trick="Those four together", disguise=partial(disguises.in_turn, disguises.DISGUISES)),
    Change(name=HIDING, trick="All metadata hidden", disguise=disguises.hidden_metadata),
    *(
        Change(name=name, trick=trick, strengths=strengths, unit=unit, needs=needs, of_flows=of_flows)
        for name, of_flows, strengths, unit, needs, trick in (
            ("padding", traffic.pad, (16, 128, 1024), "bytes a packet, at most", "src2dst_bytes", "Padding of {} B"),
            ("jitter", traffic.delay, (1, 10, 60), "s of delay, at most", FIRST_SEEN, "Delays of up to {} s"),
            ("slowing", traffic.slow, (10, 100), "times slower", FIRST_SEEN, "{} times slower"),
            ("spreading", traffic.spread, (10, 100), "addresses an attacker", "src_ip", "From {} addresses"),
            ("dilution", traffic.dilute, (1, 10), "benign per attack flow", "src_ip", "Benign cover, {} to 1"),
        )
    ),
)


class Fate(IntEnum):
    LOST, LEAD, FINDING = range(3)


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    flagged: np.ndarray  # for each flow: 0, or 1 + the index of its class
    incidents: list[Incident]
    leads: list[Incident]

    @property
    def reported(self) -> np.ndarray:
        reported = np.zeros(len(self.flagged), bool)
        for incident in self.incidents:
            reported[incident.rows] = True
        return reported

    def fates(self, table: FlowTable, events: Events) -> dict[str, Fate]:
        """Whether a finding, or else a lead, is mostly each class's flows.

        Its look-ups count neither way, and nor do the flows that a change added.
        """
        assert table.labels is not None
        fates = dict.fromkeys(sorted(set(table.labels) - {BENIGN, UNKNOWN}), Fate.LOST)
        counts = ~attack_lookups(table, events, is_attack(table)) & (table.own.get(_ROW, 0) != MISSING)
        for fate, incidents in ((Fate.LEAD, self.leads), (Fate.FINDING, self.incidents)):
            for incident in incidents:
                labels = table.labels[incident.rows[counts[incident.rows]]]
                fates |= {name: fate for name in fates if 2 * np.count_nonzero(labels == name) > len(labels)}
        return fates


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """A scan, from flows and events to findings and leads."""

    score: Callable[[Features], Scores]
    decision: Decision
    classes: Sequence[str]

    def verdicts(self, table: FlowTable, events: Events) -> Verdicts:
        scores = self.score(extract_features(table, protocol=mixed_protocol_features(table, events)))
        (store := Store()).add(table, events)
        incidents = all_incidents(store, scores, self.classes, self.decision)
        return Verdicts(
            flagged=scores.labels(self.decision.flow_thresholds(self.classes)),
            incidents=incidents,
            leads=leads_beside(incidents, store, scores, self.classes, self.decision)[:LEADS_READ],
        )


def attack_problem_space(
    pipeline: Pipeline,
    inputs: Sequence[Traffic],
    benign: FlowTable,
    changes: Sequence[Change] = CHANGES,
    seed: int = 0,
    progress: Progress = no_progress,
) -> list[TrafficPoint]:
    """A point for each strength of each change that some input allows. Dilution copies the flows of `benign`."""
    attacked = [(table, events) for table, events in inputs if changes and is_attack(table).any()]
    trials = [(change, strength) for change in changes for strength in change.strengths]
    points: list[TrafficPoint] = []
    done, total = 0, len(trials) * sum(len(table) for table, _ in attacked)
    for table, events in attacked:
        own = {name: column for name, column in table.own.items() if name == PINNED} | {_ROW: np.arange(len(table))}
        table, truth = replace(turn(table, began_at_server(table)), own=own), Truth([table])
        before, tried = pipeline.verdicts(table, events), []
        found = [name for name, fate in before.fates(table, events).items() if fate == Fate.FINDING]
        caught = _caught(truth, before.reported)
        for change, strength in trials:
            progress("Changing the traffic", done, total)
            done += len(table)
            if not (events if change.needs is None else (table[change.needs] != MISSING).any()):
                continue
            changed, its_events = _apply(change, strength, table, events, benign, np.random.default_rng(seed))
            after = before if changed is table else pipeline.verdicts(changed, its_events)
            original = np.argsort(changed.own[_ROW], kind="stable")[-len(table) :]  # added flows have no number
            counts = truth.count(before.flagged > 0, after.flagged[original] > 0)
            point = TrafficPoint(
                change=change.name,
                trick=change.trick.format(f"{strength:,g}"),
                strength=strength,
                unit=change.unit,
                counts={name: count for name, count in counts.items() if name != BENIGN},
                attacks_found=len(caught),
                attacks_kept=len(caught & _caught(truth, after.reported[original])),
            )
            tried.append((point, change, after.fates(changed, its_events)))
        hidden = next((fates for _, change, fates in tried if change.name == HIDING), {})
        for point, change, fates in tried:
            floor = hidden if change.disguise else {}
            point.survival = {name: _survival(fates[name], floor.get(name, Fate.LOST)) for name in found}
            points.append(point)
    order = {change.name: number for number, change in enumerate(changes)}
    return sorted(pool_traffic(points), key=lambda point: order[point.change])


def _apply(
    change: Change, strength: float, table: FlowTable, events: Events, benign: FlowTable, rng: np.random.Generator
) -> Traffic:
    attack, of_flows = is_attack(table), change.of_flows
    if change.disguise:
        return change.disguise(table, events, attack, rng)
    assert of_flows
    if of_flows is traffic.dilute:
        of_flows = partial(of_flows, benign=benign)
        if events:  # the copies keep what their protocols said
            table = replace(table, own={PINNED: np.full(len(table), None)} | table.own)
    return moving_events(table, events, partial(of_flows, rows=attack, strength=strength, rng=rng))


def _survival(fate: Fate, when_hidden: Fate) -> Survival:
    return Survival(attacks=1, findings=fate == Fate.FINDING, leads=fate == Fate.LEAD, below_hiding=fate < when_hidden)


def pool_traffic(points: Sequence[TrafficPoint]) -> list[TrafficPoint]:
    """One point for each change and strength."""
    alike: dict[tuple[str, float], list[TrafficPoint]] = {}
    for point in points:
        alike.setdefault((point.change, point.strength), []).append(point)
    return [
        group[0].model_copy(
            update={
                "counts": pool_counts(point.counts for point in group),
                "survival": pool_counts(point.survival for point in group),
                "attacks_found": sum(point.attacks_found for point in group),
                "attacks_kept": sum(point.attacks_kept for point in group),
            }
        )
        for group in alike.values()
    ]


def _caught(truth: Truth, reported: np.ndarray) -> set[str]:
    """The classes with at least half of their flows in findings."""
    return {name for name, rows in truth.classes.items() if name != BENIGN and reported[rows].mean() >= 0.5}
