"""Assessed incidents as findings. Each is made once, whole, and never changed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nidscli.findings.digests import add_digests
from nidscli.findings.edges import top_edges
from nidscli.findings.facts.calling_out import servers
from nidscli.findings.facts.collect import describe_events, tell
from nidscli.findings.facts.logins import accounts
from nidscli.findings.facts.told import Told
from nidscli.findings.filters import write_filters
from nidscli.findings.finding import MOST_LISTED, Edge, Event, Finding, moment
from nidscli.findings.indicators import find_indicators
from nidscli.findings.occlusion import topic_drops
from nidscli.findings.reasons import explain
from nidscli.findings.tallies import is_among
from nidscli.findings.techniques import Circumstances
from nidscli.findings.titles import title
from nidscli.findings.traffic import Traffic
from nidscli.findings.triage import Assessed, home_sources
from nidscli.flows.streams import Source
from nidscli.progress import Progress
from nidscli.scoring.scorer import Scorer
from nidscli.scoring.scores import Scores
from nidscli.tasks.runner import return_free_memory

_SUREST = 0.9999  # rounding must not make a certainty
_WORTH_HASHING = 0.1  # a confidence, below which a lead is not worth another pass over the captures
_MANY = 1000  # findings, which take about 20 MB
_NAMED_BY_NDPI = 300  # of the worst findings


def explained_findings(
    findings: Sequence[Assessed],
    leads: Sequence[Assessed],
    scorer: Scorer,
    scores: Scores,
    captures: Sequence[Source],
    fragments: bool,
    progress: Progress,
) -> tuple[list[Finding], list[Finding]]:
    """Both with their reasons, indicators, events, filters and top edges. `fragments` is for `write_filters`."""
    if not (every := [*findings, *leads]):
        return [], []
    if len(every) > _MANY:
        return_free_memory()  # Python's objects cannot use what the other allocators hold
    traffics = [one.traffic for one in every]
    judged = [one.rows if one.incident.by_model else one.rows[:0] for one in traffics]
    background = ThreadPoolExecutor(1)
    try:
        occluded = background.submit(topic_drops, scorer, traffics[0].site.features, judged, len(findings))
        # These read files and start a child process, which only the main thread clears away on Ctrl-C.
        edges = top_edges(traffics, scores, captures, min(len(findings), _NAMED_BY_NDPI), progress)
        add_digests([one for one in traffics if one.incident.confidence >= _WORTH_HASHING], captures, progress)
        filters, drops = write_filters(traffics, fragments), occluded.result()
    finally:
        background.shutdown(wait=False)
    if len(every) > _MANY:
        return_free_memory()
    told = [tell(one.traffic, one.logins) for one in every]
    details = zip(every, told, describe_events(traffics[0].store, told), drops, filters, edges, strict=True)
    made = [_explained(number >= len(findings), *its_details) for number, its_details in enumerate(details)]
    return made[: len(findings)], made[len(findings) :]


def _explained(
    unproven: bool,
    assessed: Assessed,
    told: Told,
    events: list[Event],
    drops: dict[str, float],
    its_filter: tuple[str | None, bool],
    edges: list[Edge],
) -> Finding:
    traffic = assessed.traffic
    reasons, drivers = explain(traffic, drops, told.reasons)
    stated_filters = [one.filter for one in traffic.incident.statements if one.filter]
    if stated_filters:
        parts = [*dict.fromkeys(stated_filters), *filter(None, its_filter[:1])]
        its_filter = parts[0] if len(parts) == 1 else " || ".join(f"({part})" for part in parts), False
    return plain_finding(
        assessed,
        unproven,
        told.techniques,
        reasons=reasons,
        drivers=drivers,
        indicators=find_indicators(traffic, told.files),
        accounts=accounts(traffic),
        servers=servers(traffic) if traffic.kind.calls_out else [],
        files=told.files,
        events=events,
        filter=its_filter[0],
        filter_exact=its_filter[1],
        top_edges=edges,
    )


def plain_finding(
    assessed: Assessed, unproven: bool = False, techniques: Sequence[str] = (), **details: Any
) -> Finding:
    """Who, when and how much, which is all that is made of a finding that no output lists in full."""
    traffic, incident = assessed.traffic, assessed.traffic.incident
    sources, targets = home_sources(traffic), traffic.targets[traffic.site.home[traffic.targets]]
    left_out = max(incident.totals.home_targets - len(targets), 0) if incident.totals else 0
    targets = targets[~np.isin(targets, traffic.relays)] if len(traffic.relays) else targets
    first, second = (targets, sources) if traffic.kind.distributed else (sources, targets)
    affected = np.concatenate([first, second[~is_among(second, np.sort(first))]])
    bases = {one.basis for one in incident.statements}
    return Finding(
        id=assessed.id,
        attack_class=incident.attack_class,
        severity=assessed.severity,
        confidence=round(min(incident.confidence, _SUREST), 4),
        title=title(traffic, unproven),
        basis="ioc" if "ioc" in bases else "protocol" if bases else "model",
        sources=traffic.addresses(traffic.sources[:MOST_LISTED]),
        targets=traffic.addresses(traffic.targets[:MOST_LISTED]),
        affected_hosts=traffic.addresses(affected[:MOST_LISTED]),
        relays=traffic.addresses(traffic.relays[:MOST_LISTED]),
        source_count=traffic.source_count,
        target_count=traffic.target_count,
        affected_count=len(affected) + left_out,
        reflected=incident.reflected,
        first_seen=moment(traffic.period[0]),
        last_seen=moment(traffic.period[1]),
        flows=traffic.flow_count,
        packets=traffic.total("src2dst_packets", "dst2src_packets"),
        bytes=traffic.total("src2dst_bytes", "dst2src_bytes"),
        bytes_sent=traffic.total("src2dst_bytes"),
        techniques=_techniques(traffic, len(sources) > 0, techniques),
        follows=assessed.follows,
        successful_logins=assessed.logins,
        **details,
    )


def _techniques(traffic: Traffic, from_home: bool, shown: Sequence[str]) -> list[str]:
    """Those of its class and service, unless a statement names its own; then those that its events show."""
    protocol, port = traffic.main_service or (None, None)
    circumstances = Circumstances(
        protocol=protocol,
        port=port,
        targets=len(traffic.targets),
        ports=traffic.port_count,
        from_home=from_home,
        reflected=traffic.incident.reflected,
    )
    stated = [name for one in traffic.incident.statements for name in one.techniques]
    return list(dict.fromkeys([*(stated or traffic.kind.techniques(circumstances)), *shown]))
