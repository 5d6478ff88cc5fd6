"""Suspect flows, pooled into those that stand or fall together, and the weight of each pool's evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from nidscli.features.booleans import subnets
from nidscli.features.context import known_hosts
from nidscli.features.sliding import join_keys, number_keys
from nidscli.findings.classes import NO_PORT, attack_class
from nidscli.flows.addresses import is_ipv4
from nidscli.flows.table import FIRST_SEEN, MISSING, TCP, UDP
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

_PEAK = 0.5  # the exponent of the power mean of a pool's odds: how much its strongest flows count
_SURE = 0.8  # of a flow's class
_CROWD = 3  # this many clients make a server the centre of an incident
_CARPET, _CARPET_MS = 4, 60_000  # a flood on so many hosts of a subnet at one time is a flood on the subnet
_ROTATING = 8  # so many addresses of one /64, each with probes of its own, are one scanner
_LARGEST_PROBE = 120  # bytes of a packet
_BARE_PACKETS, _LARGEST_HEADERS = 4, 64
_USUAL_PORT = {"http": 80, "ssh": 22, "dns": 53}  # of services that the payload showed on another


@dataclass(frozen=True, kw_only=True)
class Suspects:
    """A row for each flow."""

    flow: np.ndarray  # its id
    client: np.ndarray  # host ids, or a key of the flow's own for a missing address
    server: np.ndarray
    channel: np.ndarray
    channel_flows: np.ndarray  # all that its channel has, suspect or not

    def __len__(self) -> int:
        return len(self.flow)

    def take(self, chosen: np.ndarray) -> Self:
        if chosen.all():
            return self
        return replace(self, **{field.name: getattr(self, field.name)[chosen] for field in fields(self)})


@dataclass(frozen=True, kw_only=True)
class Weighed(Suspects):
    """Here the client of a rotating scan, and the server of a flood on a subnet, are keys of the whole subnet."""

    pool: np.ndarray
    kind: np.ndarray  # the class of its pool, as an index of the model's classes
    evidence: np.ndarray  # of its pool, as a logit


class ModelClasses:
    """The rows of the class table for a model's outputs."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.rows = names, list(map(attack_class, names))
        self.probe, self.flood, self.infection = (
            np.array([row.pattern == pattern for row in self.rows]) for pattern in ("probe", "flood", "infection")
        )
        # One flood may be called dos here and ddos there, so those two are one family.
        self.family = np.where(self.flood, self.flood.argmax(), np.arange(len(names))).astype(np.int32)


def logit(probability: np.ndarray) -> np.ndarray:
    clipped = np.clip(probability.astype(np.float64), 1e-6, 1 - 1e-6)
    return np.log(clipped / (1 - clipped))


def select_suspects(store: Store, flows: np.ndarray) -> Suspects:
    ends, channels = store.flows(columns=("src_ip", "dst_ip")), store.channels()
    return Suspects(
        flow=flows,
        client=known_hosts(ends, "src_ip")[flows],
        server=known_hosts(ends, "dst_ip")[flows],
        channel=channels[flows],
        channel_flows=store.channel_flows(flows),
    )


def weigh(store: Store, suspects: Suspects, scores: Scores, classes: ModelClasses) -> Weighed:
    """A pool is all that one host did in a scan, all that hit one in a flood, or else all between two hosts."""
    likeliest, votes = _classes_that_fit(store, suspects.flow, scores, classes)
    # A channel's flows share a class, but for a scan's one probe of a service that is also used or attacked.
    probe = classes.probe[likeliest] & (votes[np.arange(len(suspects)), likeliest] >= _SURE)
    kind = np.where(probe, likeliest, _vote(2 * suspects.channel + probe, likeliest, votes))
    client, rotating = _scanners(store, suspects, (classes.probe | classes.flood)[kind])
    if classes.probe.any():
        kind[rotating] = classes.probe.argmax()
    server = _flooded(store, suspects, classes.flood[kind])

    family, wide = classes.family[kind], (classes.probe | classes.flood)[kind]
    pool = join_keys(np.where(wide, centre(family, client, server), join_keys(client, server)), family)
    strength = np.log(group_mean(pool, np.exp(_PEAK * logit(scores.score[suspects.flow])))) / _PEAK
    # A few suspects among many like flows that passed are more likely noise than an attack.
    dilution = group_mean(pool, suspects.channel_flows / np.bincount(suspects.channel)[suspects.channel])
    return Weighed(
        **vars(suspects) | {"client": client, "server": server},
        pool=pool,
        kind=np.where(rotating, kind, _vote(pool, likeliest, votes)),
        evidence=strength - np.log(dilution),
    )


