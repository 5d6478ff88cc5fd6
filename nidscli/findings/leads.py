"""Leads: the most suspect things that fell short of a finding."""

from collections.abc import Sequence

import numpy as np

from nidscli.findings.grouping import Group, as_incident, rows_by_group
from nidscli.findings.incident import Incident
from nidscli.findings.suspects import ModelClasses, first_of_each, select_suspects, weigh
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

MOST_LEADS = 5
_MOST_FLOWS = 20_000  # only the highest scores are pooled
_MOST_CANDIDATES = 50  # more than a report shows, since the allow-list may hide some
_STRAGGLERS = 100  # flows that score this many times less than the best of their channel stay out of its pool


def find_leads(
    store: Store, scores: Scores, class_names: Sequence[str], decision: Decision, free: np.ndarray
) -> list[Incident]:
    """Best first, from the flows in the mask `free`. They need neither a threshold nor the least evidence."""
    flows = np.flatnonzero(free)
    if len(flows) > _MOST_FLOWS:
        flows = np.sort(flows[np.argpartition(-scores.score[flows], _MOST_FLOWS)[:_MOST_FLOWS]])
    if not len(flows):
        return []
    classes, suspects, score = ModelClasses(class_names), select_suspects(store, flows), scores.score[flows]
    best = np.zeros(suspects.channel.max() + 1, score.dtype)
    np.maximum.at(best, suspects.channel, score)
    weighed = weigh(store, suspects.take(_STRAGGLERS * score >= best[suspects.channel]), scores, classes)

    firsts = first_of_each(weighed.pool)
    kinds, evidence = weighed.kind[firsts], weighed.evidence[firsts]
    slopes, intercepts = np.array([(one.slope, one.intercept) for one in map(decision.calibration_of, class_names)]).T
    chosen = np.argsort(-(slopes[kinds] * evidence + intercepts[kinds]), kind="stable")[:_MOST_CANDIDATES]
    rank = np.full(len(kinds), -1)
    rank[chosen] = np.arange(len(chosen))
    leads = []
    for place, rows in rows_by_group(rank[weighed.pool]):
        pool, flows = chosen[place], weighed.flow[rows]
        group = Group(kind=int(kinds[pool]), evidence=float(evidence[pool]), founders=flows, members=flows)
        leads.append(as_incident(store, group, classes, decision))
    return leads
