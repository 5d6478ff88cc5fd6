"""Who each host is: its names, Ethernet addresses and users, with what showed them and when."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import (
    distinct,
    from_numpy,
    is_among,
    is_present,
    is_true,
    list_items,
    map_texts,
    take,
    to_numpy,
    whole,
)
from nidscli.flows.addresses import IPV4_MAPPED, PRIVATE_NETWORKS, as_hosts, in_networks, is_ipv4, parse_addresses
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.events import times_of
from nidscli.flows.matching import HostFinder, latest_before, pairs
from nidscli.flows.naming import answered_hosts, plain_names
from nidscli.flows.table import MISSING
from nidscli.protocols.events import Events

Kind = Literal["name", "mac", "user"]

_FIRST_TTLS = (1, 32, 64, 128, 255)  # as a sender sets them, before any router has counted down
_MOST_IPV6_ADDRESSES = 16  # of one interface, with its temporary ones
_MOST_ALIASES = 2
_NO_MACS = ("00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff")
_NOBODY = ("", "anonymous", "anonymous logon", "guest", "ftp", "wellknown/anonymous")
_DROP_SERVICES = ("ftp", "smtp", "http")
_MACHINE_ACCOUNT = re.compile(r"(?i)(?:([^@]*)\$|host/([^@]*))(?:@.*)?")


@dataclass(frozen=True)
class Identity:
    kind: Kind
    value: str
    source: str  # the protocol that showed it; "frame" for a frame's own source address
    first_ms: int
    last_ms: int
    count: int


class _Claims(NamedTuple):
    """Rows of one event table that each give a value to a host."""

    kind: Kind
    hosts: np.ndarray  # MISSING where the host is not asked about
    values: pa.Array
    sources: pa.Array
    times: np.ndarray


def host_identities(events: Events, hosts: np.ndarray) -> dict[int, list[Identity]]:
    """By row of `hosts`, which must be distinct. A host's own word comes before others' names for it.

    A value appears once for each source that showed it, and within a source the commonest comes first.
    """
    found: dict[int, dict[tuple[str, ...], Identity]] = defaultdict(dict)
    for claims in _claims(events, HostFinder(hosts)):
        for host, identity in sorted(_grouped(claims), key=lambda one: (-one[1].count, one[1].first_ms)):
            found[host].setdefault((identity.kind, identity.value, identity.source), identity)
    return {host: list(identities.values()) for host, identities in found.items()}


def hosts_named(events: Events, hosts: np.ndarray, name: str) -> np.ndarray:
    """The rows of `hosts` that have this name, Ethernet address or user. `pc1` also finds `pc1.corp.example`."""
    return _rows_named(events, HostFinder(hosts), name)


def addresses_named(events: Events, name: str) -> np.ndarray:
    """The same of all hosts that the events tell of, by their addresses."""
    rows = _rows_named(events, finder := HostFinder(None), name)
    return finder.hosts[rows]


def _rows_named(events: Events, finder: HostFinder, name: str) -> np.ndarray:
    wanted, rows = name.lower().removesuffix("."), [np.zeros(0, np.int64)]
    for claims in _claims(events, finder):
        values, index = distinct(pc.utf8_lower(claims.values))
        short = claims.kind == "name"
        fits = [value == wanted or (short and value.partition(".")[0] == wanted) for value in values[:-1]]
        rows.append(claims.hosts[np.array([*fits, False])[index] & (claims.hosts != MISSING)])
    return np.unique(np.concatenate(rows))


def _grouped(claims: _Claims) -> Iterator[tuple[int, Identity]]:
    rows = np.flatnonzero((claims.hosts != MISSING) & is_present(claims.values))
    if not len(rows):
        return
    values, (sources, source) = take(claims.values, rows), distinct(take(claims.sources, rows))
    same = distinct(pc.utf8_lower(values))[1].astype(np.int64)
    groups = Numbering().add(pairs(claims.hosts[rows], same * len(sources) + source))
    _, firsts, counts = np.unique(groups, return_index=True, return_counts=True)
    times, last = claims.times[rows], np.zeros(len(firsts), np.int64)
    np.maximum.at(last, groups, times)
    numbers = (claims.hosts[rows][firsts], source[firsts], times[firsts], last, counts)
    for value, host, its_source, *seen in zip(
        take(values, firsts).to_pylist(), *(one.tolist() for one in numbers), strict=True
    ):
        yield host, Identity(claims.kind, value, sources[its_source], *seen)


def _claims(events: Events, finder: HostFinder) -> Iterator[_Claims]:
    def claims(kind: Kind, part: pa.Table, host_column: str, values: pa.Array) -> _Claims:
        sources = whole(part["service"]) if "service" in part.column_names else map_texts(values, lambda _: "frame")
        return _Claims(kind, finder.rows(part[host_column]), values, sources, times_of(part))

    if "address" in events:
        own = _where(events["address"], _is_own_address(events["address"]))
        yield claims("mac", own, "address", whole(own["mac"]))
        yield claims("name", own, "address", _names_given_to_dhcp(own, events["address"]))
    if "sender" in events:
        local = _where(events["sender"], _is_on_link(events["sender"]))
        yield claims("mac", local, "src_ip", whole(local["mac"]))
    if "login" in events:
        accepted = _where(events["login"], _was_accepted(events["login"]))
        # Malware sends what it steals to accounts of its own on such servers.
        outward = is_among(accepted["service"], _DROP_SERVICES) & ~in_networks(
            as_hosts(accepted["dst_ip"]), PRIVATE_NETWORKS
        )
        accepted = _where(accepted, ~outward)
        yield claims("user", accepted, "src_ip", map_texts(accepted["user"], _person))
        yield claims("name", accepted, "src_ip", map_texts(accepted["user"], _machine))
        yield claims("name", events["login"], "src_ip", plain_names(whole(events["login"]["host_name"])))
    if "dns" in events:
        yield from _looked_up_names(events["dns"], finder)


def _where(events: pa.Table, wanted: np.ndarray) -> pa.Table:
    return events.filter(from_numpy(wanted))


def _is_own_address(events: pa.Table) -> np.ndarray:
    """A lease or a question comes from the address's holder. A reply may come from a router on its behalf."""
    is_dhcp, addresses = is_among(events["service"], ("dhcp",)), as_hosts(events["address"])
    usable = is_present(events["address"]) & is_present(events["mac"]) & ~is_among(events["mac"], _NO_MACS)
    usable &= _is_specified(addresses)
    macs, holders = distinct(events["mac"])[1], Numbering().add(addresses)
    leased = np.zeros(macs.max() + 1, bool)
    leased[macs[usable & is_dhcp & is_among(events["action"], ("ack", "nak"))]] = True
    wished = is_among(events["action"], ("request",)) & ~leased[macs]  # the sensor may see only the broadcasts
    usable &= ~is_dhcp | wished | is_among(events["action"], ("ack", "inform", "release"))

    claims = Numbering().add(pairs(macs, holders))
    arp = usable & is_among(events["service"], ("arp",))
    firsthand = usable & is_ipv4(addresses) & ~(arp & is_among(events["action"], ("reply",)))
    replied = np.bincount(macs[arp][np.unique(claims[arp], return_index=True)[1]], minlength=len(leased))
    for_others = np.isin(macs, macs[firsthand]) | (replied[macs] > _MOST_ALIASES)
    return usable & ~(arp & for_others & ~np.isin(claims, claims[firsthand]))


