"""Which machines to look at first, and what happened to each in turn."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import starmap

from nidscli.findings.classes import attack_class
from nidscli.findings.finding import EPOCH, Finding, Host, Identity, Role, Step

MOST_RANKED = 50
MOST_STEPS = 20
_CROWD = 10  # more targets than this were not singled out
_WEIGHT = {"low": 1, "medium": 3, "high": 9, "critical": 27}
_AS_TARGET, _OUTSIDE = 0.4, 0.3  # against a source in the home network, which is the machine to isolate


def risks(findings: Sequence[Finding], leads: Sequence[Finding]) -> dict[str, float]:
    """The hosts to list, by address, the one to look at first coming first. Those only in leads come last."""
    parts = _parts(findings)
    home = {address for finding in findings for address in finding.affected_hosts}

    def risk(address: str) -> float:
        # The worst of each class and role: being probed a thousand times does not outweigh one beacon.
        worst: dict[tuple[str, Role], float] = defaultdict(float)
        for finding, role in parts[address]:
            weight = _WEIGHT[finding.severity] * finding.confidence * (1 if role == "source" else _AS_TARGET)
            worst[finding.attack_class, role] = max(worst[finding.attack_class, role], weight)
        return round(sum(worst.values()) * (1 if address in home else _OUTSIDE), 2)

    ranked = [*sorted(parts, key=risk, reverse=True)[:MOST_RANKED], *list(_parts(leads))[:MOST_RANKED]]
    return {address: risk(address) for address in ranked}


def describe_hosts(
    ranked: Mapping[str, float], findings: Sequence[Finding], leads: Sequence[Finding], who: Mapping[str, Identity]
) -> list[Host]:
    """`findings` come worst first."""
    parts, in_leads, hosts = _parts(findings), _parts(leads), []
    for address, risk in ranked.items():
        as_source = sum(role == "source" for _, role in parts[address])
        described = Host(
            **dict(who[address]),
            risk=risk,
            severity=parts[address][0][0].severity if parts[address] else "low",
            as_source=as_source,
            as_target=len(parts[address]) - as_source,
            timeline=sorted(starmap(_step, parts[address][:MOST_STEPS]), key=lambda step: step.first_seen or EPOCH),
            leads=[lead.id for lead, _ in in_leads[address]],
        )
        hosts.append(described)
    return hosts


def _parts(findings: Sequence[Finding]) -> dict[str, list[tuple[Finding, Role]]]:
    parts: dict[str, list[tuple[Finding, Role]]] = defaultdict(list)
    for finding in findings:
        affected, distributed = set(finding.affected_hosts), attack_class(finding.attack_class).distributed
        for source in finding.sources:
            if source in affected or not distributed:  # the outside sources of such a flood are forged or borrowed
                parts[source].append((finding, "source"))
        for target in finding.targets if finding.target_count <= _CROWD else ():
            if target not in finding.relays:
                parts[target].append((finding, "target"))
    return parts


def _step(finding: Finding, role: Role) -> Step:
    return Step(
        finding=finding.id,
        attack_class=finding.attack_class,
        role=role,
        first_seen=finding.first_seen,
        title=finding.title,
        confidence=finding.confidence,
    )
