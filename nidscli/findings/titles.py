"""A finding's first line."""

from ipaddress import ip_network

import numpy as np

from nidscli.features.booleans import subnets
from nidscli.findings.facts.names import called_names, tunnel_domains
from nidscli.findings.finding import UNSURE
from nidscli.findings.traffic import Traffic, service_name
from nidscli.flows.addresses import is_ipv4
from nidscli.text import amount, listing, shortened

_SUBNET_HOSTS = 4


def title(traffic: Traffic, unproven: bool) -> str:
    text = _stated(traffic) or _measured(traffic)
    if not unproven and traffic.incident.confidence >= UNSURE:
        return text
    return f"Possible {text if text[:2].isupper() else text[0].lower() + text[1:]}"


def _stated(traffic: Traffic) -> str | None:
    """A statement's own title, unless the finding is about more hosts than that is."""
    for statement in traffic.incident.statements:
        if len(statement.sources) >= len(traffic.sources) and len(statement.targets) >= len(traffic.targets):
            return statement.title
    return None


def _measured(traffic: Traffic) -> str:
    sources = _hosts(traffic, traffic.sources, traffic.source_flows)
    targets = _hosts(traffic, traffic.targets, traffic.target_flows)
    service = f" ({service_name(*traffic.main_service)})" if traffic.main_service else ""
    if traffic.incident.reflected:
        return f"Reflected flood on {targets} from {amount(len(traffic.sources), 'reflector')}{service}"
    if traffic.kind.pattern == "probe":
        if traffic.port_count > len(traffic.targets):
            return f"Scan of {amount(traffic.port_count, 'port')} on {targets} from {sources}"
        if len(traffic.targets) > 1:
            return f"Sweep of {targets}{service} from {sources}"
    if traffic.kind.calls_out:
        only_relays = 0 < len(traffic.relays) == len(traffic.targets)
        domains = tunnel_domains(traffic) if only_relays else []
        if names := domains or called_names(traffic):
            far_end = listing([shortened(names[0], 60)], len(names))
            if only_relays:
                targets = f"{far_end} through {targets}"
            elif len(traffic.targets) == 1:
                targets = f"{far_end} at {targets}"
            else:
                targets = f"{shortened(names[0], 60)} and {amount(len(traffic.targets) - 1, 'more server')}"
        elif only_relays:
            targets = f"an unknown end through {targets}"
    return traffic.kind.title.format(
        name=traffic.incident.attack_class, sources=sources, targets=targets, service=service
    )


def _hosts(traffic: Traffic, hosts: np.ndarray, flows: np.ndarray) -> str:
    if not len(hosts):
        return "unknown hosts"
    if len(hosts) == 1 or 2 * flows[0] > len(traffic):
        return listing(traffic.addresses(hosts[:1]), len(hosts))
    packed = traffic.store.hosts(hosts)
    if len(hosts) < _SUBNET_HOSTS or np.ptp(subnets(packed)):
        return amount(len(hosts), "host")
    subnet = ip_network((traffic.addresses(hosts[:1])[0], 24 if is_ipv4(packed)[0] else 64), strict=False)
    return f"{amount(len(hosts), 'host' if subnet.version == 4 else 'address')} in {subnet}"
