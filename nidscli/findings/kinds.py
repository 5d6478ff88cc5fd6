"""What each class of attack means: its name in words, how grave it is, and its place in MITRE ATT&CK."""

import numpy as np

from nidscli.features.services import SERVICE_PORTS
from nidscli.findings.finding import SEVERITIES, Severity
from nidscli.findings.traffic import Traffic, protocol_name
from nidscli.flows.table import ICMP, ICMPV6, TCP
from nidscli.text import amount, listing

TECHNIQUES = {
    "T1018": "Remote System Discovery",
    "T1021": "Remote Services",
    "T1021.001": "Remote Desktop Protocol",
    "T1021.002": "SMB/Windows Admin Shares",
    "T1021.004": "SSH",
    "T1021.006": "Windows Remote Management",
    "T1046": "Network Service Discovery",
    "T1071": "Application Layer Protocol",
    "T1071.001": "Web Protocols",
    "T1071.004": "DNS",
    "T1095": "Non-Application Layer Protocol",
    "T1110": "Brute Force",
    "T1190": "Exploit Public-Facing Application",
    "T1498": "Network Denial of Service",
    "T1498.001": "Direct Network Flood",
    "T1498.002": "Reflection Amplification",
    "T1499": "Endpoint Denial of Service",
    "T1572": "Protocol Tunneling",
    "T1595": "Active Scanning",
    "T1595.001": "Scanning IP Blocks",
}
BREAK_INS = ("bruteforce", "webattack", "lateral")
UNSURE = 0.5

# From outside the home network, and from inside it, where the source is itself likely to be compromised.
_SEVERITY: dict[str, tuple[Severity, Severity]] = {
    "scan": ("low", "medium"),
    "bruteforce": ("medium", "high"),
    "webattack": ("medium", "high"),
    **dict.fromkeys(("dos", "ddos", "botnet", "tunnel", "lateral"), ("high", "high")),
}
_TITLES = {
    "dos": "Denial of service on {targets}{service} from {sources}",
    "ddos": "Flood on {targets}{service} from {sources}",
    "bruteforce": "Password guessing on {targets}{service} from {sources}",
    "botnet": "Command and control from {sources} to {targets}{service}",
    "tunnel": "Tunnel from {sources} to {targets}{service}",
    "webattack": "Web attack on {targets}{service} from {sources}",
    "lateral": "Lateral movement from {sources} to {targets}{service}",
}
_REMOTE_SERVICES = {3389: "T1021.001", 139: "T1021.002", 445: "T1021.002", 22: "T1021.004"}
_REMOTE_SERVICES |= dict.fromkeys(SERVICE_PORTS["winrm"], "T1021.006")


def severity(attack_class: str, confidence: float, from_home: bool, follows_break_in: bool) -> Severity:
    usual = _SEVERITY.get(attack_class.lower(), ("medium", "medium"))[from_home]
    level = SEVERITIES.index(usual) + follows_break_in - (confidence < UNSURE)
    return SEVERITIES[min(max(level, 0), len(SEVERITIES) - 1)]


def service_name(protocol: int, port: int) -> str:
    return f"{port}/{protocol_name(protocol)}" if port else protocol_name(protocol)


def title(traffic: Traffic) -> str:
    name = traffic.incident.attack_class
    sources = _hosts(traffic, traffic.sources, traffic.source_flows)
    targets = _hosts(traffic, traffic.targets, traffic.target_flows)
    service = f" ({service_name(*traffic.main_service)})" if traffic.main_service else ""
    if traffic.incident.reflected:
        return f"Reflected flood on {targets} from {amount(len(traffic.sources), 'reflector')}{service}"
    if name.lower() == "scan":
        if traffic.port_count > len(traffic.targets):
            return f"Scan of {amount(traffic.port_count, 'port')} on {targets} from {sources}"
        return f"Sweep of {targets}{service} from {sources}"
    template = _TITLES.get(name.lower(), "{name} on {targets}{service} from {sources}")
    return template.format(name=name, sources=sources, targets=targets, service=service)


def _hosts(traffic: Traffic, hosts: np.ndarray, flows: np.ndarray) -> str:
    if len(hosts) and 2 * flows[0] > len(traffic):
        return listing(traffic.addresses(hosts[:1]), len(hosts))
    return amount(len(hosts), "host") if len(hosts) else "unknown hosts"


def techniques(traffic: Traffic, from_home: bool) -> list[str]:
    """A model trained on other classes than the shipped ones gets none for those."""
    protocol, port = traffic.main_service or (None, None)
    sweep = len(traffic.targets) > max(traffic.port_count, 1)
    carrier = "T1095" if protocol in (ICMP, ICMPV6) else "T1071.004" if port == 53 else "T1071"
    if port in SERVICE_PORTS["web"] + SERVICE_PORTS["tls"]:
        carrier = "T1071.001"
    match traffic.incident.attack_class.lower():
        case "scan" if from_home:
            return ["T1018"] * sweep + ["T1046"] * (traffic.port_count > 0 or not sweep)
        case "scan":
            return ["T1595.001" if sweep else "T1595", "T1046"][: 1 + (traffic.port_count > 0)]
        case "dos":
            return ["T1499" if protocol == TCP else "T1498"]
        case "ddos":
            return ["T1498.002" if traffic.incident.reflected else "T1498.001"]
        case "bruteforce":
            return ["T1110"]
        case "botnet":
            return [carrier]
        case "tunnel":
            return ["T1572", carrier]
        case "webattack":
            return ["T1190"]
        case "lateral":
            return [_REMOTE_SERVICES.get(port or 0, "T1021")]
    return []
