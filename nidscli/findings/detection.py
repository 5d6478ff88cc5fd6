"""All that is found in a store: what the model's scores show, joined with what the detectors state, and the leads."""

from collections.abc import Sequence

import numpy as np

from nidscli.findings.grouping import group_flows
from nidscli.findings.incident import Detector, Incident
from nidscli.findings.leads import find_leads
from nidscli.findings.rules import RULES
from nidscli.findings.statements import join_statements
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store


def all_incidents(
    store: Store, scores: Scores, classes: Sequence[str], decision: Decision, detectors: Sequence[Detector] = RULES
) -> list[Incident]:
    statements = [statement for detect in detectors for statement in detect(store)]
    return join_statements(store, group_flows(store, scores, classes, decision), statements)


def leads_beside(
    incidents: Sequence[Incident],
    store: Store,
    scores: Scores,
    classes: Sequence[str],
    decision: Decision,
    period: tuple[float, float] = (-np.inf, np.inf),
) -> list[Incident]:
    """Best first, from the period's flows that are in none of the incidents."""
    free = store.active_during(*period)
    for incident in incidents:
        free[incident.rows] = False
    return find_leads(store, scores, classes, decision, free)
