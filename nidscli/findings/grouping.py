"""From scored flows to incidents.

Suspect flows are first pooled into leads, which stand or fall together: all that one host did in a scan, all that hit
one host in a flood, and otherwise all that passed between two hosts. The leads that stand are then joined by the host
that they have in common.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nidscli.features.booleans import is_set
from nidscli.features.context import known_hosts, service_keys
from nidscli.features.extraction import Features
from nidscli.features.sliding import join_keys
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from nidscli.scoring.decision import Calibration, Decision
from nidscli.scoring.scores import Scores

SUSPECT = 0.5  # a flow below this score joins no lead, unless a threshold is lower still
_BYSTANDER = 0.1  # but from this score on, it may join an incident between its hosts
_PEAK = 0.5  # how much a lead's strongest flows count, against the mean of all
FLOODS = ("dos", "ddos")
_SURE = 0.8  # of a flow's class
_CROWD = 3  # this many clients make a server the centre of an incident
_DWARFS = 8  # an incident takes in another of the same hosts and time that is this many times smaller
_SUSTAINED = 20  # unless that one has this many flows to one service
_SAME_TIME_MS = 60_000
# An incident needs this many flows, or else this many packets from its sources.
LEAST_EVIDENCE = {
    "scan": (8, np.inf),
    "dos": (30, 200),
    "ddos": (30, np.inf),
    "bruteforce": (8, 400),
    "botnet": (8, 25),
    "tunnel": (8, 10),
    "webattack": (8, 100),
    "lateral": (8, 10),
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


def find_incidents(features: Features, scores: Scores, classes: Sequence[str], decision: Decision) -> list[Incident]:
    thresholds = decision.flow_thresholds(classes)
    suspect_from = min(SUSPECT, thresholds.min())
    if not (scores.score >= suspect_from).any():
        return []
    rows, table = np.flatnonzero(scores.score >= min(_BYSTANDER, suspect_from)), features.table
    clients, servers = known_hosts(table, "src_ip"), known_hosts(table, "dst_ip")
    channels = join_keys(join_keys(clients, servers), service_keys(table))

    suspect = scores.score[rows] >= suspect_from
    leads = _weigh_leads(rows if suspect.all() else rows[suspect], clients, servers, channels, scores, classes)
    kind, evidence = np.zeros(len(rows), np.int8), np.full(len(rows), -np.inf)
    kind[suspect], evidence[suspect] = leads
    sustained = np.bincount(channels[rows])[channels[rows]] >= _SUSTAINED
    del channels, leads  # a large flood's peak of memory is here
    client, server = clients[rows], servers[rows]
    stands = evidence >= logit(thresholds)[kind]
    if not stands.any():
        return []

    family, incident = _families(classes)[kind[stands]], np.full(len(rows), -1, np.int32)
    incident[stands] = join_keys(_centre(family, client[stands], server[stands]), family)
    merged = _absorb(incident, sustained, client, server, table[FIRST_SEEN][rows], table[LAST_SEEN][rows])

    members = np.flatnonzero(merged >= 0)
    members = members[np.argsort(merged[members], kind="stable")]
    found = []
    for part in np.split(members, np.flatnonzero(np.diff(merged[members])) + 1):
        own = part[incident[part] == merged[part]]
        if len(own) and _enough(features, rows[own], name := classes[int(np.bincount(kind[own]).argmax())]):
            found.append(_describe(features, rows[part], rows[own], name, float(evidence[own].max()), decision))
    return found


def _families(classes: Sequence[str]) -> np.ndarray:
    """A number for each class. One flood may be called dos here and ddos there, so those two share theirs."""
    flood = np.isin(classes, FLOODS)
    return np.where(flood, flood.argmax(), np.arange(len(classes))).astype(np.int32)


def _weigh_leads(
    rows: np.ndarray,
    clients: np.ndarray,
    servers: np.ndarray,
    channels: np.ndarray,
    scores: Scores,
    classes: Sequence[str],
) -> tuple[np.ndarray, np.ndarray]:
    """For each suspect, the class of its lead and the lead's evidence, as a logit."""
    client, server, channel, votes = clients[rows], servers[rows], channels[rows], scores.class_probability[rows]
    # A channel's flows share a class, but for a scan's one probe of a service that is also used or attacked.
    own = scores.attack_class[rows]
    probe = np.isin(classes, ["scan"])[own] & (votes[np.arange(len(rows)), own] >= _SURE)
    kind = np.where(probe, own, _vote(2 * channel + probe, own, votes))
    family, wide = _families(classes)[kind], np.isin(classes, (*FLOODS, "scan"))[kind]
    lead = join_keys(np.where(wide, _centre(family, client, server), join_keys(client, server)), family)
    strength = np.log(_mean(lead, np.exp(_PEAK * logit(scores.score[rows])))) / _PEAK
    # A few suspects among many like flows that passed are more likely noise than an attack.
    dilution = _mean(lead, np.bincount(channels)[channel] / np.bincount(channel)[channel])
    return _vote(lead, own, votes), strength - np.log(dilution)