def _classes_that_fit(
    store: Store, flows: np.ndarray, scores: Scores, classes: ModelClasses
) -> tuple[np.ndarray, np.ndarray]:
    """Each flow's likeliest class of those that its service allows, and their probabilities; the others have none."""
    likeliest, votes = scores.attack_class[flows], scores.class_probability.take(flows, axis=0)
    port, protocol = store.column("dst_port", flows), store.column("protocol", flows)
    services, service = store.coded("service", flows)
    usual_port = np.array([_USUAL_PORT.get(name, MISSING) for name in services], np.int32)[service]
    port = np.where(usual_port != MISSING, usual_port, port)
    known = (port != MISSING) & (protocol != MISSING) & ((port != NO_PORT) | ((protocol != TCP) & (protocol != UDP)))
    unfit, bare = np.zeros(votes.shape, bool, order="F"), are_bare(store, flows)
    for index, row in enumerate(classes.rows):
        if row.unfit_ports:
            unfit[:, index] = known & np.isin(port, row.unfit_ports, kind="table")
        if row.udp_ports is not None:
            unfit[:, index] |= known & (protocol == UDP) & ~np.isin(port, row.udp_ports, kind="table")
        if row.needs_data:
            unfit[:, index] |= bare
    unfit[unfit.all(axis=1)] = False  # a wrong name is better than a missed attack
    np.multiply(votes.view(np.uint16), ~unfit, out=votes.view(np.uint16))
    misfits = np.flatnonzero(unfit[np.arange(len(flows)), likeliest])
    likeliest[misfits] = np.where(unfit[misfits], -1, votes[misfits]).argmax(axis=1)
    return likeliest, votes


def are_bare(store: Store, flows: np.ndarray) -> np.ndarray:
    """Whether each is a TCP connection that was only tried: a few packets from the client, of headers alone."""
    packets, sent = store.column("src2dst_packets", flows), store.column("src2dst_bytes", flows)
    few = (packets > 0) & (packets <= _BARE_PACKETS) & (store.column("dst2src_packets", flows) <= packets)
    return few & (store.column("protocol", flows) == TCP) & (sent >= 0) & (sent <= _LARGEST_HEADERS * packets)


def _scanners(store: Store, suspects: Suspects, wide: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clients, with one key for all the addresses of a rotating scan; and a mask of those scans' flows."""
    client, rotating = suspects.client.copy(), np.zeros(len(suspects), bool)
    ipv6 = np.append(~is_ipv4(store.hosts()), False).take(client, mode="clip")
    if not len(rows := np.flatnonzero(wide & ipv6)):
        return client, rotating
    flows, subnet = suspects.flow[rows], number_keys(subnets(store.hosts(client[rows])))
    probes = join_keys(suspects.server[rows], store.column("dst_port", flows).clip(0))
    small = store.column("src2dst_bytes", flows) <= _LARGEST_PROBE * store.column("src2dst_packets", flows)
    rotating[rows] = (
        (_distinct_in_group(subnet, client[rows]) >= _ROTATING)
        & (2 * _distinct_in_group(subnet, probes) > np.bincount(subnet)[subnet])
        & (group_mean(subnet, small) > 0.5)
    )
    client[rotating] = client.max() + 1 + subnet[rotating[rows]]
    return client, rotating


def _flooded(store: Store, suspects: Suspects, flood: np.ndarray) -> np.ndarray:
    """The servers, with one key for all the hosts of a subnet that was flooded as a whole: carpet bombing."""
    rows = np.flatnonzero(flood & (suspects.server < store.host_count))
    victim = suspects.server[rows]
    if np.count_nonzero(np.bincount(victim)) < _CARPET:
        return suspects.server
    subnet = number_keys(subnets(store.hosts(victim)))
    minute = number_keys(store.column(FIRST_SEEN, suspects.flow[rows]) // _CARPET_MS)
    among_neighbours = _distinct_in_group(join_keys(subnet, minute), victim) >= _CARPET
    carpeted, server = group_mean(victim, among_neighbours) > 0, suspects.server.copy()
    server[rows[carpeted]] = server.max() + 1 + subnet[carpeted]
    return server


def centre(family: np.ndarray, client: np.ndarray, server: np.ndarray) -> np.ndarray:
    """A key for the end of each flow that has more peers in its family: a flood's victim, a sweep's source."""
    from_client, to_server = join_keys(client, family), join_keys(server, family)
    opens = first_of_each(join_keys(from_client, server))
    fan_out = np.bincount(from_client[opens]).astype(np.int32)[from_client]
    fan_in = np.bincount(to_server[opens]).astype(np.int32)[to_server]
    return np.where((fan_in >= _CROWD) & (fan_in > fan_out), 2 * to_server + 1, 2 * from_client)


def group_mean(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the mean of its group."""
    return (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]


def first_of_each(keys: np.ndarray) -> np.ndarray:
    """A mask of the rows at which a key is new. `join_keys` numbers them in order of appearance."""
    return np.diff(np.maximum.accumulate(keys), prepend=np.int32(-1)) > 0


def _distinct_in_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups[first_of_each(join_keys(groups, values))])[groups]


def _vote(groups: np.ndarray, likeliest: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each row, the likeliest class of its group. Only groups whose rows disagree need a count."""
    winner, divided = np.zeros(groups.max() + 1, np.int8), np.zeros(groups.max() + 1, bool)
    winner[groups] = likeliest
    divided[groups[winner[groups] != likeliest]] = True
    if not (counted := divided[groups]).any():
        return likeliest
    numbers, probabilities = groups[counted].astype(np.intp), probabilities.compress(counted, axis=0)
    best = np.zeros(len(winner))
    for index in range(probabilities.shape[1]):
        total = np.bincount(numbers, probabilities[:, index], len(winner))
        winner[total > best] = index
        np.maximum(best, total, out=best)
    return winner[groups]
