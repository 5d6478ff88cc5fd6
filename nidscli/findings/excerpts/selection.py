"""Choosing the excerpt, in passes over the segments. Only a flow's id and content decide whether it is chosen.

The core is the suspects, with crowds thinned, and all that the detectors read. The incidents that it shows name the
hosts whose company is then added, for the findings to tell of.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nidscli.arrow import from_numpy
from nidscli.features.extraction import Features, extract_features, join_features
from nidscli.findings.allow import Rule, apply_rules
from nidscli.findings.excerpts.crowds import Company, Plan, Suspicion, make_plan, ranks
from nidscli.findings.excerpts.view import ENDS, Placed, View, as_lots, company_keys, placed, places_among
from nidscli.findings.finding import MOST_LISTED
from nidscli.findings.grouping import rows_by_group, score_bounds
from nidscli.findings.incident import Detector, Incident
from nidscli.findings.rules import RULES, read_by_rules
from nidscli.findings.sums import Period
from nidscli.findings.suspects import ModelClasses
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.host_keys import address_keys, end_keys, host_keys
from nidscli.flows.segments import Segment, compact, in_address_order, merged, with_flows
from nidscli.flows.table import MISSING, FlowTable, concatenate
from nidscli.protocols.events import Events
from nidscli.scoring.decision import Decision
from nidscli.scoring.scores import Scores
from nidscli.scoring.segments import ScoredSegment
from nidscli.store.memory import EVEN_SAMPLE_COLUMNS, EVEN_SAMPLE_FLOWS, Census, HostLoad, Store
from nidscli.tasks.keyed import Columns, joined, mix
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Kept, Spill

SAMPLE_FLOWS = 100_000  # of the suspects, and as many of all flows
FIRST_FLOWS = 128  # of each crowd are kept: they give a finding its id, and are more than any class needs as evidence
_SAMPLED, _TIED, _THINNED, _IN_COMPANY = range(4)  # the draws of lots


@dataclass(frozen=True, kw_only=True)
class Asking:
    """What the scan wants to know."""

    classes: Sequence[str]
    decision: Decision
    detectors: Sequence[Detector]
    allow_list: Sequence[Rule]
    period: Period


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    store: Store
    scores: Scores
    features: Features  # of no flows, in the core
    ids: np.ndarray  # of its flows, among all
    crowd: np.ndarray  # of each, or MISSING
    plan: Plan

    @property
    def limits(self) -> list[str]:
        sentence = (
            "Too many unrelated flows were suspect to judge them together, so those with lower scores are in no "
            "finding. Scan shorter periods."
        )
        return [sentence] * self.plan.drops_suspects


@dataclass(frozen=True)
class _Choice:
    flows: np.ndarray  # rows of a segment
    flowless: dict[str, np.ndarray]  # by type: events without a flow


@dataclass(frozen=True, kw_only=True)
class _Piece:
    table: FlowTable  # turned
    turned: np.ndarray
    events: Events
    scores: Scores
    features: Features
    keys: Columns  # id, crowd and channel


def make_excerpt(
    segments: Sequence[ScoredSegment],
    asking: Asking,
    find: Callable[[Store, Scores], Iterable[Incident]],
    named: Sequence[str],
    tasks: Tasks,
) -> Excerpt:
    """`find` gives the incidents and leads of the core. Company is kept for their hosts, and for the `named` ones."""
    every, classes = list(placed(segments)), ModelClasses(asking.classes)
    least_score, suspect_from = score_bounds(asking.decision, asking.classes)
    suspicion = Suspicion(
        least_score=least_score, suspect_from=suspect_from, family=classes.family, is_wide=classes.probe | classes.flood
    )
    near = sum(tasks.map(partial(_count_from, least_score), segments))
    rates = tuple(min(SAMPLE_FLOWS / max(count, 1), 1) for count in (sum(map(len, segments)), near))
    stride = sum(map(len, segments)) // EVEN_SAMPLE_FLOWS + 1
    samples, tables = zip(*tasks.map(partial(_sample, least_score, rates, stride, asking.period), every), strict=True)
    sample, even_sample = joined(samples), Store.holding(in_address_order(concatenate(tables)))
    del samples, tables
    plan = make_plan(sample, suspicion)

    choices, firsts = _choose_core(every, plan, asking, tasks)
    core, channels = _gather(every, choices, firsts, plan, None, tasks)
    counts = _count_all(every, core, channels, tasks)
    core.store.census = counts.census(core, channels, even_sample)

    sample = {name: sample[name][sample["score"] < least_score] for name in ("company", "rows")}
    company = Company.within_bounds(_company_of(core.store, find(core.store, core.scores), named), sample)
    del core, sample
    excerpt, channels = _gather(every, choices, firsts, plan, company, tasks)
    excerpt.store.host_ids(named)
    excerpt.store.census = counts.census(excerpt, channels, even_sample)
    return excerpt


def _count_from(least_score: float, segment: ScoredSegment) -> int:
    return int(np.count_nonzero(segment.scores().score >= least_score))


def _sample(
    least_score: float, rates: tuple[float, ...], stride: int, period: Period, segment: Placed
) -> tuple[Columns, FlowTable]:
    """One sample by lot for the plan, and every `stride`th flow."""
    view = View(segment)
    rate = np.where(view.scores.score >= least_score, rates[1], rates[0])
    columns = view.suspicion | {
        "rows": view.weights / rate,
        "rank": ranks(view.scores.score, view.lots(_TIED)),
        "in_period": view.store.active_during(*period),
        "company": company_keys(view.store, view.ends).T,
    }
    chosen = np.flatnonzero(view.lots(_SAMPLED) < rate)
    evenly = view.store.flows(np.arange(-view.first_id % stride, len(view), stride), EVEN_SAMPLE_COLUMNS)
    return {name: column[chosen] for name, column in columns.items()}, compact(evenly)


def _choose_core(
    every: Sequence[Placed], plan: Plan, asking: Asking, tasks: Tasks
) -> tuple[list[Kept[_Choice]], np.ndarray]:
    """Each segment's choice, and the ids of the crowds' first flows."""
    choices, firsts, taken = [], [np.zeros(0, np.int64)], Counter[tuple[int, bool]]()
    for choice, its_firsts in tasks.map(partial(_choose, plan, asking, tasks.spill), every):
        choices.append(choice)
        for crowd, ids in its_firsts.items():
            if room := FIRST_FLOWS - taken[crowd]:
                firsts.append(ids[:room])
                taken[crowd] += len(firsts[-1])
    return choices, np.sort(np.concatenate(firsts))


def _choose(
    plan: Plan, asking: Asking, spill: Spill, segment: Placed
) -> tuple[Kept[_Choice], dict[tuple[int, bool], np.ndarray]]:
    view = View(segment)
    store, score, crowd = view.store, view.scores.score, plan.crowds.of(view.suspicion)
    in_period = store.active_during(*asking.period)
    ranked = (ranks(score, view.lots(_TIED)) >= plan.least_rank) & (
        in_period | (score >= plan.crowds.suspicion.least_score)
    )
    chosen = np.where(crowd == MISSING, ranked, view.lots(_THINNED) < plan.crowds.shares[crowd])

    # What a rule states depends on flows in other segments, so it gets all that it reads. Any other detector judges
    # each flow alone.
    statements = [one for detect in asking.detectors if detect not in RULES for one in detect(store)]
    flowless: dict[str, np.ndarray] = {}
    for events in (*read_by_rules(store), *(events for one in statements for events in one.events)):
        flows = events.numbers("flow")
        chosen[flows[flows != MISSING]] = True
        flowless[events.event_type] = np.union1d(
            flowless.get(events.event_type, flows[:0]), events.ids[flows == MISSING]
        )
    for one in statements:
        chosen[one.flows] = True

    # The first that will be told of are kept too, so that no period or allow-list hides a crowd by its sample alone.
    told = in_period & _not_allowed(view, crowd != MISSING, asking)
    groups = rows_by_group(np.where(crowd == MISSING, MISSING, 2 * crowd + told))
    firsts = {(group // 2, bool(group % 2)): view.first_id + rows[:FIRST_FLOWS] for group, rows in groups}
    return spill.keep([_Choice(np.flatnonzero(chosen), flowless)]), firsts


def _not_allowed(view: View, among: np.ndarray, asking: Asking) -> np.ndarray:
    if not asking.allow_list:
        return among
    incidents = [
        loose_incident(view.store, asking.classes[kind], rows, reverse=False)
        for kind, rows in rows_by_group(np.where(among, view.scores.attack_class, MISSING))
    ]
    left = np.zeros(len(view), bool)
    for incident in apply_rules(asking.allow_list, incidents, view.store, among)[0]:
        left[incident.rows] = True
    return left


def loose_incident(
    store: Store, attack_class: str, rows: np.ndarray, reverse: np.ndarray | bool, reflected: bool = False
) -> Incident:
    """Some flows of a segment as an incident. Those that are `reverse` go from its targets to its sources."""
    client, server = (store.column(end, rows) for end in ENDS)
    sources, targets = np.where(reverse, server, client), np.where(reverse, client, server)
    return Incident(
        attack_class=attack_class, rows=rows, sources=sources, targets=targets, confidence=0, reflected=reflected
    )


def _gather(
    every: Sequence[Placed],
    choices: Sequence[Kept[_Choice]],
    firsts: np.ndarray,
    plan: Plan,
    company: Company | None,
    tasks: Tasks,
) -> tuple[Excerpt, np.ndarray]:
    """With the key of each flow's channel."""
    jobs = ((one, choice, firsts[one.rows_of(firsts)]) for one, choice in zip(every, choices, strict=True))
    pieces = list(tasks.map(partial(_piece, plan, company), jobs))
    keys, scores = joined(piece.keys for piece in pieces), Scores.joined([piece.scores for piece in pieces])
    features = join_features([piece.features for piece in pieces])
    turned = np.concatenate([piece.turned for piece in pieces])
    parts = [Segment.of(piece.table, piece.events) for piece in pieces]
    del pieces
    table, events = merged(parts)
    table = in_address_order(table)
    store, features = Store.holding(table, turned, events), features.with_flows(table) if company else features
    return Excerpt(store=store, scores=scores, features=features, ids=keys["id"], crowd=keys["crowd"], plan=plan), keys[
        "channel"
    ]


