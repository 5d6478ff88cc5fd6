"""From the excerpt's incidents back to all flows: each one's verdict, and the totals of incidents that were thinned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from ipaddress import IPv4Network, IPv6Network

import numpy as np

from nidscli.findings.allow import Hidden, Rule, apply_rules
from nidscli.findings.excerpts.crowds import Crowds
from nidscli.findings.excerpts.excerpt import Excerpt
from nidscli.findings.excerpts.selection import loose_incident
from nidscli.findings.excerpts.view import Placed, View, placed
from nidscli.findings.grouping import rows_by_group
from nidscli.findings.incident import Incident, Totals
from nidscli.findings.sums import Period
from nidscli.findings.verdicts import AllVerdicts, Verdicts, holder_of_flows
from nidscli.flows.addresses import in_networks
from nidscli.flows.host_keys import host_keys
from nidscli.flows.table import DIRECTIONS, FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.scoring.segments import ScoredSegment
from nidscli.tasks.keyed import Bucket, Columns, bucket_count, deal, for_each_bucket, joined, mix
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Kept, Spill

_SUMMED = [f"{direction}_{unit}" for direction in DIRECTIONS for unit in ("packets", "bytes")]
_DISTINCT = ("sources", "targets", "home_targets", "ports")

_Job = tuple[Placed, Columns]  # with the excerpt's flows in it: their ids, incidents, and whether they are reversed


@dataclass(frozen=True, kw_only=True)
class _Assignment:
    """Where the flows go that the excerpt left out."""

    crowds: Crowds
    incident_of_crowd: np.ndarray  # and last MISSING, for flows in none
    is_reversed: np.ndarray
    kinds: list[tuple[str, bool]]  # of each incident: its class, and whether it is reflected
    allow_list: Sequence[Rule]
    period: Period

    def incidents(self, view: View, held: Columns) -> tuple[np.ndarray, np.ndarray, list[Hidden]]:
        """For each flow, the incident in which it is told of, and whether it is reversed."""
        crowd, rows = self.crowds.of(view.suspicion), held["id"] - view.first_id
        incident, reverse = self.incident_of_crowd[crowd], self.is_reversed[crowd]
        incident[rows] = incident[~view.store.active_during(*self.period)] = MISSING
        hidden = list[Hidden]()
        if self.allow_list:
            parts = [self.part(view, number, its, reverse) for number, its in rows_by_group(incident)]
            parts, hidden = apply_rules(self.allow_list, parts, view.store, incident != MISSING)
            incident[holder_of_flows(parts, len(view)) == MISSING] = MISSING
        incident[rows], reverse[rows] = held["incident"], held["reverse"]
        return incident, reverse, hidden

    def part(self, view: View, number: int, rows: np.ndarray, reverse: np.ndarray) -> Incident:
        attack_class, reflected = self.kinds[number]
        return loose_incident(view.store, attack_class, rows, reverse[rows], reflected)

    def view(self, segment: Placed) -> View:
        return View(segment, with_events=any(rule.domain for rule in self.allow_list))


@dataclass(frozen=True, kw_only=True)
class Extension:
    """The excerpt's incidents, extended to all flows."""

    assignment: _Assignment
    numbers: dict[str, int]  # of the incidents, by id
    jobs: list[_Job]
    tasks: Tasks

    @classmethod
    def of(
        cls,
        excerpt: Excerpt,
        segments: Sequence[ScoredSegment],
        found: Sequence[Incident],
        told: Sequence[Incident],
        allow_list: Sequence[Rule],
        period: Period,
        tasks: Tasks,
    ) -> "Extension":
        """`told` is what the allow-list and the period leave of the incidents that were `found`."""
        numbers, reverse = {one.id: number for number, one in enumerate(found)}, np.zeros(len(excerpt.ids), bool)
        for one in found:
            reverse[one.rows] = one.sources != excerpt.store.column("src_ip", one.rows)
        holder, crowds = holder_of_flows(found, len(excerpt.ids)), excerpt.plan.crowds
        incident_of_crowd, is_reversed = np.full(len(crowds.shares), MISSING), np.zeros(len(crowds.shares), bool)
        for crowd, rows in rows_by_group(excerpt.crowd):
            incident_of_crowd[crowd] = np.bincount(holder[rows] + 1).argmax() - 1
            is_reversed[crowd] = reverse[rows].mean() > 0.5
        assignment = _Assignment(
            crowds=crowds,
            incident_of_crowd=incident_of_crowd,
            is_reversed=is_reversed,
            kinds=[(one.attack_class, one.reflected) for one in found],
            allow_list=allow_list,
            period=period,
        )
        told_in = np.array([*(numbers[one.id] for one in told), MISSING])[holder_of_flows(told, len(excerpt.ids))]
        held = {"id": excerpt.ids, "incident": told_in, "reverse": reverse}
        jobs = [(one, {name: its[one.rows_of(excerpt.ids)] for name, its in held.items()}) for one in placed(segments)]
        return cls(assignment=assignment, numbers=numbers, jobs=jobs, tasks=tasks)

    def totals(
        self, home: Sequence[IPv4Network | IPv6Network], hidden: Sequence[Hidden]
    ) -> tuple[dict[str, Totals], list[Hidden]]:
        """By id, those of the incidents that have crowds; and `hidden` with the flows that the excerpt left out."""
        if (self.assignment.incident_of_crowd == MISSING).all():
            return {}, list(hidden)
        buckets = bucket_count(sum(len(segment.scored) for segment, _ in self.jobs))
        summed = self.tasks.map(partial(_sum, self.assignment, home, buckets, self.tasks.spill), self.jobs)
        totals, dealt, hidden_flows = dict[int, Totals](), [], np.array([one.flows for one in hidden], np.int64)
        for sums, values, its_hidden in summed:
            totals |= {
                number: _added(totals[number], more) if number in totals else more for number, more in sums.items()
            }
            dealt.append(values)
            hidden_flows += np.array([one.flows for one in its_hidden], np.int64)
        distinct = reduce(np.add, for_each_bucket(partial(_count_distinct, len(self.numbers)), dealt, self.tasks))
        by_id = {
            name: replace(totals[number], **dict(zip(_DISTINCT, distinct[number].tolist(), strict=True)))
            for name, number in self.numbers.items()
            if number in totals
        }
        counts = zip(hidden, hidden_flows.tolist(), strict=True)
        return by_id, [one.model_copy(update={"flows": flows}) for one, flows in counts]

    def verdicts(self, findings: Sequence[str]) -> AllVerdicts:
        """For the findings with these ids."""
        finding_of_incident = np.full(len(self.numbers) + 1, MISSING, np.int32)
        finding_of_incident[[self.numbers[name] for name in findings]] = np.arange(len(findings))
        return AllVerdicts(partial(_verdicts, self.assignment, finding_of_incident), self.jobs, self.tasks)


