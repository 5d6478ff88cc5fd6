"""The flows and events of one incident, and the figures that are told of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from ipaddress import IPv4Network, IPv6Network
from operator import or_
from typing import Any, TypeVar

import numpy as np

from nidscli.features.booleans import is_set
from nidscli.features.extraction import Features
from nidscli.findings.incident import Incident
from nidscli.findings.tallies import distinct_values, tally
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING, TCP, UDP
from nidscli.store.events import EventSet
from nidscli.store.memory import Store

Derived = TypeVar("Derived")
SCTP = 132
_RELAYED = 0.1  # of the flows to a resolver or a proxy, at the least
PORT_PROTOCOLS = (TCP, UDP, SCTP)
PROTOCOL_NAMES = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmpv6", SCTP: "sctp"}


def protocol_name(protocol: int) -> str:
    return PROTOCOL_NAMES.get(protocol, f"protocol {protocol}")


def service_name(protocol: int, port: int) -> str:
    return f"{port}/{protocol_name(protocol)}" if port else protocol_name(protocol)


@dataclass(frozen=True)
class Site:
    """What is known of the network that was scanned."""

    store: Store
    features: Features
    home: np.ndarray  # for each host, whether it is in the home network
    zone: str = "UTC"  # what is written after a time
    inferred_home: Sequence[IPv4Network | IPv6Network] = ()
    _derived: dict[Callable[["Site"], Any], Any] = field(default_factory=dict)

    def cached(self, derive: Callable[["Site"], Derived]) -> Derived:
        """`derive(site)`, computed once for all findings."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]


class Traffic:
    """Columns are fetched when asked for and not kept, since an incident may hold a million flows.

    It may hold only a sample (`is_sample`). Its length, hosts and columns are then the sample's, and good for shares;
    the counts, totals and period are those of all its flows.
    """

    def __init__(self, incident: Incident, site: Site) -> None:
        self.incident, self.site, self.store = incident, site, site.store
        self.rows, self.kind = incident.rows, incident.kind
        self.sources, self.source_flows = self._hosts("sources")
        self.targets, self.target_flows = self._hosts("targets")
        totals, self.is_sample = incident.totals, incident.totals is not None
        self.flow_count = totals.flows if totals else len(self.rows)
        self.source_count = max(len(self.sources), totals.sources if totals else 0)
        self.target_count = max(len(self.targets), totals.targets if totals else 0)

    def _hosts(self, role: str) -> tuple[np.ndarray, np.ndarray]:
        """Busiest first. A statement knows its hosts better than its flows do, which may go to a group address."""
        hosts, flows = tally(getattr(self.incident, role))
        if not self.incident.statements:
            return hosts, flows
        named = dict.fromkeys(address for one in self.incident.statements for address in getattr(one, role))
        stated = self.store.host_ids(list(named))
        kept = np.isin(hosts, stated) | self.incident.by_model
        flowless = stated[~np.isin(stated, hosts)]
        return np.append(hosts[kept], flowless), np.append(flows[kept], np.zeros(len(flowless), int))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.store.column(name, self.rows)

    def events(self, event_type: str) -> EventSet:
        stated = (some for one in self.incident.statements for some in one.events if some.event_type == event_type)
        return reduce(or_, stated, self.store.events(event_type, flow=self.rows))

    def share(self, boolean_feature: str) -> float:
        return np.count_nonzero(is_set(self._booleans, boolean_feature)) / len(self)

    def total(self, *names: str) -> int:
        if totals := self.incident.totals:
            return sum(totals.sums[name] for name in names)
        return sum(int(np.maximum(self[name], 0).sum()) for name in names)

    def addresses(self, hosts: np.ndarray) -> list[str]:
        return self.store.addresses(hosts)

    @cached_property
    def _booleans(self) -> np.ndarray:
        return self.site.features.booleans[:, self.rows]

    @cached_property
    def flowless_times(self) -> np.ndarray:
        """Of the statements' events that are not in its flows, such as ARP's."""
        stated = [some for one in self.incident.statements for some in one.events]
        times = [some.numbers("time_ms")[(some.numbers("flow") == MISSING) | (not len(self))] for some in stated]
        return np.concatenate([np.zeros(0, np.int64), *times])

    @cached_property
    def period(self) -> tuple[int, int]:
        """The first and last time in milliseconds, or MISSING."""
        if self.incident.totals and (period := self.incident.totals.period):
            return int(self.flowless_times.min(initial=period[0])), int(self.flowless_times.max(initial=period[1]))
        starts = np.append(self[FIRST_SEEN], self.flowless_times) if self.incident.statements else self[FIRST_SEEN]
        if not len(starts := starts[starts != MISSING]):
            return MISSING, MISSING
        return int(starts.min()), int(self[LAST_SEEN].max(initial=starts.max()))

    @property
    def length_ms(self) -> int | None:
        return None if self.period[0] == MISSING else self.period[1] - self.period[0]

    @cached_property
    def services(self) -> tuple[np.ndarray, np.ndarray]:
        """`tally` of protocol << 16 | port: the target's port, or for reflection the reflectors'."""
        port = np.maximum(self["src_port" if self.incident.reflected else "dst_port"], 0)
        return tally(self["protocol"].astype(np.int32) << 16 | port)

    @property
    def main_service(self) -> tuple[int, int] | None:
        """The protocol and port of most of the flows, if there is one."""
        services, counts = self.services
        return divmod(int(services[0]), 1 << 16) if len(services) and 2 * counts[0] > len(self) else None

    @cached_property
    def port_count(self) -> int:
        if self.incident.totals:
            return self.incident.totals.ports
        return int(np.count_nonzero(distinct_values(self.services[0] & 0xFFFF)))

    @cached_property
    def relays(self) -> np.ndarray:
        """The resolvers and proxies through which a compromised host called out."""
        if not self.kind.calls_out:
            return self.targets[:0]
        services, service = self.store.coded("service", self.rows)
        other = np.array([name not in ("", "dns") for name in services])[service]
        relayed = (self["dst_port"] == 53) & ~other
        if http := self.events("http"):
            uris, uri = http.coded("uri")
            whole_url = np.array(["://" in text[:8] for text in uris])[uri] & (http.numbers("dst_port") != 80)
            proxied = http[whole_url] | http.where("method", ["CONNECT"])
            # Some programs give the whole URL to the server itself.
            ends = zip(proxied.values("host"), proxied.values("dst_ip"), strict=True)
            proxied = proxied[np.array([(host or "").partition(":")[0] != address for host, address in ends], bool)]
            relayed |= np.isin(self.rows, proxied.numbers("flow"))
        hosts, flows = tally(self.incident.targets[relayed])  # a stray question to a server does not make it one
        all_flows = dict(zip(self.targets.tolist(), self.target_flows.tolist(), strict=True))
        often = [count >= _RELAYED * all_flows.get(host, 0) for host, count in zip(hosts.tolist(), flows, strict=True)]
        return self.targets[np.isin(self.targets, hosts[np.array(often, bool)])]
