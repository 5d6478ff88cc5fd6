"""Reads export messages, from files in which they lie end to end and from captured datagrams."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from nidscli.flows.accounting import InputAccount
from nidscli.flows.netflow import collector, framing, sequences
from nidscli.flows.netflow.finishing import close_account, finish_records
from nidscli.flows.netflow.messages import NOT_EXPORT, SFLOW, Datagrams, export_kind
from nidscli.flows.netflow.sets import Source
from nidscli.flows.readers import Chunk
from nidscli.flows.streams import Stream
from nidscli.progress import Progress

if TYPE_CHECKING:
    from nidscli.flows.netflow.sflow import SflowCollector

_SNAPPED = "the ends of export messages that the snap length cut off"


class NetflowReader:
    """Reads all such inputs of a run, since a record's template or sampling rate may be in any of them."""

    def __init__(self) -> None:
        self._collector = collector.Collector()
        self._sources: list[Source] = []
        self._inputs: dict[int, tuple[InputAccount, Source]] = {}
        self._sflow: dict[Source, SflowCollector] = {}

    def read(self, stream: Stream, account: InputAccount, progress: Progress) -> None:
        source = self._source(account)
        for message in framing.read_messages(stream, source, progress):
            if message[1]:
                self._collector.add(source, message, None, source.number, 0)
            else:
                self._sflow_of(source).add(message, None)
        self._collector.end_file(source.number)

    def feed(self, datagrams: Datagrams, account: InputAccount) -> None:
        """Take export messages from a capture."""
        source, data = self._source(account), datagrams.data
        senders = datagrams.exporter, datagrams.port
        columns = datagrams.start, datagrams.length, datagrams.lost, *senders, datagrams.time_ms
        for start, length, lost, (high, low), port, time_ms in zip(*(one.tolist() for one in columns), strict=True):
            kind = export_kind(data, start, length, lost)
            if kind == NOT_EXPORT:
                source.lose(framing.DAMAGED, length)
            elif kind == SFLOW:
                self._sflow_of(source).add(data[start : start + length].tobytes(), max(time_ms, 0))
            else:
                source.lose(_SNAPPED, lost > 0)
                self._collector.add(source, data[start : start + length].tobytes(), (high, low), port, max(time_ms, 0))

    def discard(self, account: InputAccount) -> None:
        """Forget a capture that turned out to be ordinary traffic."""
        self._inputs.pop(id(account), None)

    def chunks(self) -> Iterator[Chunk]:
        """The records of every input. Only now is its account filled."""
        self._collector.finish()
        self._count_losses(self._collector.messages())
        flow_records = finish_records(self._collector.decoder, [source for _, source in self._inputs.values()])
        for account, source in self._inputs.values():
            samples = None
            if source in self._sflow:
                samples, messages = self._sflow.pop(source).finish()
                self._count_losses(messages)
            source.add_to(account)
            close_account(account, found := [records for records in (flow_records.get(source), samples) if records])
            yield from (Chunk(account=account, records=records) for records in found)

    def _count_losses(self, messages: sequences.Messages) -> None:
        for number, reason, count in sequences.count_losses(messages):
            self._sources[number].lose(reason, count, sequences.ADVICE)

    def _sflow_of(self, source: Source) -> "SflowCollector":
        if source not in self._sflow:
            from nidscli.flows.netflow.sflow import SflowCollector  # which brings in the captures' decoder

            self._sflow[source] = SflowCollector(source)
        return self._sflow[source]

    def _source(self, account: InputAccount) -> Source:
        if id(account) not in self._inputs:
            self._sources.append(Source(len(self._sources), InputAccount(path=account.path)))
            self._inputs[id(account)] = account, self._sources[-1]
        return self._inputs[id(account)][1]
