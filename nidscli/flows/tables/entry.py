"""The reader of logs and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.readers import Chunk, Input, Run
from nidscli.flows.tables import reader
from nidscli.progress import Progress, no_progress

FORMATS = reader.FORMATS
CARRIES = ()
detect = reader.detect


def read(inputs: Sequence[Input], run: Run) -> Iterator[Chunk]:
    if not (workers := run.options.workers):
        for log in inputs:
            yield from _read_log(run.options, run.progress, log)[1]
        return
    logs = [(InputAccount(path=account.path, format=account.format), source) for account, source in inputs]
    column_map = run.options.column_map and run.options.column_map.absolute()
    read_there = partial(_read_log, replace(run.options, workers=None, column_map=column_map), no_progress)
    for done, ((account, _), (filled, chunks)) in enumerate(zip(inputs, workers.map(read_there, logs), strict=True)):
        account.take_over(filled)
        yield from (replace(chunk, account=account) for chunk in chunks)
        run.progress("Reading logs", done + 1, len(logs))


def _read_log(options: ReadOptions, progress: Progress, log: Input) -> tuple[InputAccount, list[Chunk]]:
    account, source = log
    try:
        with source.open() as stream:
            return account, reader.read(stream, account, options, progress)
    except InputError as error:
        account.fail(error.cause)
        return account, []
