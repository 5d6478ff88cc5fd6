"""One client is given two different routers or resolvers at once. The servers of a failover pair agree."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nidscli.arrow import distinct, scalar
from nidscli.findings.facts.told import some
from nidscli.findings.incident import Statement
from nidscli.findings.rules.counting import MINUTE, SECOND, different, numbered
from nidscli.store.events import EventSet
from nidscli.store.memory import Store

_AT_ONCE_MS = 2 * SECOND


class _Offer(NamedTuple):
    server: str
    routers: tuple[str, ...]
    resolvers: tuple[str, ...]

    def contradicts(self, other: "_Offer") -> bool:
        settings = zip(self[1:], other[1:], strict=True)
        return self != other and any(one and two and set(one).isdisjoint(two) for one, two in settings)

    def __str__(self) -> str:
        routers, resolvers = some(self.routers) or "nothing", some(self.resolvers) or "nothing"
        return f"{self.server} gave {routers} as the router and {resolvers} for DNS."


def rival_dhcp(store: Store) -> Iterator[Statement]:
    grants = _to_clients_told_different_things(store.events("address").where("action", ["offer", "ack"]))
    if not grants:
        return
    times, macs = grants.numbers("time_ms").tolist(), grants.values("mac")
    columns = map(grants.values, ("dst_ip", "routers", "name_servers"))
    offers = [_Offer(server, tuple(one or ()), tuple(two or ())) for server, one, two in zip(*columns, strict=True)]
    latest: dict[str, int] = {}  # by the client's MAC
    disputes: dict[frozenset[_Offer], list[int]] = defaultdict(list)
    for place, (mac, offer) in enumerate(zip(macs, offers, strict=True)):
        before, latest[mac] = latest.get(mac, place), place
        if (
            mac
            and offer.server
            and abs(times[place] - times[before]) <= _AT_ONCE_MS
            and offer.contradicts(offers[before])
        ):
            disputes[frozenset((offer, offers[before]))] += [before, place]
    first_ms = dict(zip(reversed(offers), reversed(times), strict=True))
    for rivals, places in disputes.items():
        yield _statement(grants[np.unique(places)], {offer: first_ms[offer] for offer in rivals})


def _to_clients_told_different_things(grants: EventSet) -> EventSet:
    clients, varies = numbered(grants, "mac") + 1, np.zeros(len(grants), bool)
    for name in ("routers", "name_servers") if grants else ():
        values, settings = distinct(pc.binary_join(grants.column(name), scalar(" ")))
        told = np.unique(clients * len(values) + settings) // len(values)
        varies |= np.bincount(told)[clients] > 1
    return grants[varies]


def _statement(grants: EventSet, first_ms: dict[_Offer, int]) -> Statement:
    def suspicion(offer: _Offer) -> tuple:
        """The newcomer; or else the one that draws the client's traffic to itself; or else the quicker."""
        is_new = first_ms[offer] > min(first_ms.values()) + MINUTE
        return is_new, offer.server in (*offer.routers, *offer.resolvers), -first_ms[offer], str(offer)

    usual, rogue = sorted(first_ms, key=suspicion)
    return Statement(
        attack_class="poisoning",
        basis="protocol",
        title=f"Conflicting DHCP answers from {' and '.join(dict.fromkeys((rogue.server, usual.server)))}",
        reasons=(str(rogue), f"At the same time, {usual}"),
        sources=(rogue.server,),
        targets=different(grants, "address"),
        events=(grants,),
        techniques=("T1557.003",),
        confidence=0.8,
        filter="dhcp",
    )
