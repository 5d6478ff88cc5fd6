"""Who is on the network."""

from datetime import datetime
from ipaddress import ip_network

import numpy as np
from pydantic import Field

from nidscli.findings.finding import Identity, moment
from nidscli.findings.grouping import rows_by_group
from nidscli.findings.identity import identities
from nidscli.flows.addresses import in_networks
from nidscli.flows.identities import host_identities
from nidscli.flows.table import ACK, FIRST_SEEN, LAST_SEEN, MISSING, RST, SYN, TCP, UDP
from nidscli.hunting.groups import distinct_count, largest, total
from nidscli.hunting.services import services_of
from nidscli.hunting.survey import Survey
from nidscli.store.memory import Store

_MOST_SERVICES = 10
_NEVER = np.iinfo(np.int64).max


_NO_ADDRESS_YET = (ip_network("0.0.0.0"), ip_network("::"))


class Machine(Identity):
    first_seen: datetime | None
    last_seen: datetime | None
    services: list[str] = Field(description="Up to ten ports on which it answered, busiest first.")
    service_count: int
    peers: int
    flows_opened: int
    flows_received: int
    bytes_sent: int
    bytes_received: int


def add_hosts_without_flows(store: Store) -> None:
    """Those that only spoke ARP."""
    store.host_ids([address for address in set(store.events("address").values("address")) if address])


def present_hosts(survey: Survey, outside_too: bool) -> np.ndarray:
    """A mask of those that sent anything and are at home or on the link; if there are none, of all that sent."""
    store = survey.store
    sent, on_link = np.zeros((2, store.host_count + 1), bool)
    sent[store.column("src_ip")] = sent[store.column("dst_ip", store.column("dst2src_packets") != 0)] = True
    frames = {name: events for name, events in store.event_tables().items() if name in ("address", "sender")}
    on_link[list(host_identities(frames, store.hosts()))] = True
    inside = (sent[:-1] & survey.home) | on_link[:-1]
    present = inside if inside.any() and not outside_too else inside | sent[:-1]
    return present & ~in_networks(store.hosts(), _NO_ADDRESS_YET)


def describe_machines(survey: Survey, chosen: np.ndarray, top: int) -> list[Machine]:
    """The `top` busiest of a mask of hosts."""
    store, count = survey.store, survey.store.host_count + 1  # the first is for a missing address
    client, server = (store.column(end) + 1 for end in ("src_ip", "dst_ip"))
    forth, back = store.column("src2dst_bytes"), store.column("dst2src_bytes")
    sent = (total(client, forth, count) + total(server, back, count))[1:]
    received = (total(client, back, count) + total(server, forth, count))[1:]
    hosts = np.flatnonzero(chosen)
    hosts = hosts[np.argsort(-(sent + received)[hosts], kind="stable")][:top]

    places = np.full(count, -1)
    places[hosts + 1] = np.arange(len(hosts))
    as_client, as_server = np.flatnonzero(places[client] >= 0), np.flatnonzero(places[server] >= 0)
    flows, place = np.append(as_client, as_server), np.append(places[client[as_client]], places[server[as_server]])
    peers = distinct_count(place, np.append(server[as_client], client[as_server]), len(hosts))
    starts = store.column(FIRST_SEEN, flows)
    first = -largest(place, np.where(starts == MISSING, -_NEVER, -starts), len(hosts), -_NEVER)
    last = largest(place, store.column(LAST_SEEN, flows), len(hosts))
    served = dict(rows_by_group(np.where(_was_served(store), places[server], -1)))
    who = identities(store, survey.home, addresses := store.addresses(hosts))
    machines = []
    for at, (host, address) in enumerate(zip(hosts.tolist(), addresses, strict=True)):
        services, service_count = services_of(store, served[at], _MOST_SERVICES) if at in served else ([], 0)
        machine = Machine(
            **dict(who[address]),
            first_seen=moment(MISSING if first[at] == _NEVER else first[at]),
            last_seen=moment(last[at]),
            services=services,
            service_count=service_count,
            peers=int(peers[at]),
            flows_opened=int(store.load.opened[host]),
            flows_received=int(store.load.received[host]),
            bytes_sent=int(sent[host]),
            bytes_received=int(received[host]),
        )
        machines.append(machine)
    return machines


def _was_served(store: Store) -> np.ndarray:
    """The port was open: it answered, and with more than a reset."""
    protocol, flags, packets = map(store.column, ("protocol", "dst2src_tcp_flags", "dst2src_packets"))
    accepted = np.where(flags > 0, (flags & SYN != 0) | (flags & ~(ACK | RST) != 0), packets > 1)
    return (protocol == TCP) & accepted | (protocol == UDP) & (packets > 0)