def _names_given_to_dhcp(own: pa.Table, events: pa.Table) -> pa.Array:
    """A client gives its name before it has an address, and the server's answer need not repeat it."""
    named = _where(events, is_present(events["host_name"]))
    macs = distinct(pa.concat_arrays([whole(named["mac"]), whole(own["mac"])]))[1]
    asked = np.where(is_among(own["service"], ("dhcp",)), macs[len(named) :], MISSING)
    latest = latest_before(macs[: len(named)], times_of(named), asked, times_of(own))
    return plain_names(take(named["host_name"], latest))


def _is_on_link(senders: pa.Table) -> np.ndarray:
    """A router counts down the TTL of what it passes on, and one that does not still sends for many hosts."""
    (texts, macs), hosts = distinct(senders["mac"]), as_hosts(senders["src_ip"])
    four, private = is_ipv4(hosts), in_networks(hosts, PRIVATE_NETWORKS)
    direct = np.isin(to_numpy(senders["ttl"], np.int32, 0), _FIRST_TTLS)

    def count(rows: np.ndarray) -> np.ndarray:
        """Of the rows with each row's Ethernet address."""
        return np.bincount(macs[rows], minlength=len(texts))[macs]

    alone = (count(four & direct & _is_specified(hosts)) <= 1) & (count(~four & direct) <= _MOST_IPV6_ADDRESSES)
    # A lone public address may be the only peer behind a NAT that sets a new TTL.
    plausible = private | (~four & (count(private) > 0) & (count(~direct) == 0))
    return direct & alone & plausible & ~is_among(senders["mac"], _NO_MACS)


