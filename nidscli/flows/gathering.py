"""The first step of reading: tasks in which the readers turn files into lots."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import pyarrow as pa

from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.lots import Lots, RecordLot, flow_hashes, keep_table
from nidscli.flows.readers import Chunk, Input, LogRows, Reader, Run
from nidscli.flows.streams import Source
from nidscli.progress import Progress, no_progress
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import Spill

LOG_LOT_BYTES = 1 << 25
_JOB_BYTES = 1 << 25  # small files are read by one task until it has so many
_PIECE_WEIGHT = 1.5  # repairing and joining a record takes more memory than a finished flow


class _Share(NamedTuple):
    number: int  # among all inputs
    reader: str  # its module
    account: InputAccount
    source: Source


class _Gathered(NamedTuple):
    lots: Lots
    accounts: list[InputAccount]
    stretches: list[list[Any]]
    captures: list[int]


class _Abandoned(Exception):
    """Another task has failed, or the user has interrupted."""


def gather(
    inputs: Sequence[Input], chosen: dict[int, Reader], options: ReadOptions, progress: Progress
) -> tuple[Lots, list[Source]]:
    """What the `chosen` inputs hold, and which were read as packets. It fills their accounts."""
    jobs, tasks = _jobs(inputs, chosen), options.tasks
    if not tasks.remote and any(source.size is None for _, source in inputs):
        tasks = Tasks(spill=tasks.spill)  # Ctrl-C could not end a thread that waits on a pipe
    options = replace(options.for_a_task(), column_map=options.column_map and options.column_map.absolute())
    lots, captures, awaited, over = Lots(), [], 0, threading.Event()

    def shown(number: int, step: str, done: float, total: float | None) -> None:
        if over.is_set():
            raise _Abandoned
        if number == awaited:
            progress(step, done, total)

    work = [(job, no_progress if tasks.remote else partial(shown, number)) for number, job in enumerate(jobs)]
    try:
        for job, gathered in zip(jobs, tasks.map(partial(_read, options), work), strict=True):
            for share, account, stretches in zip(job, gathered.accounts, gathered.stretches, strict=True):
                inputs[share.number][0].take_over(account)
                inputs[share.number][1].stretches = stretches
            lots.extend(gathered.lots)
            captures += [inputs[number][1] for number in gathered.captures]
            if (awaited := awaited + 1) and tasks.remote:
                progress("Reading files", awaited, len(jobs))
    finally:
        over.set()
    return lots, captures


def _jobs(inputs: Sequence[Input], chosen: dict[int, Reader]) -> list[list[_Share]]:
    together: list[_Share] = []
    jobs: list[list[_Share]] = [[]]
    size = 0
    for number, reader in chosen.items():
        account, source = inputs[number]
        share = _Share(number, reader.__name__, replace(account, sha256=None), source)
        if account.format not in reader.APART:
            together.append(share)
            continue
        jobs[-1].append(share)
        if (size := size + (source.size or 0)) >= _JOB_BYTES:
            jobs.append([])
            size = 0
    return [job for job in (together, *jobs) if job]


def _read(options: ReadOptions, work: tuple[list[_Share], Progress]) -> _Gathered:
    job, run = work[0], Run(options, work[1])
    numbers = {id(share.account): share.number for share in job}
    by_input: dict[int | None, LotMaker] = {}
    for chunk in _chunks(job, run):
        if (number := numbers.get(id(chunk.account))) not in by_input:
            for maker in by_input.values():
                maker.flush()
            by_input[number] = LotMaker(number or 0, options.tasks.spill)
        by_input[number].add(chunk)
        by_input[number].lots.captures += [numbers[id(account)] for account in chunk.captures]
    lots, failed = Lots(), {share.number for share in job if share.account.failed}
    for number, maker in by_input.items():
        if number not in failed:
            lots.extend(maker.flush())
    captures = [share.number for share in job if share.source in run.captures]
    return _Gathered(lots, [share.account for share in job], [share.source.stretches for share in job], captures)


def _chunks(job: list[_Share], run: Run) -> Iterator[Chunk]:
    for name in sorted({share.reader for share in job}):  # captures come before the NetFlow that they may carry
        yield from import_module(name).read([(one.account, one.source) for one in job if one.reader == name], run)
    for state in run.states.values():
        yield from state.chunks()


class LotMaker:
    """For the chunks of one input."""

    def __init__(self, number: int, spill: Spill) -> None:
        self.lots, self._number, self._spill = Lots(), number, spill
        self._log_rows: list[LogRows] = []

    def add(self, chunk: Chunk) -> None:
        if chunk.lots:
            self.lots.extend(chunk.lots)
        if chunk.flows is not None:
            self.lots.flows.append(keep_table(chunk.flows, flow_hashes, self._spill))
        self.lots.add_events(chunk.events, self._spill)
        if chunk.records and chunk.account and len(chunk.records.table):
            from nidscli.flows.records import prepared

            rows, summary = prepared(chunk.records, chunk.account)
            kept = keep_table(rows, flow_hashes, self._spill, weight=_PIECE_WEIGHT if summary.one_way else 1)
            self.lots.records.append(RecordLot(self._number, summary, kept))
        if chunk.log_rows:
            self._log_rows.append(chunk.log_rows)
            if sum(part.rows.get_total_buffer_size() for part in self._log_rows) >= LOG_LOT_BYTES:
                self.flush()

    def flush(self) -> Lots:
        for key in dict.fromkeys(part[:2] for part in self._log_rows):
            from nidscli.flows.log_lots import add_log_rows

            rows = pa.concat_tables([part.rows for part in self._log_rows if part[:2] == key])
            add_log_rows(self.lots, self._number, LogRows(*key, rows), self._spill)
        self._log_rows = []
        return self.lots
