"""Choosing events by host and time."""

from collections.abc import Sequence
from datetime import datetime
from ipaddress import ip_network

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, is_among, is_present
from nidscli.errors import NidsError
from nidscli.flows.addresses import as_hosts, in_networks
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.identities import hosts_named
from nidscli.flows.matching import HostFinder
from nidscli.flows.table import MISSING, FlowTable
from nidscli.protocols.events import ADDRESS, Events


def between(events: Events, since: datetime | None, until: datetime | None) -> Events:
    start, end = since.timestamp() * 1000 if since else -np.inf, until.timestamp() * 1000 if until else np.inf
    kept = {}
    for event_type, part in events.items():
        first, last = np.searchsorted(times_of(part), start), np.searchsorted(times_of(part), end, side="right")
        kept[event_type] = part.slice(first, last - first)
    return {event_type: part for event_type, part in kept.items() if len(part)}


def of_hosts(table: FlowTable, events: Events, hosts: Sequence[str]) -> Events:
    """The events in which any of these takes part: addresses, networks, or names of hosts and servers."""
    networks, named, flows = [], [np.zeros(0, np.int64)], np.zeros(len(table) + 1, bool)
    for host in hosts:
        try:
            networks.append(ip_network(host.strip(), strict=False))
        except ValueError:
            its_flows = is_among(table.text("server_name"), [host.lower()])
            named.append(hosts_named(events, table.hosts, host))
            if not len(named[-1]) and not its_flows.any():
                raise NidsError(f"--host: {host!r} is not an address, and no host in the input has that name") from None
            flows[:-1] |= its_flows
    finder = HostFinder(table.hosts[np.unique(np.concatenate(named))])

    def taking_part(addresses: pa.ChunkedArray) -> np.ndarray:
        return (in_networks(as_hosts(addresses), networks) & is_present(addresses)) | (
            finder.rows(addresses) != MISSING
        )

    kept = {}
    for event_type, part in events.items():
        wanted = np.logical_or.reduce([taking_part(column) for column in part.columns if column.type == ADDRESS])
        kept[event_type] = part.filter(from_numpy(wanted | flows[flow_rows(part)]))
    return {event_type: part for event_type, part in kept.items() if len(part)}
