"""A detector as an analyst meets it: which captures give a finding, and of what."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from nidscli.features.extraction import Features, protocol_features
from nidscli.findings.detection import all_incidents
from nidscli.findings.grouping import Incident, find_incidents
from nidscli.flows.labelled import WITHOUT_FLOWS, LabelledCapture, is_attack
from nidscli.flows.table import BENIGN, FlowTable
from nidscli.robustness.lookups import attack_lookups
from nidscli.robustness.pinned import pin, pinned_features
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store
from nidscli.training.detectors import Detector

_LOOKUP = "lookup"  # among a table's own columns, so that it stays with its flow when tables are merged


@dataclass(frozen=True)
class ScoredCapture:
    """A capture, scored by a model that did not see its source."""

    capture: LabelledCapture
    table: FlowTable  # as it was scored, with its labels
    features: Features
    scores: Scores

    def labels_of(self, incident: Incident) -> np.ndarray:
        """Of its flows, but for look-ups of the attacker's names, which count neither way."""
        table, rows = self.table, incident.rows
        assert table.labels is not None
        return table.labels[rows[table.own[_LOOKUP][rows] != 1] if _LOOKUP in table.own else rows]


class AttackOutcome(BaseModel):
    attack_class: str
    found: bool  # some finding is mostly this attack's flows
    right_class: bool  # and is of its class
    servers: int  # that its flows went to
    servers_found: int  # those with one of these flows in a finding


class Outcome(BaseModel):
    name: str
    source: str
    fold: int | None
    is_benign: bool
    attacks: list[AttackOutcome]
    findings: list[str]  # their classes
    benign_flows: int
    benign_flagged: int


class Tally(BaseModel):
    attacks: int
    found: int
    right_class: int
    servers: int  # of the attacks that were found
    servers_found: int
    benign: int
    alarmed: int  # benign captures with any finding
    benign_flagged: float  # the share of benign flows in findings, as a mean over sources


def judged_table(capture: LabelledCapture) -> FlowTable:
    """The capture's flows, with their protocol features, and the look-ups of the attacker's names marked."""
    lookups = attack_lookups(capture.table, capture.events, is_attack(capture.table))
    table = replace(capture.table, own={_LOOKUP: lookups.astype(np.float32)})
    return pin(table, protocol_features(capture.table, capture.events))


def score_capture(detector: Detector, capture: LabelledCapture, view: FlowTable | None = None) -> ScoredCapture:
    """`view`, a changed `judged_table`, stands in for the capture's own."""
    features = pinned_features(table := judged_table(capture) if view is None else view)
    return ScoredCapture(capture, table, features, detector(features))


def judge(scored: ScoredCapture, classes: Sequence[str], decision: Decision, with_rules: bool = False) -> Outcome:
    """`with_rules` is for a capture as it is, since the rules read its events."""
    capture, table = scored.capture, scored.table
    if with_rules:
        (store := Store()).add(capture.table, capture.events)
        incidents = all_incidents(store, scored.scores, classes, decision)
    else:
        incidents = find_incidents(scored.features, scored.scores, classes, decision)
    flagged, benign = np.zeros(len(table), bool), np.asarray(table.labels == BENIGN)
    for incident in incidents:
        flagged[incident.rows] = True
    if _LOOKUP in table.own:
        benign &= table.own[_LOOKUP] != 1

    def outcome(name: str) -> AttackOutcome:
        if name in WITHOUT_FLOWS:
            naming = [incident for incident in incidents if incident.attack_class == name]
        else:
            naming = [incident for incident in incidents if _is_mostly(scored.labels_of(incident), name)]
        servers, attack = scored.features["dst_ip"], table.labels == name
        return AttackOutcome(
            attack_class=name,
            found=bool(naming),
            right_class=any(incident.attack_class == name for incident in naming),
            servers=len(np.unique(servers[attack])),
            servers_found=len(np.unique(servers[attack & flagged])),
        )

    return Outcome(
        name=capture.name,
        source=capture.source,
        fold=capture.fold,
        is_benign=capture.is_benign,
        attacks=[outcome(name) for name in capture.attack_classes],
        findings=[incident.attack_class for incident in incidents],
        benign_flows=int(benign.sum()),
        benign_flagged=int(flagged[benign].sum()),
    )


def _is_mostly(labels: np.ndarray, name: str) -> bool:
    return bool(2 * np.count_nonzero(labels == name) > len(labels))


def tally(outcomes: Sequence[Outcome], attack_class: str | None = None) -> Tally:
    """Of all attacks, or those of one class and the false alarms of that class."""
    attacks = [each for outcome in outcomes for each in outcome.attacks if attack_class in (None, each.attack_class)]
    found, benign = [each for each in attacks if each.found], [each for each in outcomes if each.is_benign]
    by_source: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for outcome in outcomes:
        by_source[outcome.source] += outcome.benign_flagged, outcome.benign_flows
    shares = [flagged / flows for flagged, flows in by_source.values() if flows]
    return Tally(
        attacks=len(attacks),
        found=len(found),
        right_class=sum(each.right_class for each in found),
        servers=sum(each.servers for each in found),
        servers_found=sum(each.servers_found for each in found),
        benign=len(benign),
        alarmed=sum(any(attack_class in (None, name) for name in outcome.findings) for outcome in benign),
        benign_flagged=float(np.mean(shares)) if shares else 0.0,
    )
