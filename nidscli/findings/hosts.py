"""Which machines to look at first, and what happened to each in turn."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from nidscli.findings.finding import EPOCH, Finding, Host, Step

MOST_RANKED = 50
MOST_STEPS = 20
_CROWD = 10  # more targets than this were not singled out
_WEIGHT = {"low": 1, "medium": 3, "high": 9, "critical": 27}
_AS_TARGET, _OUTSIDE = 0.4, 0.3  # against a source in the home network, which is the machine to isolate

Role = Literal["source", "target"]


def rank_hosts(findings: Sequence[Finding]) -> list[Host]:
    """`findings` come worst first."""
    parts: dict[str, list[tuple[Finding, Role]]] = defaultdict(list)
    home = set()
    for finding in findings:
        home.update(affected := set(finding.affected_hosts))
        for source in finding.sources:
            # The outside sources of a distributed flood are forged or borrowed.
            if source in affected or finding.attack_class.lower() != "ddos":
                parts[source].append((finding, "source"))
        for target in finding.targets if finding.target_count <= _CROWD else ():
            parts[target].append((finding, "target"))

    def risk(address: str) -> float:
        # The worst of each class and role: being probed a thousand times does not outweigh one beacon.
        worst: dict[tuple[str, Role], float] = defaultdict(float)
        for finding, role in parts[address]:
            weight = _WEIGHT[finding.severity] * finding.confidence * (1 if role == "source" else _AS_TARGET)
            worst[finding.attack_class, role] = max(worst[finding.attack_class, role], weight)
        return round(sum(worst.values()) * (1 if address in home else _OUTSIDE), 2)

    ranked = sorted(parts, key=risk, reverse=True)[:MOST_RANKED]
    return [_host(address, address in home, risk(address), parts[address]) for address in ranked]


def _host(address: str, home: bool, risk: float, parts: list[tuple[Finding, Role]]) -> Host:
    steps = [
        Step(finding=one.id, attack_class=one.attack_class, role=role, first_seen=one.first_seen, title=one.title)
        for one, role in parts[:MOST_STEPS]
    ]
    as_source = sum(role == "source" for _, role in parts)
    return Host(
        address=address,
        home=home,
        risk=risk,
        severity=parts[0][0].severity,
        as_source=as_source,
        as_target=len(parts) - as_source,
        timeline=sorted(steps, key=lambda step: step.first_seen or EPOCH),
    )
