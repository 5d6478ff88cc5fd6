"""One partition of the conversations, from the readers' lots to named flows in order, with their events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from nidscli.flows import segments
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.conversations import with_details
from nidscli.flows.lots import Lots, tables_of
from nidscli.flows.ordering import PLACE, sort_in_place
from nidscli.flows.shuffle import Partition, discard, power_of_two
from nidscli.flows.streams import Source
from nidscli.flows.surveys import SURVEYED_RECORDS, Survey
from nidscli.flows.table import FlowTable, concatenate
from nidscli.protocols.events import Events
from nidscli.tasks.spill import Kept

if TYPE_CHECKING:
    from nidscli.flows.captures.unopened import Carriers
    from nidscli.flows.log_events import LogTally
    from nidscli.flows.records import RecordInputs, RecordTally


@dataclass(frozen=True)
class Plan:
    """What all partitions are told alike."""

    lots: Lots
    options: ReadOptions
    records: "RecordInputs | None"
    survey: Kept[Survey] | None = None

    @classmethod
    def of(cls, lots: Lots, accounts: Sequence[InputAccount], options: ReadOptions) -> "Plan":
        if not lots.records:
            return cls(lots, options, None)
        from nidscli.flows.records import RecordInputs

        capture = next((number for number, account in enumerate(accounts) if account.meter), None)
        return cls(lots, options, RecordInputs.of([lot[:2] for lot in lots.records], accounts, capture))

    @property
    def record_count(self) -> int:
        return sum(lot.summary.rows for lot in self.lots.records)

    @property
    def has_lookups(self) -> bool:
        in_logs = self.options.events and any(lot.kind == "dns" for lot in self.lots.log_rows)
        return in_logs or any(lot.event_type == "dns" for lot in self.lots.events)

    @property
    def has_events(self) -> bool:
        return bool(self.lots.events or self.lots.log_rows or self.lots.uid_rows)

    @property
    def is_shuffled(self) -> bool:
        """A scan puts rows without times in an order that their content decides. A file's may give labels away."""
        timed = self.lots.headers or self.lots.flows or any(lot.summary.timed for lot in self.lots.records)
        return self.options.scoring_order and not timed and self.record_count > segments.WHOLE_ROWS

    def sample(self, partitions: int) -> Partition | None:
        """The conversations to survey beforehand, unless nothing needs it or the only partition can do it itself."""
        lots = self.lots.records
        if not (len({lot.input for lot in lots}) > 1 or any(lot.summary.one_way for lot in lots)):
            return None
        sample = Partition(0, power_of_two(self.record_count / SURVEYED_RECORDS))
        return sample if partitions > 1 or sample.of > 1 or self.lots.headers or self.lots.flows else None


@dataclass
class Tally:
    """What partitions add to the accounts."""

    begun: Counter[int] = field(default_factory=Counter)  # metered flows, by capture
    too_late: int = 0
    carriers: list["Carriers"] = field(default_factory=list)
    records: "RecordTally | None" = None
    logs: "LogTally | None" = None

    def add(self, other: "Tally") -> None:
        self.begun += other.begun
        self.too_late += other.too_late
        self.carriers += other.carriers
        self.records = self.records + other.records if self.records and other.records else self.records or other.records
        self.logs = self.logs + other.logs if self.logs and other.logs else self.logs or other.logs

    def write(self, plan: Plan, accounts: Sequence[InputAccount], sources: Sequence[Source]) -> None:
        for capture, count in self.begun.items():
            accounts[plan.lots.captures[capture]].flows += count
        if captures := [account for account in accounts if account.meter]:
            from nidscli.flows.captures.reader import close_captures

            close_captures(captures, sources, self.too_late, plan.lots.unparsed, self.carriers)
        if self.records and plan.records:
            self.records.write([accounts[number] for number in plan.records.numbers], plan.records.origins)
        if self.logs:
            self.logs.write(accounts, plan.options.flows_needed)


