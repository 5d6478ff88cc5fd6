"""A finding's first line."""

from ipaddress import ip_network

import numpy as np

from nidscli.features.booleans import subnets
from nidscli.findings.facts.calling_out import bystanders
from nidscli.findings.facts.names import asked_names, called_names, tunnel_domains
from nidscli.findings.facts.told import held
from nidscli.findings.finding import UNSURE
from nidscli.findings.traffic import Traffic, service_name
from nidscli.flows.addresses import is_ipv4
from nidscli.text import amount, listing, shortened

FAINT = 0.01  # a confidence, below which a lead is only the next most unusual thing, and no attack is named
HEDGES = ("Possible", "Suspected")
_SUBNET_HOSTS = 4
_OF_A_SHELL = 0.25  # the share of its flows from which a finding is named for one
_OPENINGS = ("client_opens_as_shell", "server_opens_as_shell", "opens_with_command", "opens_with_program")
# The protocol features that bear a class out. A scan or a flood is borne out by its counts.
_BORNE_OUT_BY = {
    "bruteforce": ("login_refused",),
    "webattack": ("injections", "http_probes", "http_uploads_script"),
    "lateral": ("smb_admin_write", "rpc_service", "rpc_task", "rpc_wmi", "rpc_replication", *_OPENINGS),
    "botnet": _OPENINGS,
}


def title(traffic: Traffic, unproven: bool) -> str:
    """It says no more than is known: what only the model believes is suspected, and what it doubts is possible."""
    if unproven and traffic.incident.confidence < FAINT:
        return _without_verdict(traffic)
    text = _stated(traffic) or _measured(traffic)
    if unproven or traffic.incident.confidence < UNSURE:
        return _hedged(HEDGES[0], text)
    return text if _is_borne_out(traffic) else _hedged(HEDGES[1], text)


def _hedged(hedge: str, text: str) -> str:
    return f"{hedge} {text if text[:2].isupper() else text[0].lower() + text[1:]}"


def _is_borne_out(traffic: Traffic) -> bool:
    if traffic.incident.statements or traffic.kind.pattern in ("probe", "flood"):
        return True
    if traffic.kind.name == "tunnel":
        return bool(tunnel_domains(traffic))
    return traffic.kind.name in _BORNE_OUT_BY and any(held(traffic, _BORNE_OUT_BY[traffic.kind.name]).values())


def _without_verdict(traffic: Traffic) -> str:
    sources = _hosts(traffic, traffic.sources, traffic.source_flows, traffic.source_count)
    targets = _hosts(traffic, traffic.targets, traffic.target_flows, traffic.target_count)
    if len(traffic.targets) == 1 and not len(traffic.relays) and "." in (name := next(iter(called_names(traffic)), "")):
        targets = f"{shortened(name, 60)} at {targets}"
    return f"Traffic from {sources} to {targets}{_service(traffic)}"


def _service(traffic: Traffic) -> str:
    return f" ({service_name(*traffic.main_service)})" if traffic.main_service else ""


def _stated(traffic: Traffic) -> str | None:
    """A statement's own title, unless the finding is about more hosts than that is."""
    for statement in traffic.incident.statements:
        if len(statement.sources) >= len(traffic.sources) and len(statement.targets) >= len(traffic.targets):
            return statement.title
    return None


def _measured(traffic: Traffic) -> str:
    sources = _hosts(traffic, traffic.sources, traffic.source_flows, traffic.source_count)
    targets = _hosts(traffic, traffic.targets, traffic.target_flows, traffic.target_count)
    service = _service(traffic)
    if traffic.incident.reflected:
        return f"Reflected flood on {targets} from {amount(traffic.source_count, 'reflector')}{service}"
    if traffic.kind.pattern == "probe":
        if traffic.port_count > traffic.target_count:
            return f"Scan of {amount(traffic.port_count, 'port')} on {targets} from {sources}"
        if len(traffic.targets) > 1:
            return f"Sweep of {targets}{service} from {sources}"
    if traffic.kind.name in ("botnet", "lateral") and len(traffic.targets) == 1:
        reverse, bound = held(traffic, _OPENINGS[:2]).values()
        if reverse >= _OF_A_SHELL:
            return f"Reverse shell from {sources} to {targets}{service}"
        if bound >= _OF_A_SHELL:
            return f"Shell on {targets}{service}, used from {sources}"
    if traffic.kind.calls_out:
        targets = _far_end(traffic, targets)
        service = _service_at_the_end(traffic)
    return traffic.kind.title.format(
        name=traffic.incident.attack_class, sources=sources, targets=targets, service=service
    )


def _ends(traffic: Traffic) -> np.ndarray:
    """The targets but for relays and, if that leaves any, but for a spam bot's victims."""
    direct = traffic.targets[~np.isin(traffic.targets, traffic.relays)]
    return own if len(own := direct[~np.isin(direct, bystanders(traffic))]) else direct


def _service_at_the_end(traffic: Traffic) -> str:
    """Several servers each have their own, and the look-ups of a server's name are not its service."""
    if len(ends := _ends(traffic)) > 1:
        return ""
    if not len(ends) or len(traffic.targets) == 1:
        return _service(traffic)
    calls = traffic.incident.targets == ends[0]
    services = np.unique(np.column_stack([traffic["protocol"][calls], traffic["dst_port"][calls].clip(0)]), axis=0)
    return f" ({service_name(*services[0].tolist())})" if len(services) == 1 else ""


def _far_end(traffic: Traffic, targets: str) -> str:
    """By name where there is one, and never a resolver or a proxy as if it were the end."""
    if len(traffic.targets) and len(traffic.relays) == len(traffic.targets):
        names = tunnel_domains(traffic) or called_names(traffic) or asked_names(traffic)
        return f"{listing([shortened(names[0], 60)], len(names)) if names else 'an unknown end'} through {targets}"
    if not len(busiest := (ends := _ends(traffic))[:1]):
        return targets
    (address,), names = (
        traffic.addresses(busiest),
        called_names(traffic, traffic.rows[traffic.incident.targets == busiest]),
    )
    if others := traffic.target_count - len(traffic.targets) + len(ends) - 1:
        return f"{shortened(names[0], 60) if names else address} and {amount(others, 'more server')}"
    return f"{listing([shortened(names[0], 60)], len(names))} at {address}" if names else address


def _hosts(traffic: Traffic, hosts: np.ndarray, flows: np.ndarray, count: int) -> str:
    if not len(hosts):
        return "unknown hosts"
    if len(hosts) == 1 or 2 * flows[0] > len(traffic):
        return listing(traffic.addresses(hosts[:1]), count)
    packed = traffic.store.hosts(hosts)
    if len(hosts) < _SUBNET_HOSTS or np.ptp(subnets(packed)):
        return amount(count, "host")
    subnet = ip_network((traffic.addresses(hosts[:1])[0], 24 if is_ipv4(packed)[0] else 64), strict=False)
    return f"{amount(count, 'host' if subnet.version == 4 else 'address')} in {subnet}"
