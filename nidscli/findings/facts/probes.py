"""What a scan learnt, and what a reflected flood's replies were about."""

import numpy as np

from nidscli.findings.facts.names import asked_names
from nidscli.findings.facts.told import Told, first_of_each_value, some
from nidscli.findings.traffic import Traffic, service_name
from nidscli.flows.table import ACK, SYN, TCP
from nidscli.text import listing

_MOST_PORTS, _MOST_HOSTS = 10, 3


def tell_open_ports(traffic: Traffic) -> Told:
    """A target that answers a SYN with its own is listening."""
    if not len(traffic):
        return Told()
    answered = np.maximum(traffic["dst2src_tcp_flags"], 0) & (SYN | ACK) == SYN | ACK
    if not (answered := answered & (traffic["protocol"] == TCP) & (traffic["dst_port"] >= 0)).any():
        return Told()
    ports, hosts = np.unique(traffic["dst_port"][answered]), np.unique(traffic.incident.targets[answered])
    services = listing([service_name(TCP, port) for port in ports[:_MOST_PORTS].tolist()], len(ports))
    hosts = hosts[hosts >= 0] if len(traffic.targets) > 1 else hosts[:0]
    where = f" on {listing(traffic.addresses(hosts[:_MOST_HOSTS]), len(hosts))}" if len(hosts) else ""
    return Told([f"It found {services} open{where}."])


def tell_reflected_names(traffic: Traffic) -> Told:
    if not (names := [name for name in asked_names(traffic) if name]):
        return Told()
    return Told([f"The DNS replies were about {some(names)}."], [first_of_each_value(traffic.events("dns"), "query")])
