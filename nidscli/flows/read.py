"""Reads whatever an analyst has into the one flow table, and accounts for all of it.

Each reader is imported when an input needs it, since a small scan has no time for the others.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from nidscli.errors import InputError, NidsError
from nidscli.flows.accounting import InputAccount, Reading, ReadOptions
from nidscli.flows.captures import formats
from nidscli.flows.captures.nfstream_process import NfstreamProcess
from nidscli.flows.inputs import find_inputs, hash_files
from nidscli.flows.streams import HEAD_BYTES, Source
from nidscli.flows.table import FlowTable, concatenate
from nidscli.progress import Progress, no_progress

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader
    from nidscli.flows.records import Records

CAPTURE_FORMATS = ("pcap", "pcapng")
_EXPORT_FORMATS = ("netflow", "ipfix")
_NFSTREAM_BYTES = 1 << 26  # larger captures hold more packets than nfstream can meter in a second

Input = tuple[InputAccount, Source]
Reader = Callable[[bool, Progress], Reading]  # given whether to keep a dataset's own columns


def input_formats() -> tuple[str, ...]:
    """The values of --input-format."""
    from nidscli.flows.netflow import reader as netflow
    from nidscli.flows.tables import reader as tables

    return (*CAPTURE_FORMATS, *netflow.FORMATS, *tables.FORMATS)


def read_inputs(
    paths: Sequence[str],
    options: ReadOptions = ReadOptions(),  # noqa: B008 - it is frozen
    progress: Progress = no_progress,
) -> Reading:
    """Files, folders and "-" as one table in time order. Raises InputError only if none of them could be read."""
    return open_inputs(paths, options)(options.keep_own_columns, progress)


def open_inputs(paths: Sequence[str], options: ReadOptions) -> Reader:
    """`read_inputs` in two steps. Hashing, the longest part of a scan, begins with the first."""
    forced = options.input_format
    if forced and forced not in CAPTURE_FORMATS and forced not in input_formats():
        raise NidsError(f"unknown input format {forced!r}; choose from {', '.join(input_formats())}")
    if not paths:
        raise NidsError("no input was given")
    found = find_inputs(paths, options)
    accounts = [account for account, _ in found]
    inputs = [(account, source) for account, source in found if source]
    if options.hash_inputs:
        hash_files([(account, source) for account, source in inputs if source.size is not None], options.workers)
    return lambda own, progress: _read(accounts, inputs, replace(options, keep_own_columns=own), progress)


def _read(accounts: list[InputAccount], inputs: list[Input], options: ReadOptions, progress: Progress) -> Reading:
    run = _Run(options, progress)
    for account, source in inputs:
        try:
            run.read(account, source)
        except InputError as error:
            account.fail(error.cause)
    tables = [*run.finish_captures(), *run.finish_records()]

    if all(account.failed for account in accounts):
        first, others = accounts[0], len(accounts) - 1
        rest = f" (and no other input could be read: {others:,} more)" if others else ""
        raise InputError(first.path, "; ".join(first.problems) + rest)
    for account, source in inputs:
        if options.hash_inputs and source.size is None and not account.failed:
            account.sha256 = source.sha256()
        if (growth := source.growth()) > 0:
            account.problems.append(f"it grew while it was being read, and its last {growth:,} bytes were not read")
    table = concatenate(tables)
    del tables
    order = table.time_order()
    for columns in (table.columns, table.own, table.names):
        for name, column in columns.items():  # one at a time, so that the table is never held twice
            columns[name] = column[order]
    table = replace(table, labels=None if table.labels is None else table.labels[order])
    return Reading(table=table, inputs=accounts, captures=[source for _, source in run.captures])


class _Run:
    """What the inputs share: captures are metered together, and NetFlow templates and records cross files."""

    def __init__(self, options: ReadOptions, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.captures: list[Input] = []
        self.logs: list[Input] = []
        self.netflow = cache(_netflow_reader)

    def read(self, account: InputAccount, source: Source) -> None:
        forced = self.options.input_format
        with source.open() as stream:
            head = stream.peek(HEAD_BYTES)
            if not head:
                raise InputError(account.path, "it is empty")
            container = formats.detect(head)
            if container and forced in (None, *CAPTURE_FORMATS, *_EXPORT_FORMATS):
                account.format = container
                self.captures.append((account, source))
                return
            if forced in CAPTURE_FORMATS:
                raise InputError(account.path, "it is not a pcap or pcapng capture")

            from nidscli.flows.netflow import reader as netflow

            if kind := (forced if forced in netflow.FORMATS else None if forced else netflow.detect(head)):
                account.format = kind
                self.netflow().read(stream, account, self.options, self.progress)
                return

            from nidscli.flows.tables import reader as tables

            kind = forced or tables.detect(head)
            if not kind and not self.options.column_map:
                raise InputError(account.path, "it is not a capture, a NetFlow export or a flow log of a known kind")
            account.format = kind or account.format
            self.logs.append((account, source))

    def finish_captures(self) -> list[FlowTable]:
        if not self.captures:
            return []
        # nfstream loads in its own process while Numba loads in ours.
        small = sum(source.size or 0 for _, source in self.captures) <= _NFSTREAM_BYTES
        wanted = self.options.meter == "nfstream" or (self.options.meter == "auto" and small)
        with NfstreamProcess() if wanted else nullcontext() as nfstream:
            from nidscli.flows.captures.reader import read_captures

            table, self.captures = read_captures(self.captures, self.options, nfstream, self.netflow, self.progress)
        return [table] if self.captures else []

    def finish_records(self) -> list[FlowTable]:
        if workers := self.options.workers:
            logs = [(InputAccount(path=account.path, format=account.format), source) for account, source in self.logs]
            column_map = self.options.column_map and self.options.column_map.absolute()
            read = partial(_read_log, replace(self.options, workers=None, column_map=column_map), no_progress)
            results = []
            for (account, _), result in zip(self.logs, workers.map(read, logs), strict=True):
                account.take_over(result[0])
                results.append(result)
                self.progress("Reading logs", len(results), len(logs))
        else:
            results = [_read_log(self.options, self.progress, log) for log in self.logs]
        found = [(account, records) for (account, _), (_, records) in zip(self.logs, results, strict=True)]
        if self.netflow.cache_info().currsize:
            found += self.netflow().finish()
        parts = [(account, records) for account, records in found if records and not account.failed]
        if not parts:
            return []
        from nidscli.flows.records import join_records

        table, counts = join_records([records for _, records in parts])
        for (account, _), count in zip(parts, counts.tolist(), strict=True):
            account.flows = count
        return [table]


def _read_log(options: ReadOptions, progress: Progress, log: Input) -> tuple[InputAccount, "Records | None"]:
    from nidscli.flows.tables import reader as tables

    account, source = log
    try:
        with source.open() as stream:
            return account, tables.read(stream, account, options, progress)
    except InputError as error:
        account.fail(error.cause)
        return account, None


def _netflow_reader() -> "NetflowReader":
    from nidscli.flows.netflow.reader import NetflowReader

    return NetflowReader()