def _mean(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the mean of its group."""
    return (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]


def _vote(groups: np.ndarray, own: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each row, the likeliest class of its group. Only groups whose rows' `own` classes differ need a count."""
    winner, divided = np.zeros(groups.max() + 1, np.int8), np.zeros(groups.max() + 1, bool)
    winner[groups] = own
    divided[groups[winner[groups] != own]] = True
    if not (counted := divided[groups]).any():
        return own
    numbers, probabilities = groups[counted].astype(np.intp), probabilities.compress(counted, axis=0)
    best = np.zeros(len(winner))
    for index in range(probabilities.shape[1]):
        total = np.bincount(numbers, probabilities[:, index], len(winner))
        winner[total > best] = index
        np.maximum(best, total, out=best)
    return winner[groups]


def _centre(family: np.ndarray, client: np.ndarray, server: np.ndarray) -> np.ndarray:
    """A key for the end of each flow that has more peers in its family: a flood's victim, a sweep's source."""
    from_client, to_server = join_keys(client, family), join_keys(server, family)
    opens = _first_of_each(join_keys(from_client, server))
    fan_out = np.bincount(from_client[opens]).astype(np.int32)[from_client]
    fan_in = np.bincount(to_server[opens]).astype(np.int32)[to_server]
    return np.where((fan_in >= _CROWD) & (fan_in > fan_out), 2 * to_server + 1, 2 * from_client)


def _first_of_each(keys: np.ndarray) -> np.ndarray:
    """A mask of the rows at which a key is new. `join_keys` numbers them in order of appearance."""
    return np.diff(np.maximum.accumulate(keys), prepend=np.int32(-1)) > 0


def _absorb(
    incident: np.ndarray,
    sustained: np.ndarray,
    client: np.ndarray,
    server: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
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
    host = by_size.astype(np.int32)[largest][pair]
    del pair, largest
    during = (first + _SAME_TIME_MS >= start[host]) & (first <= end[host] + _SAME_TIME_MS)
    moves = (sizes[host] > _DWARFS * sizes[incident]) & during & ~(placed & sustained)
    whole = ~placed | (_mean(incident + 1, moves) == 1)
    return np.where(moves & whole, host, incident)


def _enough(features: Features, rows: np.ndarray, name: str) -> bool:
    flows, packets = LEAST_EVIDENCE.get(name, (1, 0))
    if len(rows) >= flows:
        return True
    # One sampled packet stands for thousands, but is the evidence of one.
    table = features.table.take(rows)
    return bool(
        (table["src2dst_packets"] * table.count_factor / np.maximum(table["sampling_rate"], 1)).sum() >= packets
    )


def _describe(
    features: Features, rows: np.ndarray, own: np.ndarray, name: str, evidence: float, decision: Decision
) -> Incident:
    """`own` are the rows that made the incident; the others were taken in, and some of those are replies."""
    client, server = features.table["src_ip"], features.table["dst_ip"]
    sources, targets = client[rows], server[rows]
    if len(own) < len(rows):
        reply = np.isin(sources, server[own]) & ~np.isin(sources, client[own])
        sources, targets = np.where(reply, targets, sources), np.where(reply, sources, targets)
    calibration = decision.calibration.get(name, Calibration())
    return Incident(
        attack_class=name,
        rows=rows,
        sources=sources,
        targets=targets,
        confidence=float(1 / (1 + np.exp(-(calibration.slope * evidence + calibration.intercept)))),
        reflected=name == "ddos" and bool(is_set(features.booleans[:, own], "from_service_port").mean() > 0.5),
        evidence=evidence,
    )
