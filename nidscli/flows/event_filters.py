"""Choosing events by host and time."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_network

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, is_among, is_present
from nidscli.errors import NidsError
from nidscli.flows.accounting import Reading
from nidscli.flows.addresses import as_hosts, in_networks
from nidscli.flows.events import flow_rows, stack_events, times_of
from nidscli.flows.identities import addresses_named
from nidscli.flows.matching import HostFinder
from nidscli.flows.segments import Segment
from nidscli.flows.table import MISSING, FlowTable
from nidscli.protocols.events import ADDRESS, Events

EventFilter = Callable[[FlowTable, Events], Events]  # for the flows and events of any segment
_OF_IDENTITY = ("address", "sender", "login")  # these are judged together, and are few


def event_filter(reading: Reading, hosts: Sequence[str], since: datetime | None, until: datetime | None) -> EventFilter:
    """`hosts` are addresses, networks, or names of hosts and servers. An event is kept if any of them takes part."""
    period = since.timestamp() * 1000 if since else -np.inf, until.timestamp() * 1000 if until else np.inf
    if not hosts:
        return partial(_between, *period)
    networks, names, named = [], [], [np.zeros((0, 2), np.uint64)]
    for host in hosts:
        try:
            networks.append(ip_network(host.strip(), strict=False))
        except ValueError:
            names.append(host.lower())
            named.append(_addresses(reading, host))
    return partial(_of_hosts, networks, names, np.concatenate(named), period)


def _addresses(reading: Reading, name: str) -> np.ndarray:
    by_dns, is_server = zip(*reading.tasks.map(partial(_in_segment, name), reading.segments), strict=True)
    stacked = stack_events(segment.events(_OF_IDENTITY) for segment in reading.segments)
    in_order = {key: part.take(from_numpy(np.argsort(times_of(part), kind="stable"))) for key, part in stacked.items()}
    if not len(found := np.concatenate([addresses_named(in_order, name), *by_dns])) and not any(is_server):
        raise NidsError(f"--host: {name!r} is not an address, and no host in the input has that name")
    return found


def _in_segment(name: str, segment: Segment) -> tuple[np.ndarray, bool]:
    is_server = is_among(segment.flows().text("server_name"), [name.lower()]).any()
    return addresses_named(segment.events(["dns"]), name), bool(is_server)


def _between(start: float, end: float, table: FlowTable, events: Events) -> Events:
    kept = {}
    for event_type, part in events.items():
        first, last = np.searchsorted(times_of(part), start), np.searchsorted(times_of(part), end, side="right")
        kept[event_type] = part.slice(first, last - first)
    return {event_type: part for event_type, part in kept.items() if len(part)}


def _of_hosts(
    networks: Sequence[IPv4Network | IPv6Network],
    names: Sequence[str],
    named: np.ndarray,
    period: tuple[float, float],
    table: FlowTable,
    events: Events,
) -> Events:
    finder, flows = HostFinder(named), np.append(is_among(table.text("server_name"), names), False)

    def taking_part(addresses: pa.ChunkedArray) -> np.ndarray:
        return in_networks(as_hosts(addresses), networks) & is_present(addresses) | (finder.rows(addresses) != MISSING)

    kept = {}
    for event_type, part in events.items():
        wanted = np.logical_or.reduce([taking_part(column) for column in part.columns if column.type == ADDRESS])
        kept[event_type] = part.filter(from_numpy(wanted | flows[flow_rows(part)]))
    return _between(*period, table, kept)
