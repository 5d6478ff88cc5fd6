"""A conversation is all that one client had with one port of one destination, which is a name where one is known."""

from functools import cached_property

import numpy as np

from nidscli.features.services import SERVICE, service_of
from nidscli.flows.addresses import GROUP_NETWORKS, in_networks
from nidscli.flows.table import DIRECTIONS, FIRST_SEEN, ICMPV6, LAST_SEEN, MISSING, PSH, TCP
from nidscli.hunting.connections import join_connections
from nidscli.hunting.contacts import find_contacts
from nidscli.hunting.groups import distinct_count, first_rows, largest, numbered, total
from nidscli.hunting.rhythm import FEWEST_BEATS, Rhythm, measure_rhythm
from nidscli.store.memory import Store

_ROUTINE_SERVICES = [SERVICE[name] for name in ("dns", "discovery", "housekeeping")]
_TCP_HEADERS, _UDP_HEADERS = 52, 28  # with IPv4's, and TCP's timestamps
_LONGEST_TCP_HEADERS = 72  # with those of IPv6
_ROTATING_NAMES, _MANY_NAMES = 3, 20
_ADDRESS, _NAME, _DOMAIN, _ADDRESS_OF_NAMES = range(4)  # in the lowest bits of a destination


class Conversations:
    """Each array has an entry for each conversation. `members` are its contacts, and `numbers` say whose each is."""

    def __init__(self, store: Store, home: np.ndarray, by_address_too: bool = False) -> None:
        """With `by_address_too`, an address that a client called by several names is one more conversation."""
        self.store, self.home = store, np.append(home, False)  # the last is for a missing address
        self.contacts, self.connections = (contacts := find_contacts(store, home)), join_connections(store)
        client, server = (store.column(end, contacts.flow).astype(np.int64) for end in ("src_ip", "dst_ip"))
        service = store.column("protocol", contacts.flow).astype(np.int64) << 16 & 0xFF0000
        service |= store.column("dst_port", contacts.flow) & 0xFFFF
        address, names = server << 2 | _ADDRESS, contacts.names
        name, domain = (number.astype(np.int64) << 2 for number in (contacts.texts.index, names.domain))
        by_domain = contacts.is_lookup | _is_one_of_many_names(client, name, domain) & ~names.popular & ~names.hosted
        destination = np.where(contacts.named, np.where(by_domain, domain | _DOMAIN, name | _NAME), address)
        owner = np.where(contacts.named & ~names.hosted, domain | _DOMAIN, destination)

        self.members, caller = np.arange(len(client)), client << 24 | service
        if by_address_too:
            channel = numbered(caller, address)
            rotates = distinct_count(channel, destination, len(channel))[channel] >= _ROTATING_NAMES
            self.members = np.append(self.members, again := np.flatnonzero(rotates & ~contacts.relayed))
            destination = np.append(destination, address[again] | _ADDRESS_OF_NAMES)
        self.numbers, self.flows = numbered(caller[self.members], destination), contacts.flow[self.members]
        firsts = self.members[places := first_rows(self.numbers)]
        self.client, self.server, self.service = client[firsts], server[firsts], service[firsts]
        self.by_address = destination[places] & 3 == _ADDRESS_OF_NAMES
        self.named, self.relayed = contacts.named[firsts] & ~self.by_address, contacts.relayed[firsts]
        self.owner = numbered(np.where(self.by_address, address[firsts], owner[firsts]), np.zeros_like(firsts))

    def __len__(self) -> int:
        return len(self.client)

    def sum(self, by_flow: np.ndarray) -> np.ndarray:
        return total(self.numbers, by_flow[self.flows] * self.contacts.share[self.members], len(self))

    def mean(self, by_contact: np.ndarray) -> np.ndarray:
        return total(self.numbers, by_contact[self.members], len(self)) / np.bincount(self.numbers)

    def largest(self, by_flow: np.ndarray) -> np.ndarray:
        return largest(self.numbers, by_flow[self.flows], len(self))

    @cached_property
    def duration_ms(self) -> np.ndarray:
        """Of its longest connection."""
        return self.largest(self.connections.duration_ms)

    @cached_property
    def uploaded(self) -> np.ndarray:
        """The client's bytes less headers, so that the ACKs of a download are no upload."""
        headers = np.where(self.store.column("protocol") == TCP, _TCP_HEADERS, _UDP_HEADERS)
        packets = np.maximum(self.store.column("src2dst_packets"), 0)
        return self.sum(self.store.column("src2dst_bytes") - headers * packets)

    @cached_property
    def answered(self) -> np.ndarray:
        """The share of its contacts that were answered, and over TCP carried data."""
        column = self.store.column
        has_data = (column("protocol") != TCP) | (column("src2dst_packets") == MISSING)
        for way in DIRECTIONS:
            pushed = np.maximum(column(f"{way}_tcp_flags"), 0) & PSH != 0
            has_data |= pushed | (column(f"{way}_bytes") > _LONGEST_TCP_HEADERS * column(f"{way}_packets"))
        return self.mean((has_data & (column("dst2src_packets") != 0))[self.contacts.flow])

    @cached_property
    def leaves_home(self) -> np.ndarray:
        return self.relayed | ~(self.home[self.server] | self._to_group)

    @cached_property
    def is_routine(self) -> np.ndarray:
        """Time, name and address services, and announcements to a group."""
        by_port = np.isin(service_of(self.service & 0xFFFF), _ROUTINE_SERVICES) & ~self.relayed
        return by_port | self._to_group | (self.service >> 16 == ICMPV6) & self.home[self.server]

    @cached_property
    def _to_group(self) -> np.ndarray:
        return np.append(in_networks(self.store.hosts(), GROUP_NETWORKS), False)[self.server]

    @cached_property
    def clients(self) -> np.ndarray:
        """How many hosts called its destination's domain or address."""
        return distinct_count(self.owner, self.client, len(self))[self.owner]

    @cached_property
    def rhythm(self) -> Rhythm:
        time_ms = self.contacts.time_ms[self.members]
        is_beat = ~(self.connections.is_cut_off[self.flows] & (time_ms == self.store.column(FIRST_SEEN, self.flows)))
        return measure_rhythm(self.numbers[is_beat], time_ms[is_beat], len(self))

    @cached_property
    def observed_ms(self) -> int:
        """How long the input lasts, but for a few stray times."""
        starts, ends = (times[times != MISSING] for times in map(self.store.column, (FIRST_SEEN, LAST_SEEN)))
        return max(int(np.quantile(ends, 0.999) - np.quantile(starts, 0.001)), 1) if len(starts) and len(ends) else 1


def _is_one_of_many_names(client: np.ndarray, name: np.ndarray, domain: np.ndarray) -> np.ndarray:
    """The client hardly repeats the name, and calls many others under its domain."""
    by_name, by_domain = numbered(client, name), numbered(client, domain)
    names = np.bincount(by_domain[first_rows(by_name)])[by_domain]
    return (names >= _MANY_NAMES) & (np.bincount(by_name)[by_name] < FEWEST_BEATS)