def survey_of(plan: Plan, sample: Partition) -> Kept[Survey]:
    survey = Survey()
    _with_records(FlowTable(columns={}), plan, sample, survey, Tally(), last_use=False)
    return plan.options.tasks.spill.keep([replace(survey, closed=True)])


def assemble_partition(plan: Plan, partition: Partition, last_use: bool) -> tuple[FlowTable, Events, Tally]:
    """With `last_use`, each lot is freed as soon as it has been read."""
    lots, tally = plan.lots, Tally()
    table, events = _captured(plan, partition, tally, last_use), _captured_events(lots, partition)
    discard([lot.rows for lot in lots.events] if last_use else [])
    if lots.captures and plan.options.events:  # without them, no protocol is known
        from nidscli.flows.captures.unopened import carriers_of

        tally.carriers.append(carriers_of(table, events, partition.of == 1))
    if plan.records:
        table = _with_records(table, plan, partition, plan.survey[0] if plan.survey else Survey(), tally, last_use)
    if plan.is_shuffled:
        from nidscli.flows.content_order import scattered_places

        table = with_details(table, **{PLACE: scattered_places(table)})
    table = sort_in_place(table)[0]
    if plan.has_events or "service" in table.texts:
        table, events = _with_events(table, events, plan, partition, tally, last_use)
    return table, events, tally


def metered(lots: Lots, partition: Partition, tally: Tally, last_use: bool) -> FlowTable:
    from nidscli.flows.captures.meter import meter_headers

    table, inputs, tally.too_late = meter_headers(lots.headers, partition, last_use)
    tally.begun.update({capture: count for capture, count in enumerate(np.bincount(inputs).tolist()) if count})
    return table


def _captured(plan: Plan, partition: Partition, tally: Tally, last_use: bool) -> FlowTable:
    tables = [table for lot in plan.lots.flows for table in tables_of(lot, partition)]
    if plan.lots.headers:
        tables.append(metered(plan.lots, partition, tally, last_use))
    discard(plan.lots.flows if last_use else [])
    table = concatenate(tables)
    return replace(table, columns=dict(table.columns), own=dict(table.own), names=dict(table.names))


def _captured_events(lots: Lots, partition: Partition) -> Events:
    if not lots.events:
        return {}
    from nidscli.flows.events import stack_events

    return stack_events({lot.event_type: table} for lot in lots.events for table in tables_of(lot.rows, partition))


def _with_records(
    captured: FlowTable, plan: Plan, partition: Partition, survey: Survey, tally: Tally, last_use: bool
) -> FlowTable:
    assert plan.records
    parts = [
        (lot.input, lot.summary.one_way, rows) for lot in plan.lots.records for rows in tables_of(lot.rows, partition)
    ]
    discard([lot.rows for lot in plan.lots.records] if last_use else [])
    table, tally.records = plan.records.assemble(captured, parts, survey)
    return table


def _with_events(
    table: FlowTable, events: Events, plan: Plan, partition: Partition, tally: Tally, last_use: bool
) -> tuple[FlowTable, Events]:
    from nidscli.flows.events import FlowFinder, in_time_order, stack_events
    from nidscli.flows.naming import with_names

    finder, lots = FlowFinder(table), plan.lots
    batches = [{name: finder.with_flows(part, finder.find(part))} for name, part in events.items()]
    events.clear()
    if lots.log_rows or lots.uid_rows:
        from nidscli.flows.log_events import ProtocolLogs
        from nidscli.flows.log_lots import log_rows_of, looked_up_rows

        parts = log_rows_of(lots, partition)
        discard([lot.rows for lot in (*lots.log_rows, *lots.uid_rows)] if last_use else [])
        logs = ProtocolLogs(parts, list(looked_up_rows(lots.looked_up, [rows for _, rows in parts])), finder)
        del parts
        tally.logs = logs.tally()
        batches += logs.events() if plan.options.events else []
        del logs
    events = stack_events(batches)
    batches.clear()
    events = in_time_order(table, events)
    dissected = any(lot.event_type == "dialogue" for lot in lots.events)
    return with_names(finder, events, dissected=dissected, by_lookups=partition.of == 1), events