def _is_specified(hosts: np.ndarray) -> np.ndarray:
    """A host that has no address yet sends from zeros."""
    return np.where(is_ipv4(hosts), hosts[:, 1] != np.uint64(IPV4_MAPPED), hosts.any(axis=1))


def _was_accepted(logins: pa.Table) -> np.ndarray:
    """A guessed name is no user. Where the outcome is hidden, a client that was never refused is believed."""
    accepted, clients = is_true(logins["success"]), Numbering().add(as_hosts(logins["src_ip"]))
    hidden = ~is_present(logins["success"]) & ~is_present(logins["error_msg"])
    refused = is_present(logins["success"]) & ~accepted
    return accepted | (hidden & is_among(logins["service"], ("kerberos", "ntlm")) & ~np.isin(clients, clients[refused]))


def _person(account: str) -> str | None:
    return None if account.lower() in _NOBODY or _MACHINE_ACCOUNT.fullmatch(account) else account


def _machine(account: str) -> str | None:
    found = _MACHINE_ACCOUNT.fullmatch(account)
    return (found[1] or found[2] or "").lower() or None if found else None


def _looked_up_names(dns: pa.Table, finder: HostFinder) -> Iterator[_Claims]:
    lookups, hosts = answered_hosts(dns, finder)
    hosts[_is_netbios_group(dns)[lookups]] = MISSING
    names, services = (take(dns[column], lookups) for column in ("query", "service"))
    yield _Claims("name", hosts, plain_names(names), services, times_of(dns)[lookups])
    answered = to_numpy(pc.list_value_length(dns["answers"]), np.int64, 0) > 0
    reverse = _where(dns, answered & is_true(pc.ends_with(dns["query"], ".arpa", ignore_case=True)))
    answers = whole(reverse["answers"])
    last = take(answers.flatten(), np.cumsum(to_numpy(pc.list_value_length(answers), np.int64, 0)) - 1)
    hosts = finder.rows(parse_addresses(map_texts(reverse["query"], _reversed_address)))
    yield _Claims("name", hosts, plain_names(last), map_texts(last, lambda _: "reverse dns"), times_of(reverse))


def _is_netbios_group(dns: pa.Table) -> np.ndarray:
    """A host registers its workgroup's name as it does its own, but so do the others."""
    rows, is_group = np.flatnonzero(is_among(dns["service"], ("nbns",))), np.zeros(len(dns), bool)
    names, index = distinct(take(dns["query"], rows))
    owners, answers = list_items(take(dns["answers"], rows))
    holders = np.unique(pairs(index[owners], distinct(answers)[1]), axis=0)[:, 0].astype(np.int64)
    known = [name.lower() == "workgroup" or not name.isprintable() for name in names]
    is_group[rows] = ((np.bincount(holders, minlength=len(names)) > 1) | known)[index]
    return is_group


def _reversed_address(query: str) -> str | None:
    *digits, zone, _ = query.lower().split(".")
    with suppress(ValueError):
        return str(ip_address(".".join(digits[::-1]) if zone == "in-addr" else int("".join(digits[::-1]), 16)))
    return None
