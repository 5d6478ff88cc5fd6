"""From scored flows to incidents: the product's central decision. `group_flows` lists its steps.

A class's `pattern` says how its flows belong together. A probe's are pooled by their source, a flood's by their victim,
and the rest by their pair of hosts. Once an infection is found, its host's weaker pairs are gathered to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nidscli.features.extraction import Features
from nidscli.features.services import SERVER_PORT, server_likeness
from nidscli.features.sliding import join_keys
from nidscli.findings.incident import Incident
from nidscli.findings.suspects import (
    ModelClasses,
    Suspects,
    Weighed,
    are_bare,
    centre,
    group_mean,
    logit,
    select_suspects,
    weigh,
)
from nidscli.flows.addresses import GROUP_NETWORKS, in_networks
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

SUSPECT = 0.5  # a flow below this score joins no pool, unless a threshold is lower still
_BYSTANDER = 0.1  # but from this score on, it may join an incident between its hosts
_DWARFS = 8  # an incident takes in another of the same hosts and time that is this many times smaller
_SUSTAINED = 20  # unless that one has this many flows to one service
_SESSION_PACKETS, _SESSION_MS = 10, 10_000  # or a flow with so many packets each way, and so long: a shell
_MANY_CALLERS, _MOSTLY_BARE = 20, 0.8  # a server that so many try in vain is down, or faces the internet
_SURE_AMONG_MANY = 0.98  # of calls seen only as headers, however many others are like them
_SAME_TIME_MS = 60_000
_NONE = -1


@dataclass(frozen=True, kw_only=True)
class Group:
    """An incident in the making. Both arrays hold flow ids, ascending."""

    kind: int
    evidence: float
    founders: np.ndarray  # the flows that made it
    members: np.ndarray  # those, and the ones that it took in


def find_incidents(features: Features, scores: Scores, classes: Sequence[str], decision: Decision) -> list[Incident]:
    """`group_flows` for callers that have features and no store."""
    return group_flows(Store.of(features), scores, classes, decision)


def group_flows(store: Store, scores: Scores, class_names: Sequence[str], decision: Decision) -> list[Incident]:
    classes = ModelClasses(class_names)
    least_score, suspect_from = score_bounds(decision, class_names)
    if not (scores.score >= suspect_from).any():
        return []
    nearby = select_suspects(store, np.flatnonzero(scores.score >= least_score))

    weighed = weigh(store, nearby.take(scores.score[nearby.flow] >= suspect_from), scores, classes)
    standing = weighed.take(weighed.evidence >= _thresholds(weighed, scores, classes, decision))
    if not len(standing):
        return []
    joined = _join_and_absorb(store, standing, nearby, classes)
    groups = [group for group in joined if _has_least_evidence(store, group, scores, classes, decision)]
    groups = _gather_controllers(store, groups, nearby, scores, classes, decision.gather_from)
    return [as_incident(store, group, classes, decision) for group in groups]


def score_bounds(decision: Decision, class_names: Sequence[str]) -> tuple[float, float]:
    """The least score with which a flow may join an incident, and the least with which it may found one."""
    suspect_from = min(SUSPECT, decision.flow_thresholds(class_names).min())
    return min(_BYSTANDER, suspect_from, decision.gather_from or 1), suspect_from


def _thresholds(weighed: Weighed, scores: Scores, classes: ModelClasses, decision: Decision) -> np.ndarray:
    """For each flow's pool, as a logit. Scores from headers alone have a scale of their own."""
    usual = logit(decision.flow_thresholds(classes.names))[weighed.kind]
    if not decision.header_thresholds:
        return usual
    unread = group_mean(weighed.pool, scores.is_read[weighed.flow]) == 0
    thresholds = np.where(unread, logit(decision.header_flow_thresholds(classes.names))[weighed.kind], usual)
    return _raised_among_many(thresholds, weighed, unread & classes.infection[weighed.kind])


def _raised_among_many(thresholds: np.ndarray, weighed: Weighed, calls: np.ndarray) -> np.ndarray:
    """On a large network, some crawlers and retries keep as good a rhythm as an implant, by chance.

    So the odds that such calls need grow with the number of unrelated ones that pass, as in Bonferroni's correction.
    """
    passing = calls & (weighed.evidence >= thresholds)
    unrelated = min(len(np.unique(end[passing])) for end in (weighed.client, weighed.server))
    raised = np.minimum(thresholds + np.log(max(unrelated, 1)), logit(np.array(_SURE_AMONG_MANY)))
    return np.where(calls, np.maximum(thresholds, raised), thresholds)


