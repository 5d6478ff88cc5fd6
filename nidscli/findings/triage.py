"""What each incident is called and how grave it is. Both are settled before a period narrows the report."""

import hashlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nidscli.findings.facts.logins import guessed_logins, own_logins, same_account
from nidscli.findings.finding import EPOCH, MOST_LISTED, SEVERITIES, UNSURE, Login, Severity, moment
from nidscli.findings.incident import Incident
from nidscli.findings.recognition import recognise
from nidscli.findings.traffic import Site, Traffic
from nidscli.flows.case.known import KnownFinding
from nidscli.flows.table import FIRST_SEEN, MISSING

_MOST_FOLLOWED = 3
_LEAST_REAL_PACKETS = 10  # a flood's source that sent fewer is likely to be forged


@dataclass(frozen=True, kw_only=True)
class Assessed:
    traffic: Traffic
    id: str
    severity: Severity
    follows: list[str]
    logins: list[Login]  # that succeeded


def identify(
    incidents: Sequence[Incident], site: Site, known: Sequence[KnownFinding] = (), findings: int | None = None
) -> list[Incident]:
    """Each with an id, made from its class and from the hosts and second of its first flow.

    One of the first `findings` that is `known` to a case has the id that it had.
    """
    inherited, reserved = recognise(incidents[:findings], site.store, known), {one.id for one in known}
    ids: dict[str, Incident] = {}
    for number, incident in enumerate(incidents):
        if number in inherited:
            ids[inherited[number]] = replace(incident, id=inherited[number])
            continue
        if len(incident.rows):
            ends, start = np.array([incident.sources[0], incident.targets[0]]), incident.rows[:1]
            hosts, began = site.store.addresses(ends[ends != MISSING]), int(site.store.column(FIRST_SEEN, start)[0])
        else:
            hosts, began = list(incident.statements[0].sources[:1]), Traffic(incident, site).period[0]
        seed = repr((incident.attack_class, hosts, began // 1000))
        # An id names an evidence file, and a trained model's classes may be any text.
        stem = re.sub("[^a-z0-9]+", "-", incident.attack_class.lower()).strip("-")[:24] or "attack"
        while (name := f"{stem}-{hashlib.sha256(seed.encode()).hexdigest()[:8]}") in ids or name in reserved:
            seed += f" {len(ids)}"
        ids[name] = replace(incident, id=name)
    return list(ids.values())


def assess(incidents: Sequence[Incident], site: Site) -> list[Assessed]:
    """In time order."""
    traffics = sorted((Traffic(incident, site) for incident in incidents), key=lambda traffic: traffic.period[0])
    logins = [(guessed_logins if traffic.kind.tries_logins else own_logins)(traffic) for traffic in traffics]
    attempts = _Attempts(traffics, logins)
    follows = [attempts.before(traffic, its_logins) for traffic, its_logins in zip(traffics, logins, strict=True)]
    sequels: dict[str, list[tuple[Traffic, list[Login]]]] = defaultdict(list)
    for traffic, its_logins, earlier in zip(traffics, logins, follows, strict=True):
        for name in earlier:
            sequels[name].append((traffic, its_logins))
    return [
        Assessed(
            traffic=traffic,
            id=traffic.incident.id,
            severity=_severity(traffic, bool(earlier), traffic.kind.tries_logins and bool(its_logins)),
            follows=earlier,
            logins=[_linked(login, sequels[traffic.incident.id]) for login in its_logins],
        )
        for traffic, its_logins, earlier in zip(traffics, logins, follows, strict=True)
    ]


def worst_first(assessed: Sequence[Assessed]) -> list[Assessed]:
    return sorted(
        assessed,
        key=lambda one: (
            -SEVERITIES.index(one.severity),
            -round(one.traffic.incident.confidence, 2),
            -one.traffic.flow_count,
        ),
    )


def real_sources(traffic: Traffic) -> np.ndarray:
    """Without those of a flood that may be forged."""
    if not traffic.kind.distributed or traffic.incident.reflected or not len(traffic):
        return traffic.sources
    sent = np.bincount(
        traffic.incident.sources + 1, traffic["src2dst_packets"].clip(0), traffic.sources.max(initial=0) + 2
    )
    return traffic.sources[sent[traffic.sources + 1] >= _LEAST_REAL_PACKETS]


def home_sources(traffic: Traffic) -> np.ndarray:
    sources = real_sources(traffic)
    return sources[traffic.site.home[sources]]


def _severity(traffic: Traffic, follows_break_in: bool, guessed_right: bool) -> Severity:
    stated = [SEVERITIES.index(one.severity) for one in traffic.incident.statements if one.severity]
    level = SEVERITIES.index(traffic.kind.severity[len(home_sources(traffic)) > 0])
    if stated:
        level = max(stated + [level] * traffic.incident.by_model)
    level += follows_break_in + guessed_right - (traffic.incident.confidence < UNSURE)
    return SEVERITIES[min(max(level, 0), len(SEVERITIES) - 1)]


class _Attempts:
    """The attempts to break into each host, and the accounts whose passwords were guessed."""

    def __init__(self, traffics: Sequence[Traffic], logins: Sequence[list[Login]]) -> None:
        self.on: dict[int | str, list[tuple[int, str]]] = defaultdict(list)  # by host id or account, in time order
        self.attackers = {traffic.incident.id: traffic.sources for traffic in traffics if traffic.kind.break_in}
        for traffic, its_logins in zip(traffics, logins, strict=True):
            if traffic.kind.break_in and traffic.period[0] != MISSING:
                accounts = _accounts(its_logins) if traffic.kind.tries_logins else []
                for key in (*traffic.targets[:MOST_LISTED].tolist(), *accounts):
                    self.on[key].append((traffic.period[0], traffic.incident.id))

    def before(self, traffic: Traffic, logins: list[Login]) -> list[str]:
        if traffic.kind.distributed or not self.on:
            return []
        accounts = [] if traffic.kind.tries_logins else _accounts(logins)
        earlier = {
            attempt
            for key in (*home_sources(traffic)[:MOST_LISTED].tolist(), *accounts)
            for attempts in [self.on.get(key, [])]
            for attempt in attempts[: bisect_left(attempts, (traffic.period[0], ""))][-_MOST_FOLLOWED:]
        }
        if traffic.kind.break_in:  # a victim that calls its attacker back has not moved on
            earlier = {one for one in earlier if not np.isin(traffic.targets, self.attackers[one[1]]).all()}
        return [name for _, name in sorted(earlier)[-_MOST_FOLLOWED:]]


def _accounts(logins: list[Login]) -> set[str]:
    return {same_account(login.user) for login in logins if login.user}


def _linked(login: Login, sequels: list[tuple[Traffic, list[Login]]]) -> Login:
    later = [
        traffic.incident.id
        for traffic, logins in sequels[:MOST_LISTED]
        if (moment(traffic.period[1]) or EPOCH) >= (login.time or EPOCH)
        and (login.host in traffic.addresses(traffic.sources[:MOST_LISTED]) or _accounts([login]) & _accounts(logins))
    ]
    return login.model_copy(update={"followed_by": later})
