"""The reader of NetFlow, IPFIX and nfcapd files."""

from collections.abc import Iterator, Sequence

from nidscli.errors import InputError
from nidscli.flows.netflow import reader
from nidscli.flows.readers import Chunk, Input, Run

FORMATS = reader.FORMATS
CARRIES = ()
detect = reader.detect


class _Collector(reader.NetflowReader):
    def chunks(self) -> Iterator[Chunk]:
        return (Chunk(account=account, records=records) for account, records in self.finish())


def collector_of(run: Run) -> reader.NetflowReader:
    return run.shared(_Collector)


def read(inputs: Sequence[Input], run: Run) -> Iterator[Chunk]:
    for account, source in inputs:
        try:
            with source.open() as stream:
                collector_of(run).read(stream, account, run.options, run.progress)
        except InputError as error:
            account.fail(error.cause)
    return iter(())
