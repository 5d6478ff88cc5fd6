"""Incidents as findings, worst first: who, when and how grave."""

import hashlib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nidscli.findings import kinds
from nidscli.findings.finding import SEVERITIES, Finding, moment
from nidscli.findings.traffic import Traffic
from nidscli.flows.table import MISSING

MOST_HOSTS = 100  # in each list of a finding
_MOST_FOLLOWED = 3
_SUREST = 0.9999  # rounding must not make a certainty
_LEAST_REAL_PACKETS = 10  # a flood's source that sent fewer is likely to be forged


def triage(incidents: Sequence[Traffic], home: np.ndarray) -> list[tuple[Finding, Traffic]]:
    """`home` tells of each host whether it is in the home network. Reasons, filters and edges are added later."""
    incidents = sorted(incidents, key=lambda traffic: traffic.rows[0])
    ids = _identify(incidents)
    break_ins = defaultdict(list)
    for name, traffic in zip(ids, incidents, strict=True):
        if traffic.incident.attack_class.lower() in kinds.BREAK_INS and traffic.period[0] != MISSING:
            for target in traffic.targets[:MOST_HOSTS].tolist():
                break_ins[target].append((traffic.period[0], name))
    findings = [_finding(name, traffic, home, break_ins) for name, traffic in zip(ids, incidents, strict=True)]
    return sorted(
        zip(findings, incidents, strict=True),
        key=lambda pair: (-SEVERITIES.index(pair[0].severity), -round(pair[0].confidence, 2), -pair[0].flows),
    )


def _identify(incidents: Sequence[Traffic]) -> list[str]:
    ids: dict[str, None] = {}
    for traffic in incidents:
        incident = traffic.incident
        ends = np.array([incident.sources[0], incident.targets[0]])
        seed = repr((incident.attack_class, traffic.addresses(ends[ends != MISSING]), traffic.period[0] // 1000))
        # An id names an evidence file, and a trained model's classes may be any text.
        stem = re.sub("[^a-z0-9]+", "-", incident.attack_class.lower()).strip("-")[:24] or "attack"
        while (name := f"{stem}-{hashlib.sha256(seed.encode()).hexdigest()[:8]}") in ids:
            seed += f" {len(ids)}"
        ids[name] = None
    return list(ids)


def _finding(name: str, traffic: Traffic, home: np.ndarray, break_ins: dict[int, list[tuple[int, str]]]) -> Finding:
    incident, (start, end) = traffic.incident, traffic.period
    sources, targets = traffic.sources[home[traffic.sources]], traffic.targets[home[traffic.targets]]
    crowd = incident.attack_class.lower() == "ddos"
    if crowd and not incident.reflected and len(sources):
        sent = np.bincount(incident.sources + 1, traffic["src2dst_packets"].clip(0))
        sources = sources[sent[sources + 1] >= _LEAST_REAL_PACKETS]
    first, second = (targets, sources) if crowd else (sources, targets)
    affected = np.concatenate([first, second[~np.isin(second, first)]])
    earlier = {
        attempt
        for source in sources[: 0 if crowd else MOST_HOSTS].tolist()
        for attempts in [break_ins.get(source, [])]
        for attempt in attempts[: bisect_left(attempts, (start, ""))][-_MOST_FOLLOWED:]
    }
    return Finding(
        id=name,
        attack_class=incident.attack_class,
        severity=kinds.severity(incident.attack_class, incident.confidence, len(sources) > 0, bool(earlier)),
        confidence=round(min(incident.confidence, _SUREST), 4),
        title=kinds.title(traffic),
        sources=traffic.addresses(traffic.sources[:MOST_HOSTS]),
        targets=traffic.addresses(traffic.targets[:MOST_HOSTS]),
        affected_hosts=traffic.addresses(affected[:MOST_HOSTS]),
        source_count=len(traffic.sources),
        target_count=len(traffic.targets),
        affected_count=len(affected),
        reflected=incident.reflected,
        first_seen=moment(start),
        last_seen=moment(end),
        flows=len(traffic),
        packets=traffic.total("src2dst_packets", "dst2src_packets"),
        bytes=traffic.total("src2dst_bytes", "dst2src_bytes"),
        techniques=kinds.techniques(traffic, len(sources) > 0),
        follows=[attempt for _, attempt in sorted(earlier)[-_MOST_FOLLOWED:]],
    )
