"""A scan from end to end: files -> segments of flows and events -> features -> scores -> incidents -> findings."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nidscli.errors import NidsError
from nidscli.features.extraction import Features, join_features
from nidscli.findings.allow import Hidden, Rule, apply_rules, read_rules
from nidscli.findings.detection import all_incidents, leads_beside
from nidscli.findings.finding import EPOCH
from nidscli.findings.home import home_hosts, inferred_networks, tell_inferred
from nidscli.findings.hosts import describe_hosts, risks
from nidscli.findings.identity import identities
from nidscli.findings.incident import Detector, Incident
from nidscli.findings.leads import MOST_LEADS
from nidscli.findings.overview import BusyHost, blind_spots, busiest_hosts, measure_activity, measure_extent, survey
from nidscli.findings.result import Scan
from nidscli.findings.rules import RULES
from nidscli.findings.sums import Period, Sums, sum_store, sum_up
from nidscli.findings.traffic import Site, Traffic
from nidscli.findings.triage import Assessed, assess, identify, worst_first
from nidscli.findings.verdicts import AllVerdicts, Verdicts, holder_of_flows
from nidscli.flows import segments as segmenting
from nidscli.flows.accounting import InputAccount, Reading
from nidscli.flows.addresses import PRIVATE_NETWORKS
from nidscli.flows.case.known import KnownFinding
from nidscli.flows.content_order import content_order
from nidscli.flows.read import Reader
from nidscli.flows.segments import Segment, in_address_order, merged_events
from nidscli.flows.streams import Source
from nidscli.progress import Progress, no_progress
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import SavedModel, load_model
from nidscli.scoring.scores import Scores
from nidscli.scoring.segments import ScoredSegment, score_segments
from nidscli.store.measured import measure_segments
from nidscli.store.memory import Store
from nidscli.tasks.runner import INLINE, Tasks

if TYPE_CHECKING:
    from nidscli.findings.excerpts.excerpt import Excerpt
    from nidscli.findings.excerpts.totals import Extension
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
    whole: bool = False  # hold all of the input in memory, however large


@dataclass(frozen=True, kw_only=True)
class Stored:
    """The input in segments, as far as the model takes it."""

    inputs: list[InputAccount]
    captures: list[Source]
    scorer: "Scorer"
    segments: Sequence[ScoredSegment]
    tasks: Tasks
    known: Sequence[KnownFinding] = ()


@dataclass(frozen=True, kw_only=True)
class Beyond:
    """Of an input of which only an excerpt is in memory."""

    excerpt: "Excerpt"
    stored: Stored
    sums: Sums


@dataclass(frozen=True, kw_only=True)
class Scored:
    """What findings are made from, in memory."""

    inputs: list[InputAccount]
    captures: list[Source]
    store: Store
    features: Features
    scorer: "Scorer"
    scores: Scores
    known: Sequence[KnownFinding] = ()
    beyond: Beyond | None = None


@dataclass(frozen=True, kw_only=True)
class Judged:
    """What is to be reported."""

    site: Site
    period: Period
    findings: list[Assessed]  # worst first
    leads: list[Assessed]
    hidden: list[Hidden]
    extension: "Extension | None" = None  # of an excerpt's incidents


def scan_inputs(read: Reader, settings: ScanSettings, progress: Progress = no_progress) -> Scan:
    model = load_model(settings.model)
    allow_list = read_rules(settings.allow, model.description.classes) if settings.allow else []
    stored = store_inputs(read, model, settings.device, progress)
    if delegate := stored.tasks.delegate:
        progress("Making the findings", 0, None)
        scan = delegate(partial(_conclude_on_worker, replace(stored, tasks=INLINE), settings, allow_list))
        verdicts = replace(scan.verdicts, tasks=stored.tasks)
        return replace(scan, inputs=stored.inputs, captures=stored.captures, verdicts=verdicts)
    return conclude(stored, settings, allow_list, progress)


def conclude(
    stored: Stored, settings: ScanSettings, allow_list: Sequence[Rule], progress: Progress = no_progress
) -> Scan:
    scored = hold(stored, settings, allow_list, progress)
    incidents = find_all_incidents(scored, settings)
    judged = judge(scored, incidents, allow_list, settings)
    return explain(scored, judged, settings.top, progress)


def _conclude_on_worker(stored: Stored, settings: ScanSettings, allow_list: Sequence[Rule], tasks: Tasks) -> Scan:
    """The verdicts on the flows stay behind, in the spill."""
    scan = conclude(replace(stored, tasks=tasks), settings, allow_list)
    return replace(scan, inputs=[], captures=[], verdicts=scan.verdicts.left_in(tasks.spill))


def store_inputs(read: Reader, model: SavedModel, device: "Device", progress: Progress = no_progress) -> Stored:
    with ThreadPoolExecutor(1) as background:
        scorer = background.submit(start_scorer, model, device)
        reading = _in_scoring_order(read(model.description.inputs.own is not None, _unless_failed(scorer, progress)))
        measured = measure_segments(reading.segments, tasks := reading.tasks, progress)
    return Stored(
        inputs=reading.inputs,
        captures=reading.captures,
        scorer=scorer.result(),
        segments=score_segments(measured, scorer.result(), tasks, progress),
        tasks=tasks,
        known=reading.known,
    )


def score_inputs(read: Reader, model: SavedModel, device: "Device", progress: Progress = no_progress) -> Scored:
    """With all of the input in memory."""
    return hold(store_inputs(read, model, device, progress), ScanSettings(whole=True))


def hold(
    stored: Stored, settings: ScanSettings, allow_list: Sequence[Rule] = (), progress: Progress = no_progress
) -> Scored:
    """All of the input if it fits in memory, or else an excerpt that serves these settings."""
    segments, beyond = [one.measured.segment for one in stored.segments], None
    if settings.whole or sum(segment.rows for segment in segments) <= segmenting.WHOLE_ROWS:
        features = join_features([one.measured.features() for one in stored.segments])
        features = features.with_flows(in_address_order(features.oriented[0]))
        store = Store.holding(*features.oriented, merged_events(segments))
        scores = Scores.joined([one.scores() for one in stored.segments])
    else:
        progress("Choosing the suspect traffic", 0, None)
        beyond = _excerpt(stored, settings, allow_list)
        store, features, scores = beyond.excerpt.store, beyond.excerpt.features, beyond.excerpt.scores
    return Scored(
        inputs=stored.inputs,
        captures=stored.captures,
        store=store,
        features=features,
        scorer=stored.scorer,
        scores=scores,
        known=stored.known,
        beyond=beyond,
    )


def _excerpt(stored: Stored, settings: ScanSettings, allow_list: Sequence[Rule]) -> Beyond:
    from nidscli.findings.excerpts.selection import Asking, make_excerpt

    classes, decision, period = (
        stored.scorer.description.classes,
        decision_of(stored.scorer, settings),
        _period(settings),
    )
    sums = sum_up([one.measured for one in stored.segments], period, stored.tasks)

    def find(store: Store, scores: Scores) -> list[Incident]:
        incidents = all_incidents(store, scores, classes, decision, settings.detectors)
        return [*incidents, *leads_beside(incidents, store, scores, classes, decision, period)]

    asking = Asking(
        classes=classes, decision=decision, detectors=settings.detectors, allow_list=allow_list, period=period
    )
    excerpt = make_excerpt(stored.segments, asking, find, [host.name for host in busiest_hosts(sums)], stored.tasks)
    return Beyond(excerpt=excerpt, stored=stored, sums=sums)


def find_all_incidents(scored: Scored, settings: ScanSettings) -> list[Incident]:
    classes, decision = scored.scorer.description.classes, decision_of(scored.scorer, settings)
    return all_incidents(scored.store, scored.scores, classes, decision, settings.detectors)


def judge(scored: Scored, incidents: list[Incident], allow_list: Sequence[Rule], settings: ScanSettings) -> Judged:
    """All traffic is judged, and the period only chooses what is told: it changes no id and no severity."""
    store, period, classes = scored.store, _period(settings), scored.scorer.description.classes
    if (settings.since or settings.until) and len(store) and not store.has_times:
        raise NidsError("--since and --until cannot be used, since the input has no times")
    zone = "(zone unknown)" if any(account.zone_unknown for account in scored.inputs) else "UTC"
    site = Site(store, scored.features, home_hosts(store, settings.home), zone, inferred_networks(store, settings.home))
    leads = leads_beside(incidents, store, scored.scores, classes, decision_of(scored.scorer, settings), period)
    identified = identify([*incidents, *leads], site, scored.known, len(incidents))
    incidents, leads, in_period = (
        identified[: len(incidents)],
        identified[len(incidents) :],
        store.active_during(*period),
    )

    allowed, hidden = apply_rules(allow_list, incidents, store, in_period)
    leads = apply_rules(allow_list, leads, store, in_period)[0][:MOST_LEADS]
    findings, extension = [part for one in assess(allowed, site) if (part := _during(one, in_period, period))], None
    if beyond := scored.beyond:
        from nidscli.findings.excerpts.totals import Extension

        told, segments = [one.traffic.incident for one in findings], beyond.stored.segments
        extension = Extension.of(beyond.excerpt, segments, incidents, told, allow_list, period, beyond.stored.tasks)
        totals, hidden = extension.totals([*settings.home, *site.inferred_home], hidden)
        findings = [
            replace(one, traffic=Traffic(replace(one.traffic.incident, totals=totals[one.id]), site))
            if one.id in totals
            else one
            for one in findings
        ]
    return Judged(
        site=site,
        period=period,
        findings=worst_first(findings),
        leads=[one for lead in leads for one in assess([lead], site)],
        hidden=hidden,
        extension=extension,
    )


def explain(scored: Scored, judged: Judged, top: int | None, progress: Progress = no_progress) -> Scan:
    from nidscli.findings.describing import explained_findings, plain_finding

    progress("Explaining the findings", 0, None)
    store, fragments = scored.store, any(account.fragments for account in scored.inputs)
    sums, verdicts = scored.beyond.sums if scored.beyond else sum_store(store, judged.period), _verdicts(scored, judged)
    listed, leads = explained_findings(
        judged.findings[:top], judged.leads, scored.scorer, scored.scores, scored.captures, fragments, progress
    )
    findings = [*listed, *map(plain_finding, judged.findings[len(listed) :])]
    ranked, busiest = risks(findings, leads), busiest_hosts(sums)
    who = identities(store, judged.site.home, [*ranked, *(host.name for host in busiest)])
    busy = [BusyHost(**dict(who[host.name]), flows=host.flows, bytes=host.bytes) for host in busiest]
    extent, overview = measure_extent(sums), survey(sums, busy, scored.inputs)
    limits = blind_spots(sums, overview, scored.inputs) + tell_inferred(judged.site.inferred_home)
    return Scan(
        inputs=scored.inputs,
        captures=scored.captures,
        model=scored.scorer.model,
        provider=scored.scorer.provider,
        fallback=scored.scorer.runtime.fallback,
        verdicts=verdicts,
        findings=findings,
        listed=len(listed),
        leads=leads,
        hosts=describe_hosts(ranked, findings, leads, who),
        hidden=judged.hidden,
        extent=extent,
        activity=measure_activity(verdicts, extent),
        overview=overview,
        limits=limits + (scored.beyond.excerpt.limits if scored.beyond else []),
    )


def _verdicts(scored: Scored, judged: Judged) -> AllVerdicts:
    if judged.extension:
        return judged.extension.verdicts([one.id for one in judged.findings])
    store, incidents = scored.store, [one.traffic.incident for one in judged.findings]
    in_period, finding = store.active_during(*judged.period), holder_of_flows(incidents, len(store))
    return AllVerdicts.of(Verdicts(store=store, scores=scored.scores, in_period=in_period, finding=finding))


def start_scorer(model: SavedModel, device: "Device") -> "Scorer":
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
    """Rows without times are put in the order that training and evaluation give them, if they fit in one segment."""
    if len(reading.segments) > 1 or not 0 < reading.segments[0].untimed == len(reading.segments[0]):
        return reading
    from nidscli.flows.events import take_flows

    table, events = take_flows(reading.table, reading.events, content_order(reading.table))
    return replace(reading, segments=[Segment.of(table, events)])


def decision_of(scorer: "Scorer", settings: ScanSettings) -> Decision:
    decision = scorer.description.decision
    return decision if settings.threshold is None else decision.with_threshold(settings.threshold)


def _period(settings: ScanSettings) -> Period:
    since, until, millisecond = settings.since, settings.until, timedelta(milliseconds=1)
    return (since - EPOCH) // millisecond if since else -np.inf, (until - EPOCH) / millisecond if until else np.inf


def _during(assessed: Assessed, in_period: np.ndarray, period: Period) -> Assessed | None:
    traffic = assessed.traffic
    keep, times = in_period[traffic.rows], traffic.flowless_times
    flowless = ((times >= period[0]) & (times < period[1])).any() if len(times) else not len(traffic)
    if not (keep.any() or flowless):
        return None
    return assessed if keep.all() else replace(assessed, traffic=Traffic(traffic.incident.narrowed(keep), traffic.site))