def _join_and_absorb(store: Store, standing: Weighed, nearby: Suspects, classes: ModelClasses) -> Iterator[Group]:
    """Pools of one family are joined by the host that they have in common, and then take in stray flows."""
    family, place = classes.family[standing.kind], np.searchsorted(nearby.flow, standing.flow)
    joined = np.full(len(nearby), _NONE, np.int32)
    joined[place] = numbers = join_keys(centre(family, standing.client, standing.server), family)
    is_probe = np.zeros(numbers.max() + 2, bool)  # the last is for _NONE
    is_probe[numbers] = classes.probe[standing.kind]
    absorbed = _return_probes(store, nearby, _absorb_strays(store, nearby, joined), is_probe)
    founds = absorbed[place] == numbers
    founders = dict(rows_by_group(np.where(founds, numbers, _NONE)))
    for number, members in rows_by_group(absorbed):
        if (rows := founders.get(number)) is not None:
            yield Group(
                kind=int(np.bincount(standing.kind[rows]).argmax()),
                evidence=float(standing.evidence[rows].max()),
                founders=standing.flow[rows],
                members=nearby.flow[members],
            )


def rows_by_group(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each number from 0 up that occurs, with its rows in order."""
    rows = np.flatnonzero(numbers >= 0)
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    for part in np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1) if len(rows) else ():
        yield int(numbers[part[0]]), part


def _absorb_strays(store: Store, nearby: Suspects, incident: np.ndarray) -> np.ndarray:
    """Give stray flows to the incident that was going on between their hosts: a scan's open ports, backscatter."""
    placed = incident != _NONE
    sizes = np.append(np.bincount(incident[placed]), 0)  # the last is for _NONE
    largest = _largest_between_the_same_hosts(nearby, incident, sizes)
    if not (dwarfed := sizes[largest] > _DWARFS * sizes[incident]).any():
        return incident
    flows = store.flows(nearby.flow, (FIRST_SEEN, LAST_SEEN, "src2dst_packets", "dst2src_packets"))
    session = np.minimum(flows["src2dst_packets"], flows["dst2src_packets"]) >= _SESSION_PACKETS
    session &= flows.duration_ms >= _SESSION_MS
    sustained = placed & (session | (np.bincount(nearby.channel)[nearby.channel] >= _SUSTAINED))
    may_move = dwarfed & _during(store, nearby, incident, largest) & ~sustained
    as_a_whole = ~placed | (group_mean(incident + 1, may_move) == 1)
    return np.where(may_move & as_a_whole, largest, incident)


def _return_probes(store: Store, nearby: Suspects, incident: np.ndarray, is_probe: np.ndarray) -> np.ndarray:
    """A scan's probe of the port that was attacked later is the scan's, though it shares that attack's channel."""
    if not (others := (incident != _NONE) & ~is_probe[incident]).any() or not is_probe.any():
        return incident
    sizes = np.bincount(incident[is_probe[incident]], minlength=len(is_probe))
    scan = _largest_between_the_same_hosts(nearby, incident, sizes)
    bare = are_bare(store, nearby.flow)
    stands_out = bare & (group_mean(incident + 1, bare) < 0.5)
    return np.where(others & stands_out & is_probe[scan] & _during(store, nearby, incident, scan), scan, incident)


def _during(store: Store, nearby: Suspects, incident: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether each flow began while its `other` incident went on."""
    first, last = store.column(FIRST_SEEN, nearby.flow), store.column(LAST_SEEN, nearby.flow)
    placed, count = incident != _NONE, max(incident.max(), other.max()) + 2
    start, end = np.full(count, np.iinfo(np.int64).max), np.full(count, -1, np.int64)
    np.minimum.at(start, incident[placed], first[placed])
    np.maximum.at(end, incident[placed], last[placed])
    return (first + _SAME_TIME_MS >= start[other]) & (first <= end[other] + _SAME_TIME_MS)


def _largest_between_the_same_hosts(nearby: Suspects, incident: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    pair = join_keys(np.minimum(nearby.client, nearby.server), np.maximum(nearby.client, nearby.server))
    by_size = np.argsort(sizes, kind="stable")
    highest_rank = np.zeros(pair.max() + 1, np.int64)
    np.maximum.at(highest_rank, pair, np.argsort(by_size)[incident])
    return by_size.astype(np.int32)[highest_rank][pair]


def _has_least_evidence(store: Store, group: Group, scores: Scores, classes: ModelClasses, decision: Decision) -> bool:
    if classes.infection[group.kind] and _is_tried_by_many(store, group.founders):
        return False
    if classes.rows[group.kind].distributed and _goes_to_a_group(store, group.founders):
        return False
    if classes.names[group.kind] in decision.shown_by_one_flow:
        read = group.founders[scores.is_read[group.founders]]
        if (store.column("dst2src_packets", read) != 0).any() and not are_bare(store, read).all():
            return True
    least, begun = classes.rows[group.kind].least_evidence, np.sort(store.column(FIRST_SEEN, group.founders))
    spans = begun[least.flows - 1 :] - begun[: max(len(begun) - least.flows + 1, 0)]
    within_ms = (least.within_ms or np.inf) / store.kept_share(group.founders)
    if (enough := bool((spans <= within_ms).any())) or least.packets is None:
        return enough
    # One sampled packet stands for thousands, but is the evidence of one.
    flows = store.flows(group.founders, ("src2dst_packets", "sampling_rate", "counts_scaled"))
    seen = flows["src2dst_packets"] * flows.count_factor / np.maximum(flows["sampling_rate"], 1)
    return bool(seen.sum() >= least.packets)


def _goes_to_a_group(store: Store, flows: np.ndarray) -> bool:
    """A multicast group is where many hosts are meant to talk, and is nobody's victim."""
    targets = np.unique(store.column("dst_ip", flows))
    return bool(targets[0] >= 0 and in_networks(store.hosts(targets), GROUP_NETWORKS).all())


def _is_tried_by_many(store: Store, flows: np.ndarray) -> bool:
    many = len(np.unique(store.column("src_ip", flows))) >= _MANY_CALLERS
    return many and bool(are_bare(store, flows).mean() > _MOSTLY_BARE)


def _gather_controllers(
    store: Store,
    groups: list[Group],
    nearby: Suspects,
    scores: Scores,
    classes: ModelClasses,
    least_score: float | None,
) -> list[Group]:
    """Once a host is known to be infected, less evidence will do for its other servers, and for what it sends out."""
    if least_score is None or not any(classes.infection[group.kind] for group in groups):
        return groups
    infection_of_host = np.full(nearby.client.max() + 1, _NONE)
    free = scores.score[nearby.flow] >= least_score
    for number, group in sorted(enumerate(groups), key=lambda pair: pair[1].evidence):
        free[np.searchsorted(nearby.flow, group.members)] = False
        if classes.infection[group.kind]:
            infection_of_host[nearby.client[np.searchsorted(nearby.flow, group.founders)]] = number
    if not len(others := nearby.take(free & (infection_of_host[nearby.client] != _NONE))):
        return groups
    weighed = weigh(store, others, scores, classes)
    enough = weighed.evidence >= logit(np.array(least_score))
    joins, gathered = enough & classes.infection[weighed.kind], list(groups)
    follows = enough & np.array([row.follows_infection for row in classes.rows])[weighed.kind]
    for _, rows in rows_by_group(np.where(follows, join_keys(weighed.client, weighed.kind), _NONE)):
        flows, evidence = weighed.flow[rows], float(weighed.evidence[rows].max())
        gathered.append(Group(kind=int(weighed.kind[rows[0]]), evidence=evidence, founders=flows, members=flows))
    for number, rows in rows_by_group(np.where(joins, infection_of_host[others.client], _NONE)):
        gathered[number] = replace(groups[number], members=np.union1d(groups[number].members, others.flow[rows]))
    return gathered


def as_incident(store: Store, group: Group, classes: ModelClasses, decision: Decision) -> Incident:
    sources, targets = store.column("src_ip", group.members), store.column("dst_ip", group.members)
    if len(group.founders) < len(group.members):  # some of those that were taken in are replies
        clients, servers = store.column("src_ip", group.founders), store.column("dst_ip", group.founders)
        reply = np.isin(sources, servers) & ~np.isin(sources, clients)
        sources, targets = np.where(reply, targets, sources), np.where(reply, sources, targets)
    name, distributed = classes.names[group.kind], classes.rows[group.kind].distributed
    return Incident(
        attack_class=name,
        rows=group.members,
        sources=sources,
        targets=targets,
        confidence=decision.confidence(name, group.evidence),
        reflected=distributed and _from_service_ports(store, group.founders),
        evidence=group.evidence,
    )


def _from_service_ports(store: Store, flows: np.ndarray) -> bool:
    return bool((server_likeness(store.column("src_port", flows)) >= SERVER_PORT).mean() > 0.5)