def _verdicts(assignment: _Assignment, finding_of_incident: np.ndarray, job: _Job) -> Verdicts:
    view = assignment.view(job[0])
    in_period, incident = view.store.active_during(*assignment.period), assignment.incidents(view, job[1])[0]
    return Verdicts(store=view.store, scores=view.scores, in_period=in_period, finding=finding_of_incident[incident])


def _sum(
    assignment: _Assignment, home: Sequence[IPv4Network | IPv6Network], buckets: int, spill: Spill, job: _Job
) -> tuple[dict[int, Totals], Kept[Columns], list[Hidden]]:
    """The sums of one segment, and the values that are to be counted once over all."""
    view = assignment.view(job[0])
    store, (incident, reverse, hidden) = view.store, assignment.incidents(view, job[1])
    is_home, keys_of_hosts = in_networks(store.hosts(), home), host_keys(store.hosts())
    sums = {}
    values: list[Columns] = [{"key": np.zeros(0, np.uint64), "counter": np.zeros(0, np.int32)}]
    for number, rows in rows_by_group(np.where(np.isin(incident, assignment.incident_of_crowd), incident, MISSING)):
        part, starts = assignment.part(view, number, rows, reverse), store.column(FIRST_SEEN, rows)
        timed = starts[starts != MISSING]
        sums[number] = Totals(
            flows=len(rows),
            sums={name: int(np.maximum(store.column(name, rows), 0).sum()) for name in _SUMMED},
            period=(int(timed.min()), int(store.column(LAST_SEEN, rows).max(initial=timed.max())))
            if len(timed)
            else None,
        )
        sources, targets = (np.flatnonzero(np.bincount(hosts + 1)[1:]) for hosts in (part.sources, part.targets))
        ports = 1 + np.flatnonzero(
            np.bincount(store.column("src_port" if part.reflected else "dst_port", rows).clip(0))[1:]
        )
        counted = (keys_of_hosts[sources], keys_of_hosts[targets], keys_of_hosts[targets[is_home[targets]]], ports)
        for place, some in enumerate(counted):
            counter = np.full(len(some), len(_DISTINCT) * number + place, np.int32)
            values.append({"key": mix(some, counter), "counter": counter})
    every = joined(values)
    return sums, spill.keep(deal(every, every["key"], buckets)), hidden


def _added(*parts: Totals) -> Totals:
    periods = [part.period for part in parts if part.period]
    return Totals(
        flows=sum(part.flows for part in parts),
        sums={name: sum(part.sums[name] for part in parts) for name in _SUMMED},
        period=(min(first for first, _ in periods), max(last for _, last in periods)) if periods else None,
    )


def _count_distinct(incidents: int, bucket: Bucket[Columns]) -> np.ndarray:
    values = joined(bucket)
    counters = values["counter"][np.unique(values["key"], return_index=True)[1]]
    return np.bincount(counters, minlength=len(_DISTINCT) * incidents).reshape(incidents, -1)
