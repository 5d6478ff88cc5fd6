"""A scan from end to end: files -> flows and events -> features -> scores -> incidents -> findings."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nidscli.errors import NidsError
from nidscli.features.extraction import Features, extract_features
from nidscli.findings.allow import Hidden, Rule, apply_rules, read_rules
from nidscli.findings.finding import EPOCH
from nidscli.findings.grouping import group_flows
from nidscli.findings.home import home_hosts, inferred_networks, tell_inferred
from nidscli.findings.hosts import describe_hosts, risks
from nidscli.findings.identity import identities
from nidscli.findings.incident import Detector, Incident
from nidscli.findings.leads import MOST_LEADS, find_leads
from nidscli.findings.overview import BusyHost, blind_spots, busiest_hosts, measure_activity, measure_extent, survey
from nidscli.findings.result import Scan
from nidscli.findings.rules import RULES
from nidscli.findings.statements import join_statements
from nidscli.findings.traffic import Site, Traffic
from nidscli.findings.triage import Assessed, assess, identify, worst_first
from nidscli.flows.accounting import InputAccount, Reading
from nidscli.flows.addresses import PRIVATE_NETWORKS
from nidscli.flows.case.known import KnownFinding
from nidscli.flows.content_order import content_order, has_times
from nidscli.flows.read import Reader
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress, no_progress
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import SavedModel, load_model
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

if TYPE_CHECKING:
    from nidscli.scoring.runtime import Device
    from nidscli.scoring.scorer import Scorer


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    model: str = "default"
    device: "Device" = "auto"
    threshold: float | None = None  # for every class; None keeps the model's own
    detectors: Sequence[Detector] = RULES  # those beside the model: the protocols' rules, and lists of indicators
    home: Sequence[IPv4Network | IPv6Network] = PRIVATE_NETWORKS
    allow: Path | None = None
    since: datetime | None = None
    until: datetime | None = None
    top: int | None = None  # only so many findings are explained


@dataclass(frozen=True, kw_only=True)
class Scored:
    """The input, as far as the model takes it."""

    inputs: list[InputAccount]
    captures: list[Source]
    store: Store
    features: Features
    scorer: "Scorer"
    scores: Scores
    known: Sequence[KnownFinding] = ()


@dataclass(frozen=True, kw_only=True)
class Judged:
    """What is to be reported."""

    site: Site
    in_period: np.ndarray
    findings: list[Assessed]  # worst first
    leads: list[Assessed]
    hidden: list[Hidden]


def scan_inputs(read: Reader, settings: ScanSettings, progress: Progress = no_progress) -> Scan:
    model = load_model(settings.model)
    allow_list = read_rules(settings.allow, model.description.classes) if settings.allow else []
    scored = score_inputs(read, model, settings.device, progress)
    incidents = find_all_incidents(scored, settings)
    judged = judge(scored, incidents, allow_list, settings)
    return explain(scored, judged, settings.top, progress)


def score_inputs(read: Reader, model: SavedModel, device: "Device", progress: Progress = no_progress) -> Scored:
    with ThreadPoolExecutor(1) as background:
        scorer = background.submit(_start_scorer, model, device)
        reading = _in_scoring_order(read(model.description.inputs.own is not None, _unless_failed(scorer, progress)))
        store = Store()
        store.add(reading.table, reading.events)
        reading = replace(reading, table=FlowTable(columns={}))  # the store has it now
        progress("Measuring each flow's context", 0, None)
        features = extract_features(store.flows_as_read(), reading.events)
    return Scored(
        inputs=reading.inputs,
        captures=reading.captures,
        store=store,
        features=features,
        scorer=scorer.result(),
        scores=scorer.result().score(features, progress),
        known=reading.known,
    )


def find_all_incidents(scored: Scored, settings: ScanSettings) -> list[Incident]:
    by_model = group_flows(scored.store, scored.scores, scored.scorer.description.classes, _decision(scored, settings))
    statements = [statement for detect in settings.detectors for statement in detect(scored.store)]
    return join_statements(scored.store, by_model, statements)


def judge(scored: Scored, incidents: list[Incident], allow_list: Sequence[Rule], settings: ScanSettings) -> Judged:
    """All traffic is judged, and the period only chooses what is told: it changes no id and no severity."""
    store, period = scored.store, _period(scored.store, settings)
    zone = "(zone unknown)" if any(account.zone_unknown for account in scored.inputs) else "UTC"
    site = Site(store, scored.features, home_hosts(store, settings.home), zone, inferred_networks(store, settings.home))
    in_period = store.active_during(*period)
    free = in_period.copy()
    for incident in incidents:
        free[incident.rows] = False
    leads = find_leads(store, scored.scores, scored.scorer.description.classes, _decision(scored, settings), free)
    identified = identify([*incidents, *leads], site, scored.known, len(incidents))

    findings, hidden = apply_rules(allow_list, identified[: len(incidents)], store, in_period)
    leads = apply_rules(allow_list, identified[len(incidents) :], store, in_period)[0][:MOST_LEADS]
    return Judged(
        site=site,
        in_period=in_period,
        findings=worst_first([part for one in assess(findings, site) if (part := _during(one, in_period, period))]),
        leads=[one for lead in leads for one in assess([lead], site)],
        hidden=hidden,
    )


def explain(scored: Scored, judged: Judged, top: int | None, progress: Progress = no_progress) -> Scan:
    from nidscli.findings.describing import explained_findings, plain_finding

    progress("Explaining the findings", 0, None)
    store, fragments = scored.store, any(account.fragments for account in scored.inputs)
    listed, leads = explained_findings(
        judged.findings[:top], judged.leads, scored.scorer, scored.scores, scored.captures, fragments, progress
    )
    findings = [*listed, *map(plain_finding, judged.findings[len(listed) :])]
    finding_of_flow = np.full(len(store), -1, np.int32)
    for number, one in enumerate(judged.findings):
        finding_of_flow[one.traffic.rows] = number
    flows = slice(None) if judged.in_period.all() else np.flatnonzero(judged.in_period)
    ranked, busiest = risks(findings, leads), busiest_hosts(store, flows)
    who = identities(store, judged.site.home, [*ranked, *(host.name for host in busiest)])
    busy = [BusyHost(**dict(who[host.name]), flows=host.flows, bytes=host.bytes) for host in busiest]
    extent, overview = measure_extent(store, flows), survey(store, judged.in_period, busy, scored.inputs)
    return Scan(
        inputs=scored.inputs,
        captures=scored.captures,
        model=scored.scorer.model,
        provider=scored.scorer.provider,
        fallback=scored.scorer.runtime.fallback,
        site=judged.site,
        scores=scored.scores,
        in_period=judged.in_period,
        finding_of_flow=finding_of_flow,
        findings=findings,
        listed=len(listed),
        leads=leads,
        hosts=describe_hosts(ranked, findings, leads, who),
        hidden=judged.hidden,
        extent=extent,
        activity=measure_activity(store, flows, extent, finding_of_flow >= 0),
        overview=overview,
        limits=blind_spots(store, overview, scored.inputs) + tell_inferred(judged.site.inferred_home),
    )


def _start_scorer(model: SavedModel, device: "Device") -> "Scorer":
    from nidscli.scoring.scorer import Scorer  # importing ONNX Runtime is the slow part

    return Scorer(model, device)


def _unless_failed(scorer: Future["Scorer"], progress: Progress) -> Progress:
    """A model that cannot run should not cost the wait for a long capture."""

    def checked(step: str, done: float, total: float | None) -> None:
        if scorer.done():
            scorer.result()
        progress(step, done, total)

    return checked


def _in_scoring_order(reading: Reading) -> Reading:
    """Rows without times are put in the order that training and evaluation give them."""
    if has_times(reading.table) or not len(reading.table):
        return reading
    from nidscli.flows.events import take_flows

    table, events = take_flows(reading.table, reading.events, content_order(reading.table))
    return replace(reading, table=table, events=events)


def _decision(scored: Scored, settings: ScanSettings) -> Decision:
    decision = scored.scorer.description.decision
    return decision if settings.threshold is None else decision.with_threshold(settings.threshold)


def _period(store: Store, settings: ScanSettings) -> tuple[float, float]:
    since, until, millisecond = settings.since, settings.until, timedelta(milliseconds=1)
    if (since or until) and len(store) and (store.column(FIRST_SEEN) == MISSING).all():
        raise NidsError("--since and --until cannot be used, since the input has no times")
    return (since - EPOCH) // millisecond if since else -np.inf, (until - EPOCH) / millisecond if until else np.inf


def _during(assessed: Assessed, in_period: np.ndarray, period: tuple[float, float]) -> Assessed | None:
    traffic = assessed.traffic
    keep, times = in_period[traffic.rows], traffic.flowless_times
    flowless = ((times >= period[0]) & (times < period[1])).any() if len(times) else not len(traffic)
    if not (keep.any() or flowless):
        return None
    return assessed if keep.all() else replace(assessed, traffic=Traffic(traffic.incident.narrowed(keep), traffic.site))
