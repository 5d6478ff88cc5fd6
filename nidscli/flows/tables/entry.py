"""The reader of logs and tables."""

from collections.abc import Iterator, Sequence

from nidscli.errors import InputError
from nidscli.flows.readers import Chunk, Input, Run
from nidscli.flows.tables import reader

FORMATS = reader.FORMATS
CARRIES = ()
APART = (*FORMATS, "unknown")
detect = reader.detect


def read(inputs: Sequence[Input], run: Run) -> Iterator[Chunk]:
    for account, source in inputs:
        try:
            with source.open() as stream:
                yield from reader.read(stream, account, run.options, run.progress)
        except InputError as error:
            account.fail(error.cause)
