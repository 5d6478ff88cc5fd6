"""All that is known of each class of attack. A new class is one more row of CLASSES."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

from nidscli.features.services import SERVICE_PORTS
from nidscli.findings import techniques
from nidscli.findings.finding import Severity
from nidscli.findings.techniques import Circumstances

NO_PORT = 0  # as for ICMP


@dataclass(frozen=True, kw_only=True)
class LeastEvidence:
    """An incident needs this many flows, or else this many packets from its sources."""

    flows: int = 1
    packets: int | None = None  # None: no number of packets will do
    within_ms: int | None = None  # the flows must begin within this time; a trickle is no flood


@dataclass(frozen=True, kw_only=True)
class AttackClass:
    name: str
    noun: str  # what a scan says that it looked for
    title: str = "{name} on {targets}{service} from {sources}"
    severity: tuple[Severity, Severity] = ("medium", "medium")  # with the source outside the home network, and inside
    techniques: Callable[[Circumstances], list[str]] = lambda circumstances: []
    timeline_phrases: tuple[str, str]  # what the source did, and what befell the target
    eve_category: str = "Potentially Bad Traffic"  # as in Suricata's classification.config

    # How its flows are grouped
    pattern: Literal["pair", "probe", "flood", "infection"] = "pair"  # see grouping.py
    least_evidence: LeastEvidence = LeastEvidence()
    shown_by_one_flow: bool = False  # less will do, for a model that saw what the flow carried
    follows_infection: bool = False  # and less still, from a host that is known to be infected
    needs_data: bool = False  # a connection that carried nothing cannot be this
    unfit_ports: tuple[int, ...] = ()  # services that this cannot be done to
    udp_ports: tuple[int, ...] | None = None  # the only ones that it can be done to over UDP

    # How training may vary it
    on_any_port: bool = False
    stays_inside: bool = False  # both ends are the site's own

    # What it means for its hosts
    distributed: bool = False  # the sources are many, and may be forged or innocent
    break_in: bool = False  # if it worked, the target is now the attacker's
    tries_logins: bool = False  # so a login that succeeds is the break-in
    on_link: bool = False  # only a neighbour can do it, whatever its address
    calls_out: bool = False  # the source is the victim, and the target is the attacker's


def _ports(*services: str) -> tuple[int, ...]:
    return tuple(port for service in services for port in SERVICE_PORTS[service])


_NO_LOGIN = (NO_PORT, 123, 514, *_ports("dns", "discovery"))
_FLOOD = "Detection of a Denial of Service Attack"

_ROWS = [
    AttackClass(
        name="scan",
        noun="scans",
        title="Scan of {targets}{service} from {sources}",
        severity=("low", "medium"),
        techniques=techniques.of_scan,
        timeline_phrases=("scanned", "was scanned"),
        eve_category="Detection of a Network Scan",
        pattern="probe",
        least_evidence=LeastEvidence(flows=8),
    ),
    AttackClass(
        name="dos",
        noun="denial of service",
        title="Denial of service on {targets}{service} from {sources}",
        severity=("high", "high"),
        techniques=techniques.of_dos,
        timeline_phrases=("flooded a host", "was flooded"),
        eve_category=_FLOOD,
        pattern="flood",
        least_evidence=LeastEvidence(flows=30, packets=200, within_ms=600_000),
        on_any_port=True,
    ),
    AttackClass(
        name="ddos",
        noun="floods",
        title="Flood on {targets}{service} from {sources}",
        severity=("high", "high"),
        techniques=techniques.of_ddos,
        timeline_phrases=("took part in a flood", "was flooded"),
        eve_category=_FLOOD,
        pattern="flood",
        least_evidence=LeastEvidence(flows=30, within_ms=60_000),
        on_any_port=True,
        distributed=True,
    ),
    AttackClass(
        name="bruteforce",
        noun="password guessing",
        title="Password guessing on {targets}{service} from {sources}",
        severity=("medium", "high"),
        techniques=lambda circumstances: ["T1110"],
        timeline_phrases=("guessed passwords", "had its passwords tried"),
        eve_category="Attempted User Privilege Gain",
        least_evidence=LeastEvidence(flows=8, packets=400),
        unfit_ports=_NO_LOGIN,
        on_any_port=True,
        break_in=True,
        tries_logins=True,
    ),
    AttackClass(
        name="botnet",
        noun="infections",
        title="Command and control from {sources} to {targets}{service}",
        severity=("high", "high"),
        techniques=techniques.of_channel,
        timeline_phrases=("called a controller", "was called by an infected host"),
        eve_category="Malware Command and Control Activity Detected",
        pattern="infection",
        on_any_port=True,
        least_evidence=LeastEvidence(flows=8, packets=25),
        shown_by_one_flow=True,
        calls_out=True,
    ),
    AttackClass(
        name="tunnel",
        noun="tunnels",
        title="Tunnel from {sources} to {targets}{service}",
        severity=("high", "high"),
        techniques=lambda circumstances: ["T1572", *techniques.of_channel(circumstances)],
        timeline_phrases=("tunnelled out", "was the far end of a tunnel"),
        eve_category="Potential Corporate Privacy Violation",
        least_evidence=LeastEvidence(flows=8, packets=10),
        needs_data=True,
        calls_out=True,
    ),
    AttackClass(
        name="webattack",
        noun="web attacks",
        title="Web attack on {targets}{service} from {sources}",
        severity=("medium", "high"),
        techniques=lambda circumstances: ["T1190"],
        timeline_phrases=("attacked a web server", "was attacked over the web"),
        eve_category="Web Application Attack",
        least_evidence=LeastEvidence(flows=8, packets=100),
        shown_by_one_flow=True,
        unfit_ports=(NO_PORT, *_ports("dns", "shell", "desktop", "ftp", "mail", "smb", "rpc", "directory")),
        udp_ports=_ports("tls"),
        on_any_port=True,
        break_in=True,
    ),
    AttackClass(
        name="lateral",
        noun="lateral movement",
        title="Lateral movement from {sources} to {targets}{service}",
        severity=("high", "high"),
        techniques=techniques.of_remote_service,
        timeline_phrases=("moved on to another host", "was reached from another host"),
        eve_category="Attempted Administrator Privilege Gain",
        least_evidence=LeastEvidence(flows=8, packets=10),
        shown_by_one_flow=True,
        unfit_ports=_NO_LOGIN,
        stays_inside=True,
        break_in=True,
    ),
    AttackClass(
        name="exfiltration",
        noun="exfiltration",
        title="Exfiltration from {sources} to {targets}{service}",
        severity=("high", "high"),
        techniques=techniques.of_exfiltration,
        timeline_phrases=("sent data out", "received stolen data"),
        eve_category="Large Scale Information Leak",
        least_evidence=LeastEvidence(flows=8, packets=25),
        shown_by_one_flow=True,
        follows_infection=True,
        needs_data=True,
        calls_out=True,
    ),
    AttackClass(
        name="poisoning",
        noun="poisoning",
        title="Forged answers to {targets}{service} from {sources}",
        severity=("high", "high"),
        techniques=techniques.of_poisoning,
        timeline_phrases=("posed as another host", "was a target of forged answers"),
        on_link=True,
    ),
]
CLASSES = {row.name: row for row in _ROWS}


@cache
def attack_class(name: str) -> AttackClass:
    """A model may have been trained on classes of the user's own, which get plain defaults."""
    return CLASSES.get(name.lower()) or AttackClass(
        name=name, noun=name, timeline_phrases=(f"sent {name}", f"received {name}")
    )