def _piece(plan: Plan, company: Company | None, job: tuple[Placed, Kept[_Choice], np.ndarray]) -> _Piece:
    view, choice = View(job[0]), job[1][0]
    crowd, chosen = plan.crowds.of(view.suspicion), np.zeros(len(view) + 1, bool)  # the last is for no flow
    chosen[choice.flows] = chosen[job[2] - view.first_id] = True
    if company:
        in_company = view.lots(_IN_COMPANY) < company.share(company_keys(view.store, view.ends))
        chosen[:-1] |= in_company & (view.scores.score < plan.crowds.suspicion.least_score)
    rows, new_rows, events = np.flatnonzero(chosen), np.append(np.cumsum(chosen[:-1]) - 1, MISSING), {}
    for event_type, part in view.store.event_tables().items():
        flows = flow_rows(part)
        kept = chosen[flows]
        kept[choice.flowless.get(event_type, flows[:0])] = True
        if company and (flows == MISSING).any():
            ends = np.stack([address_keys(part[end]) for end in ENDS])
            kept |= (flows == MISSING) & (as_lots(mix(times_of(part), *ends)) < company.share(ends))
        if kept.any():
            events[event_type] = with_flows(part.filter(from_numpy(kept)), new_rows[flows[kept]])
    return _Piece(
        table=compact(view.store.flows(rows)),
        turned=view.store.turned(rows),
        events=events,
        scores=view.scores.take(rows),
        features=view.scored.measured.codes[0].take(rows) if company else extract_features(FlowTable(columns={})),
        keys={"id": view.first_id + rows, "crowd": crowd[rows], "channel": view.channels[rows]},
    )


