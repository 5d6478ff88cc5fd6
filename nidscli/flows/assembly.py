"""The readers' lots to segments in time order: parse, assemble each partition, name the servers, and sort."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from nidscli.flows import ordering
from nidscli.flows import segments as segmenting
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.gathering import LotMaker
from nidscli.flows.lots import Lots, flow_hashes, keep_table
from nidscli.flows.partitions import Plan, Tally, assemble_partition, metered, survey_of
from nidscli.flows.readers import Chunk
from nidscli.flows.segments import Segment, split
from nidscli.flows.shuffle import ALL, Partition, discard, partitions, task_rows
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress, no_progress
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import NO_SPILL, Kept, Spill

if TYPE_CHECKING:
    from nidscli.flows.lookup_exchange import Asking
    from nidscli.flows.naming import LookedUp

_PARSER_WEIGHT = 2  # a parser holds its texts twice as it finishes

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Run(NamedTuple):
    """An assembled partition, which is in order."""

    segment: Segment
    blank: FlowTable  # no rows, but its columns
    samples: np.ndarray
    asking: "Asking | None"


@dataclass(frozen=True)
class _Steps:
    tasks: Tasks
    progress: Progress

    def map(self, step: str, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        for done, result in enumerate(self.tasks.map(function, items), 1):
            if len(items) > 1:
                self.progress(step, done, len(items))
            yield result


def assemble(
    lots: Lots,
    accounts: Sequence[InputAccount],
    captures: Sequence[Source],
    options: ReadOptions,
    progress: Progress = no_progress,
) -> list[Segment]:
    """It uses up `lots`. The accounts, by which they number their inputs, learn of each repair and each duplicate."""
    options = _with_room(lots, options)
    tasks, steps, options = options.tasks, _Steps(options.tasks, progress), options.for_a_task()
    tally = Tally()
    if lots.connections:
        _parse(lots, options, steps, tally)
    parts = partitions(sum(lot.rows for lot in lots.to_assemble()), tasks)
    if lots.uid_rows and len(parts) > 1:
        from nidscli.flows.log_lots import place_uid_rows

        place_uid_rows(lots, parts, tasks)
    plan = Plan.of(lots, accounts, options)
    if sample := plan.sample(len(parts)):
        (survey,) = tasks.map(partial(survey_of, plan), [sample])
        plan = replace(plan, survey=survey)
    runs = []
    for run, its_tally in steps.map("Making flows", partial(_assemble, plan, task_rows(tasks), tasks.remote), parts):
        runs.append(run)
        tally.add(its_tally)
    discard(lots.to_assemble())
    tally.write(plan, accounts, captures)
    segments = _sorted(runs, steps, options.names_only) if len(runs) > 1 else [runs[0].segment]
    if len(segments) == 1 and segments[0].rows > segmenting.WHOLE_ROWS and tasks.spill is not NO_SPILL:
        (segments,) = tasks.map(partial(_split, tasks.spill), segments)  # it had more events than its messages promised
    return segments


def assemble_chunks(chunks: Iterable[Chunk], options: ReadOptions, progress: Progress = no_progress) -> list[Segment]:
    """Of finished flows, and of events without the column of their flow, in any order."""
    maker = LotMaker(0, options.tasks.spill)
    for chunk in chunks:
        maker.add(chunk)
    return assemble(maker.lots, [], [], options, progress)


def _with_room(lots: Lots, options: ReadOptions) -> ReadOptions:
    """Divide each lot once, before the partitions read it. If the input has spilled, memory is left to the tasks."""
    tasks, every = options.tasks, lots.every()
    if tasks.remote or len(partitions(sum(lot.rows for lot in every), tasks)) == 1:
        return options
    tasks = replace(tasks, spill=tasks.spill.shared()) if tasks.spill.is_on_disk else tasks
    list(tasks.map(lambda lot: lot.write_out(tasks.spill), [lot for lot in every if lot.is_held]))
    return replace(options, tasks=tasks)


def _parse(lots: Lots, options: ReadOptions, steps: _Steps, tally: Tally) -> None:
    """An input that will be one partition is metered meanwhile, since that would leave the other cores idle."""
    messages = Lots(messages=lots.messages, connections=lots.connections)
    rows = sum(lot.rows for lot in messages.every())
    pieces = len(partitions(rows + sum(lot.rows for lot in lots.to_assemble()), steps.tasks))
    parse = partial(_parse_partition, messages, options, pieces, steps.tasks.remote)
    parts = partitions(rows if pieces == 1 else _PARSER_WEIGHT * rows, steps.tasks)
    at_once = pieces == 1 and lots.headers and steps.tasks.threads > 1 and not steps.tasks.remote
    with ThreadPoolExecutor(1) as thread:
        flows = thread.submit(metered, lots, ALL, tally, last_use=True) if at_once else None
        for parsed in steps.map("Parsing protocols", parse, parts):
            lots.extend(parsed)
    if flows:
        lots.flows, lots.headers = [*lots.flows, keep_table(flows.result(), flow_hashes, NO_SPILL)], []
    discard([*lots.messages, *lots.connections])
    lots.messages, lots.connections = [], []


def _parse_partition(lots: Lots, options: ReadOptions, pieces: int, remote: bool, partition: Partition) -> Lots:
    from nidscli.flows.dissection.parsing import parse

    events, unparsed = parse(lots, options, partition, last_use=partition == ALL and not remote)
    parsed = Lots(unparsed=Counter(unparsed))
    parsed.add_events(events, options.tasks.spill, pieces)
    return parsed


def _assemble(plan: Plan, range_rows: int, remote: bool, partition: Partition) -> tuple[_Run, Tally]:
    table, events, tally = assemble_partition(plan, partition, last_use=partition == ALL and not remote)
    spill, asking = plan.options.tasks.spill, None
    if partition == ALL:
        table.columns.pop(ordering.PLACE, None)
        return _Run(
            Segment.of(table, events, spill if remote else NO_SPILL), FlowTable(columns={}), np.zeros(0), None
        ), tally
    if plan.has_lookups:
        from nidscli.flows.lookup_exchange import ask

        asking = ask(table, events, partition, spill)
    events = {} if plan.options.names_only else events
    blank, samples = ordering.blank(table), ordering.samples(table, events, range_rows)
    return _Run(Segment.of(table, events, spill), blank, samples, asking), tally


def _sorted(runs: list[_Run], steps: _Steps, only_written: bool) -> list[Segment]:
    """Segments that are only to be written need not be small."""
    tasks, replies = steps.tasks, _replies(runs, steps)
    is_whole, range_rows = sum(run.segment.rows for run in runs) <= segmenting.WHOLE_ROWS, task_rows(tasks)
    firsts = ordering.splitters([run.samples for run in runs], range_rows)[: 0 if is_whole else None]
    jobs = [(number, run.segment) for number, run in enumerate(runs)]
    cuts = list(steps.map("Sorting flows", partial(_cut, replies, firsts, tasks.spill), jobs))
    for kept in (*replies, *(run.segment.parts for run in runs)):
        kept.discard()  # type: ignore[attr-defined]
    blanks = [ordering.blank(ordering.merge([(run.blank, {}) for run in runs])[0])]
    merge = partial(_merge, cuts, blanks, is_whole or only_written, tasks.spill)
    segments = [one for made in steps.map("Merging flows", merge, range(len(firsts) + 1)) for one in made]
    for kept in cuts:
        kept.discard()
    return [segment for segment in segments if segment.rows] or segments[:1]


def _replies(runs: list[_Run], steps: _Steps) -> list[Kept["LookedUp"]]:
    if not (askings := [run.asking for run in runs if run.asking]):
        return []
    from nidscli.flows.lookup_exchange import reply

    by_server = [Partition(number, len(runs)) for number in range(len(runs))]
    replies = list(steps.map("Naming servers", partial(reply, askings, steps.tasks.spill), by_server))
    discard(lot for asking in askings for lots in asking for lot in lots)
    return [kept for kept in replies if kept]


def _cut(
    replies: Sequence[Kept["LookedUp"]], firsts: np.ndarray, spill: Spill, job: tuple[int, Segment]
) -> Kept[ordering.Sorted]:
    number, segment = job
    table = segment.flows()
    if replies:
        from nidscli.flows.lookup_exchange import with_replies

        table = with_replies(table, [kept.pop(number) for kept in replies])
    return spill.keep(ordering.cut(table, segment.events(), firsts))


def _merge(
    cuts: Sequence[Kept[ordering.Sorted]], blanks: list[FlowTable], in_one: bool, spill: Spill, number: int
) -> list[Segment]:
    table, events = ordering.merge([*((blank, {}) for blank in blanks), *(kept.pop(number) for kept in cuts)])
    table.columns.pop(ordering.PLACE, None)
    return [Segment.of(table, events, spill)] if in_one else list(split(table, events, spill))


def _split(spill: Spill, segment: Segment) -> list[Segment]:
    return list(split(segment.flows(), segment.events(), spill))
