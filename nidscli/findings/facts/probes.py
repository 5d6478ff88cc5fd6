"""What a scan learnt, and what a reflected flood's replies were about."""

import numpy as np

from nidscli.findings.facts.names import asked_names
from nidscli.findings.facts.told import Told, first_of_each_value, some
from nidscli.findings.facts.web import tell_tool
from nidscli.findings.traffic import Traffic, service_name
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, PSH, SYN, TCP, UDP
from nidscli.text import listing

_MOST_PORTS, _MOST_HOSTS = 10, 3
_UNREACHABLE, _UNREACHABLE_V6 = 3, 1  # ICMP types


def tell_open_ports(traffic: Traffic) -> Told:
    """A target that answers a SYN with its own is listening."""
    if not len(traffic):
        return Told()
    answered = np.maximum(traffic["dst2src_tcp_flags"], 0) & (SYN | ACK) == SYN | ACK
    if not (answered := answered & (traffic["protocol"] == TCP) & (traffic["dst_port"] >= 0)).any():
        return _tell_live_hosts(traffic)
    ports, hosts = np.unique(traffic["dst_port"][answered]), np.unique(traffic.incident.targets[answered])
    services = listing([service_name(TCP, port) for port in ports[:_MOST_PORTS].tolist()], len(ports))
    hosts = hosts[hosts >= 0] if len(traffic.targets) > 1 else hosts[:0]
    where = f" on {listing(traffic.addresses(hosts[:_MOST_HOSTS]), len(hosts))}" if len(hosts) else ""
    return Told([f"It found {services} open{where}."])


def _tell_live_hosts(traffic: Traffic) -> Told:
    targets = traffic.incident.targets
    if len(traffic.targets) < 2 or not len(
        live := np.unique(targets[(traffic["dst2src_packets"] > 0) & (targets >= 0)])
    ):
        return Told()
    return Told([f"It got answers from {listing(traffic.addresses(live[:_MOST_HOSTS]), len(live))}."])


def icmp_refusals(traffic: Traffic) -> int:
    """A closed UDP port answers with "unreachable", which is a flow of its own."""
    if traffic.kind.pattern != "probe" or not (traffic["protocol"] == UDP).any():
        return 0
    store = traffic.store
    back = store.flows_to(traffic.sources)
    flows = store.flows(back, ("protocol", "icmp_type", "src_ip", "src2dst_packets", FIRST_SEEN, LAST_SEEN))
    refusals = flows["icmp_type"] == np.where(flows["protocol"] == ICMPV6, _UNREACHABLE_V6, _UNREACHABLE)
    start, end = traffic.period
    refusals &= (flows[LAST_SEEN] >= start) & (flows[FIRST_SEEN] <= end) & np.isin(flows["src_ip"], traffic.targets)
    return int(np.maximum(flows["src2dst_packets"][refusals], 0).sum())


def tell_probes(traffic: Traffic) -> Told:
    """By what means it scanned, commonest first."""
    protocol, sent = traffic["protocol"], traffic["src2dst_tcp_flags"]
    tcp, opened = (protocol == TCP) & (sent >= 0), sent & SYN != 0
    kinds = {
        "TCP SYN": tcp & opened,
        "TCP ACK": tcp & ~opened & (sent & (ACK | FIN | PSH) == ACK),
        "TCP FIN": tcp & ~opened & (sent & (ACK | FIN | PSH) == FIN),
        "TCP Xmas": tcp & ~opened & (sent & (ACK | FIN | PSH) == FIN | PSH),
        "UDP": protocol == UDP,
        "ICMP": (protocol == ICMP) | (protocol == ICMPV6),
    }
    counts = {name: count for name, flows in kinds.items() if (count := np.count_nonzero(flows))}
    used = [f"{name} ({counts[name]:,})" for name in sorted(counts, key=lambda name: -counts[name])]
    # A plain SYN scan is what a reader assumes.
    reasons = [f"Its probes were {listing(used)}."] * bool(counts.keys() - {"TCP SYN"} and len(counts) > 1)
    reasons += [
        f"Its probes were {name}." for name in counts if len(counts) == 1 and name not in ("TCP SYN", "UDP", "ICMP")
    ]
    http = traffic.events("http")
    return Told(reasons + tell_tool(http), [first_of_each_value(http, "uri")])


def tell_reflected_names(traffic: Traffic) -> Told:
    if not (names := [name for name in asked_names(traffic) if name]):
        return Told()
    return Told([f"The DNS replies were about {some(names)}."], [first_of_each_value(traffic.events("dns"), "query")])
