"""Which hosts are the user's own. Unless told: the private ranges, and the public addresses that the input is about."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

import numpy as np

from nidscli.features.booleans import subnets
from nidscli.flows.addresses import PRIVATE_NETWORKS, as_hosts, in_networks, is_ipv4, unpack_address
from nidscli.flows.table import TCP
from nidscli.store.memory import Store
from nidscli.text import listing

Network = IPv4Network | IPv6Network

_NO_PUBLIC_HOST = (
    *PRIVATE_NETWORKS,
    *map(ip_network, ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8")),
)
_FAR_PEERS = 10  # a host whose peers are in so many distant networks is where the sensor is
_COVERED, _IN_TRANSIT = 0.8, 0.1  # of the flows between public hosts: those that hubs take part in; those between hubs
_MOST_NETWORKS = 1024
# Only a host on the link sends these about its own address. A reply may come from a router on another's behalf.
_FIRSTHAND = {"arp": ["request"], "dhcp": ["ack"], "ndp": ["solicitation", "router_solicitation"]}


def home_hosts(store: Store, stated: Sequence[Network]) -> np.ndarray:
    """A mask of the hosts. `stated` is the tuple PRIVATE_NETWORKS where the user named none, and else a list."""
    return in_networks(store.hosts(), [*stated, *inferred_networks(store, stated)])


def inferred_networks(store: Store, stated: Sequence[Network]) -> list[Network]:
    return store.cached(_public_home) if stated == PRIVATE_NETWORKS else []


def tell_inferred(networks: Sequence[Network]) -> list[str]:
    shown = [str(one.network_address if one.num_addresses == 1 else one) for one in networks[:3]]
    sentence = f"The traffic suggests that your network includes {listing(shown, len(networks))}. --home-net sets it."
    return [sentence] * bool(networks)


def _public_home(store: Store) -> list[Network]:
    hosts = np.unique(np.concatenate([_on_link(store), _hubs(store.even_sample)]), axis=0)
    if not len(hosts := hosts[~in_networks(hosts, _NO_PUBLIC_HOST)]):
        return []
    # A lone IPv4 address may have other tenants for neighbours. An IPv6 host uses many addresses of its /64.
    _, firsts, counts = np.unique(subnets(hosts), return_index=True, return_counts=True)
    busiest = np.argsort(-counts, kind="stable")[:_MOST_NETWORKS]
    return [
        ip_network((address, 64 if address.version == 6 else 24 if count > 1 else 32), strict=False)
        for address, count in zip(map(unpack_address, hosts[firsts[busiest]]), counts[busiest].tolist(), strict=True)
    ]


def _on_link(store: Store) -> np.ndarray:
    events, found = store.events("address"), [np.zeros((0, 2), np.uint64)]
    for service, actions in _FIRSTHAND.items() if events else ():
        addresses = events.where("service", [service]).where("action", actions).column("address")
        found.append(as_hosts(addresses.drop_null().unique()))
    return np.concatenate(found)


def _hubs(store: Store) -> np.ndarray:
    """The public hosts that talk with many distant networks, if nearly all public traffic is theirs.

    Only flows in which both ends took part count, since any address can be forged. A backbone has no such hosts.
    """
    public = np.append(~in_networks(store.hosts(), _NO_PUBLIC_HOST), False)
    rows = np.flatnonzero(public[store.column("src_ip")] & public[store.column("dst_ip")])
    least = np.where(store.column("protocol", rows) == TCP, 2, 1)
    rows = rows[(store.column("dst2src_packets", rows) > 0) & (store.column("src2dst_packets", rows) >= least)]
    ends = np.array([store.column("src_ip", rows), store.column("dst_ip", rows)], np.int64)
    if len(rows) < _FAR_PEERS:
        return store.hosts(ends[0, :0])
    region = _regions(store.hosts())
    peers = np.unique(ends.ravel() << 32 | region[ends[::-1].ravel()]) >> 32
    hubs = np.flatnonzero(np.bincount(peers) >= _FAR_PEERS)
    subnet = subnets(store.hosts())
    near = np.isin(subnet[ends], subnet[hubs])
    in_transit = near.all(axis=0) & (region[ends[0]] != region[ends[1]])
    is_site = near.any(axis=0).mean() >= _COVERED and in_transit.mean() <= _IN_TRANSIT
    return store.hosts(hubs if is_site else hubs[:0])


def _regions(hosts: np.ndarray) -> np.ndarray:
    """A number for each host's /16 or /32."""
    prefixes = np.where(is_ipv4(hosts), hosts[:, 1] >> np.uint64(16), hosts[:, 0] >> np.uint64(32) << np.uint64(32))
    return np.unique_inverse(prefixes).inverse_indices