def _company_of(store: Store, incidents: Iterable[Incident], named: Sequence[str]) -> np.ndarray:
    """The keys of each incident's main hosts, pairs and names."""
    of_flows, keys = company_keys(store, end_keys(store.flows(columns=ENDS))), []
    for incident in incidents:
        known = (incident.sources != MISSING) & (incident.targets != MISSING)
        for column in of_flows[:, incident.rows[known]]:
            distinct, counts = np.unique_counts(column)
            keys.append(distinct[np.argsort(-counts, kind="stable")[:MOST_LISTED]])
        named = [
            *named,
            *(host for one in incident.statements for host in (*one.sources[:MOST_LISTED], *one.targets[:MOST_LISTED])),
        ]
    hosts = store.host_ids(list(dict.fromkeys(named)))
    return np.unique(np.concatenate([host_keys(store.hosts(hosts)), *keys]))


@dataclass(frozen=True)
class _Counts:
    """Of the core's hosts and channels, in the whole input."""

    hosts: np.ndarray  # keys
    load: np.ndarray  # [2, hosts]: flows opened and received
    channels: np.ndarray
    flows: np.ndarray  # [2, channels]: all, and the suspects

    def census(self, excerpt: Excerpt, channels: np.ndarray, even_sample: Store) -> Census:
        store, places = excerpt.store, places_among(self.hosts, host_keys(excerpt.store.hosts()))
        held = np.stack([store.load.opened, store.load.received])
        load = np.where(places == MISSING, held, np.pad(self.load, [(0, 0), (0, 1)])[:, places])

        # A thinned channel is made as much smaller, so that its suspects are the same share of it.
        channel, is_suspect = store.channels(), excerpt.scores.score >= excerpt.plan.crowds.suspicion.suspect_from
        flows, suspects = np.pad(self.flows, [(0, 0), (0, 1)])[:, places_among(self.channels, channels)]
        kept_share = np.where(suspects > 0, np.bincount(channel, is_suspect)[channel] / np.maximum(suspects, 1), 1)
        channel_flows = np.maximum(np.rint(flows * kept_share), np.bincount(channel)[channel]).astype(np.int32)
        return Census(
            load=HostLoad(*load),
            is_complete=(places != MISSING) & (load == held).all(axis=0),
            channel_flows=channel_flows,
            kept_share=np.where(excerpt.crowd == MISSING, 1, excerpt.plan.crowds.shares[excerpt.crowd]),
            even_sample=even_sample,
        )


def _count_all(every: Sequence[Placed], core: Excerpt, channels: np.ndarray, tasks: Tasks) -> _Counts:
    hosts, channels = np.unique(host_keys(core.store.hosts())), np.unique(channels)
    counts = _Counts(hosts, np.zeros((2, len(hosts)), np.int64), channels, np.zeros((2, len(channels)), np.int64))
    count = partial(_count, tasks.spill.keep([(hosts, channels)]), core.plan.crowds.suspicion.suspect_from)
    for counted in tasks.map(count, every):
        for total, (places, flows) in zip((*counts.load, *counts.flows), counted, strict=True):
            total[places] += flows
    return counts


def _count(
    keys: Kept[tuple[np.ndarray, np.ndarray]], suspect_from: float, segment: Placed
) -> list[tuple[np.ndarray, np.ndarray]]:
    view, (hosts, channels) = View(segment, with_events=False), keys[0]
    channel = places_among(channels, view.channels)
    ends = places_among(hosts, np.concatenate(view.ends)).reshape(2, -1)
    counted = (*ends, channel, channel[view.scores.score >= suspect_from])
    return [np.unique_counts(places[places != MISSING]) for places in counted]
