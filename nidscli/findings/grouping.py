"""From scored flows to incidents.

Suspect flows are first pooled into leads, which stand or fall together: all that one host did in a scan, all that hit
one host in a flood, and otherwise all that passed between two hosts. The leads that stand are then joined by the host
that they have in common.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nidscli.features.extraction import Features
from nidscli.features.facts import has_fact
from nidscli.features.surroundings import join_keys, known_hosts, service_keys
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from nidscli.scoring.decision import Calibration, Decision

if TYPE_CHECKING:
    from nidscli.scoring.scorer import Scores

SUSPECT = 0.5  # a flow below this score joins no lead, unless a threshold is lower still
FLOODS = ("dos", "ddos")
_CROWD = 3  # this many clients make a server the centre of an incident
_DWARFS = 8  # an incident takes in another of the same hosts and time that is this many times smaller
_SAME_TIME_MS = 2_000
# An incident needs this many flows, or else this many packets from its sources.
LEAST_EVIDENCE = {
    "scan": (8, np.inf),
    "dos": (30, 200),
    "ddos": (30, np.inf),
    "bruteforce": (4, 30),
    "botnet": (4, 10),
    "tunnel": (8, 10),
    "webattack": (4, 20),
    "lateral": (4, 10),
}


@dataclass(frozen=True, kw_only=True)
class Incident:
    attack_class: str
    rows: np.ndarray
    sources: np.ndarray  # a host number for each row
    targets: np.ndarray
    confidence: float
    reflected: bool  # the sources are reflectors, not the attacker
    evidence: float = 0.0  # the logit of its strongest lead, which the threshold is held against


def logit(probability: np.ndarray) -> np.ndarray:
    clipped = np.clip(probability.astype(np.float64), 1e-6, 1 - 1e-6)
    return np.log(clipped / (1 - clipped))


def find_incidents(features: Features, scores: "Scores", classes: Sequence[str], decision: Decision) -> list[Incident]:
    thresholds = decision.flow_thresholds(classes)
    rows = np.flatnonzero(scores.score >= min(SUSPECT, thresholds.min()))
    if not len(rows):
        return []
    table = features.table
    clients, servers = known_hosts(table, "src_ip"), known_hosts(table, "dst_ip")
    all_channels = join_keys(join_keys(clients, servers), service_keys(table))
    client, server, channel = clients[rows], servers[rows], all_channels[rows]
    votes = scores.class_probability[rows]

    kind = _vote(channel, votes)
    flood = np.isin(classes, FLOODS)
    family = np.where(flood, flood.argmax(), np.arange(len(classes))).astype(np.int32)[kind]
    wide = (flood | np.isin(classes, ["scan"]))[kind]
    lead = join_keys(np.where(wide, _centre(family, client, server), join_keys(client, server)), family)
    kind = _vote(lead, votes)

    # A few suspects among many like flows that passed are more likely noise than an attack.
    flows_of_channel = np.bincount(all_channels)[channel] / np.bincount(channel)[channel]
    evidence = _mean(lead, logit(scores.score[rows])) - np.log(_mean(lead, flows_of_channel))
    stands = evidence >= logit(thresholds)[kind]
    if not stands.any():
        return []

    incident = np.full(len(rows), -1, np.int32)
    incident[stands] = join_keys(_centre(family[stands], client[stands], server[stands]), family[stands])
    incident = _absorb(incident, client, server, table[FIRST_SEEN][rows], table[LAST_SEEN][rows])

    members = np.flatnonzero(incident >= 0)
    members = members[np.argsort(incident[members], kind="stable")]
    found = []
    for part in np.split(members, np.flatnonzero(np.diff(incident[members])) + 1):
        own = part[stands[part]]
        name = classes[np.bincount(kind[own]).argmax()]
        if _enough(features, rows[part], name):
            found.append(_describe(features, rows[part], name, float(evidence[own].max()), decision))
    return found


def _mean(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the mean of its group."""
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]


def _vote(groups: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each row, the likeliest class of its group."""
    best, winner = np.zeros(groups.max() + 1), np.zeros(groups.max() + 1, np.int8)
    for index in range(probabilities.shape[1]):
        total = np.bincount(groups, probabilities[:, index])
        winner[total > best] = index
        np.maximum(best, total, out=best)
    return winner[groups]


def _centre(family: np.ndarray, client: np.ndarray, server: np.ndarray) -> np.ndarray:
    """A key for the end of each flow that has more peers in its family: a flood's victim, a sweep's source."""
    from_client, to_server = join_keys(client, family), join_keys(server, family)
    pair = join_keys(from_client, server)
    once = 1 / np.bincount(pair)[pair]
    fan_out = np.bincount(from_client, once).round()[from_client]
    fan_in = np.bincount(to_server, once).round()[to_server]
    return np.where((fan_in >= _CROWD) & (fan_in > fan_out), 2 * to_server + 1, 2 * from_client)


def _absorb(
    incident: np.ndarray, client: np.ndarray, server: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Give stray suspects to the incident that was going on between their hosts: a scan's open ports, backscatter."""
    placed = incident >= 0
    sizes = np.append(np.bincount(incident[placed]), 0)
    start, end = np.full(len(sizes), np.iinfo(np.int64).max), np.full(len(sizes), -1, np.int64)
    np.minimum.at(start, incident[placed], first[placed])
    np.maximum.at(end, incident[placed], last[placed])

    pair = join_keys(np.minimum(client, server), np.maximum(client, server))
    by_size = np.argsort(sizes, kind="stable")
    largest = np.zeros(pair.max() + 1, np.int64)
    np.maximum.at(largest, pair, np.argsort(by_size)[incident])
    host = by_size[largest[pair]]
    during = (first + _SAME_TIME_MS >= start[host]) & (first <= end[host] + _SAME_TIME_MS)
    moves = (sizes[host] > _DWARFS * sizes[incident]) & during
    whole = ~placed | (_mean(incident + 1, moves) == 1)
    return np.where(moves & whole, host, incident)


def _enough(features: Features, rows: np.ndarray, name: str) -> bool:
    flows, packets = LEAST_EVIDENCE.get(name, (1, 0))
    return len(rows) >= flows or np.nansum(features.flow(rows)[:, 1]) >= packets


def _describe(features: Features, rows: np.ndarray, name: str, evidence: float, decision: Decision) -> Incident:
    calibration = decision.calibration.get(name, Calibration())
    return Incident(
        attack_class=name,
        rows=rows,
        sources=features.table["src_ip"][rows],
        targets=features.table["dst_ip"][rows],
        confidence=float(1 / (1 + np.exp(-(calibration.slope * evidence + calibration.intercept)))),
        reflected=name == "ddos" and bool(has_fact(features.facts, "from_service_port")[rows].mean() > 0.5),
        evidence=evidence,
    )
