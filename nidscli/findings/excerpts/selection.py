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
from nidscli.findings.excerpts.census import count_all
from nidscli.findings.excerpts.crowds import Company, Plan, Suspicion, make_plan, ranks
from nidscli.findings.excerpts.excerpt import Excerpt
from nidscli.findings.excerpts.view import ENDS, Placed, View, as_lots, company_keys, placed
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
from nidscli.store.memory import EVEN_SAMPLE_COLUMNS, EVEN_SAMPLE_FLOWS, Store
from nidscli.tasks.keyed import Columns, joined, mix
from nidscli.tasks.runner import Tasks, return_free_memory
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
    keys: Columns  # the excerpt's ids, crowd and channels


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
    core = _gather(every, choices, firsts, plan, None, tasks)
    counts = count_all(every, core, even_sample, tasks)
    core.store.census = counts.census(core)

    sample = {name: sample[name][sample["score"] < least_score] for name in ("company", "rows")}
    company = Company.within_bounds(_company_of(core.store, find(core.store, core.scores), named), sample)
    del core, sample
    excerpt = _gather(every, choices, firsts, plan, company, tasks)
    excerpt.store.host_ids(named)
    excerpt.store.census = counts.census(excerpt)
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
) -> Excerpt:
    jobs = ((one, choice, firsts[one.rows_of(firsts)]) for one, choice in zip(every, choices, strict=True))
    pieces = list(tasks.map(partial(_piece, plan, company), jobs))
    keys, scores = joined(piece.keys for piece in pieces), Scores.joined([piece.scores for piece in pieces])
    features = join_features([piece.features for piece in pieces])
    turned = np.concatenate([piece.turned for piece in pieces])
    parts = [Segment.of(piece.table, piece.events) for piece in pieces]
    del pieces
    return_free_memory()  # the tasks' threads are done, and this one cannot use what they freed
    table, events = merged(parts)
    del parts
    return_free_memory()
    table = in_address_order(table)
    store, features = Store.holding(table, turned, events), features.with_flows(table) if company else features
    return Excerpt(store=store, scores=scores, features=features, plan=plan, **keys)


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
        keys={"ids": view.first_id + rows, "crowd": crowd[rows], "channels": view.channels[rows]},
    )


def _company_of(store: Store, incidents: Iterable[Incident], named: Sequence[str]) -> np.ndarray:
    """The keys of each incident's main hosts, pairs and names."""
    of_flows, keys, addresses = company_keys(store, end_keys(store.flows(columns=ENDS))), [], list(named)
    for incident in incidents:
        known = (incident.sources != MISSING) & (incident.targets != MISSING)
        for column in of_flows[:, incident.rows[known]]:
            distinct, counts = np.unique_counts(column)
            keys.append(distinct[np.argsort(-counts, kind="stable")[:MOST_LISTED]])
        for statement in incident.statements:
            addresses += (*statement.sources[:MOST_LISTED], *statement.targets[:MOST_LISTED])
    hosts = store.host_ids(list(dict.fromkeys(addresses)))
    return np.unique(np.concatenate([host_keys(store.hosts(hosts)), *keys]))
