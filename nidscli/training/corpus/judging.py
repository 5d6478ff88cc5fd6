"""A detector as an analyst meets it: which captures give a finding, and of what."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from nidscli.features.extraction import Features
from nidscli.findings.grouping import find_incidents
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import BENIGN
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores


@dataclass(frozen=True)
class Scored:
    """A capture, scored by a model that did not see its source."""

    capture: LabelledCapture
    features: Features
    scores: Scores


class Outcome(BaseModel):
    name: str
    source: str
    attack_class: str | None
    findings: list[str]  # their classes
    caught: bool  # at least half of the attack's flows are in findings
    right_class: bool  # caught, and most of those are in findings of its class
    benign_flows: int
    benign_flagged: int


class Tally(BaseModel):
    attacks: int
    caught: int
    right_class: int
    benign: int
    alarmed: int  # benign captures with any finding
    benign_flagged: float  # the share of benign flows in findings, as a mean over sources


def judge(scored: Scored, classes: Sequence[str], decision: Decision) -> Outcome:
    capture, labels = scored.capture, scored.features.table.labels
    assert labels is not None
    incidents = find_incidents(scored.features, scored.scores, classes, decision)
    flagged, named = np.zeros((2, len(labels)), bool)
    for incident in incidents:
        flagged[incident.rows] = True
        named[incident.rows] = incident.attack_class == capture.attack_class
    attack, benign = labels == capture.attack_class, labels == BENIGN
    caught = bool(attack.any() and flagged[attack].mean() >= 0.5)
    return Outcome(
        name=capture.name,
        source=capture.source,
        attack_class=capture.attack_class,
        findings=[incident.attack_class for incident in incidents],
        caught=caught,
        right_class=caught and bool(2 * named[attack].sum() > flagged[attack].sum()),
        benign_flows=int(benign.sum()),
        benign_flagged=int(flagged[benign].sum()),
    )


def tally(outcomes: Sequence[Outcome]) -> Tally:
    attacks = [outcome for outcome in outcomes if outcome.attack_class]
    benign = [outcome for outcome in outcomes if not outcome.attack_class]
    by_source: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for outcome in outcomes:
        by_source[outcome.source] += outcome.benign_flagged, outcome.benign_flows
    shares = [flagged / flows for flagged, flows in by_source.values() if flows]
    return Tally(
        attacks=len(attacks),
        caught=sum(outcome.caught for outcome in attacks),
        right_class=sum(outcome.right_class for outcome in attacks),
        benign=len(benign),
        alarmed=sum(bool(outcome.findings) for outcome in benign),
        benign_flagged=float(np.mean(shares)) if shares else 0.0,
    )
