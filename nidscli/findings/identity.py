"""Who the hosts of a report are: their names, Ethernet addresses and users."""

import re
from collections.abc import Iterable

import numpy as np

from nidscli.findings.facts.logins import same_account
from nidscli.findings.finding import Identity
from nidscli.findings.grouping import rows_by_group
from nidscli.findings.tallies import tally
from nidscli.store.memory import Store
from nidscli.text import shortened

_MOST = 10
_LONGEST = 255
# An attacker puts anything in a Host header, and a look-up of a bare word may have been for a workgroup.
_HOST_NAME = re.compile(r"[\w-]+\.[\w.-]+")


def identities(store: Store, home: np.ndarray, addresses: Iterable[str]) -> dict[str, Identity]:
    """By address. It takes a pass over the events, so all are asked for at once."""
    addresses = list(dict.fromkeys(addresses))
    if not addresses:
        return {}
    hosts, said, forged = store.host_ids(addresses), {}, set()
    if store.event_types:
        from nidscli.findings.rules.arp import forged_macs
        from nidscli.flows.identities import host_identities

        said, forged = host_identities(store.event_tables(), store.hosts(hosts)), forged_macs(store)
    called, found = _called_by_clients(store, hosts), {}
    for place, (address, host) in enumerate(zip(addresses, hosts.tolist(), strict=True)):
        claims = said.get(place, [])
        names, macs, users = ([one.value for one in claims if one.kind == kind] for kind in ("name", "mac", "user"))
        found[address] = Identity(
            address=address,
            home=bool(home[host]),
            names=_distinct((name.lower(), name) for name in (*names, *called.get(place, ()))),
            macs=_distinct((mac, mac) for mac in macs if (address, mac) not in forged),
            users=_distinct((same_account(user), user) for user in users),
        )
    return found


def _distinct(keyed: Iterable[tuple[str, str]]) -> list[str]:
    first: dict[str, str] = {}
    for key, text in keyed:
        first.setdefault(key, text)
    return [shortened(text, _LONGEST) for text in list(first.values())[:_MOST]]


def _called_by_clients(store: Store, hosts: np.ndarray) -> dict[int, list[str]]:
    """The server names in the flows to each of `hosts`, by its place there. A proxy is called by all names."""
    names, codes = store.coded("server_name")
    if len(names) == 1:
        return {}
    places = np.full(store.host_count + 1, -1)
    places[hosts] = np.arange(len(hosts))
    named = np.where(codes < len(names) - 1, places[store.column("dst_ip")], -1)
    called = {place: tally(codes[flows])[0] for place, flows in rows_by_group(named)}
    return {
        place: [names[code] for code in some.tolist() if _HOST_NAME.fullmatch(names[code])]
        for place, some in called.items()
        if len(some) <= _MOST
    }
