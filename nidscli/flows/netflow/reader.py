"""Reads export messages, from files in which they lie end to end and from captured datagrams."""

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from nidscli.flows.accounting import InputAccount
from nidscli.flows.conversations import concatenate_records
from nidscli.flows.netflow import collector, framing, sequences
from nidscli.flows.netflow.finishing import LOT_RECORDS, RecordCount, finish_records
from nidscli.flows.netflow.messages import NOT_EXPORT, SFLOW, Datagrams, export_kind
from nidscli.flows.netflow.sets import Headers, Source
from nidscli.flows.readers import Chunk
from nidscli.flows.records import Records
from nidscli.flows.streams import Stream
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress
from nidscli.tasks.spill import NO_SPILL, Kept, Spill

if TYPE_CHECKING:
    from nidscli.flows.netflow.sflow import SflowCollector

LOT_MESSAGES = 1 << 15
_SNAPPED = "the ends of export messages that the snap length cut off"


class _Lot(NamedTuple):
    """By the numbers of their sources."""

    headers: Headers
    unfinished: dict[int, FlowTable]
    samples: dict[int, Records]


class NetflowReader:
    """Reads all such inputs of a run, since a record's template or sampling rate may be in any of them."""

    def __init__(self, spill: Spill = NO_SPILL) -> None:
        self._collector, self._spill = collector.Collector(), spill
        self._sources: list[Source] = []
        self._inputs: dict[int, tuple[InputAccount, Source]] = {}
        self._sflow: dict[Source, SflowCollector] = {}
        self._sflow_seen: dict[int, tuple[int, int]] = {}
        self._losses, self._sflow_losses = sequences.LossCounter(), sequences.LossCounter()
        self._lots: list[Kept[_Lot]] = []  # they wait for the last announcement
        self._messages = 0  # in this lot

    def recall(self, announced: Mapping[str, str]) -> None:
        """Templates and sampling rates from inputs that are not read now. Only the first call counts."""
        if announced and not self._sources:
            self._collector.recall(self._source(nobodys := InputAccount(path="")), announced)
            self.discard(nobodys)

    def read(self, stream: Stream, account: InputAccount, progress: Progress) -> None:
        source = self._source(account)
        for message in framing.read_messages(stream, source, progress):
            if message[1]:
                self._collector.add(source, message, None, source.number, 0)
            else:
                self._sflow_of(source).add(message, None)
            self._count_message()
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
            self._count_message()

    def discard(self, account: InputAccount) -> None:
        """Forget a capture that turned out to be ordinary traffic."""
        self._inputs.pop(id(account), None)

    def chunks(self) -> Iterator[Chunk]:
        """The records of every input. Only now is its account filled."""
        self._collector.finish()
        self._lots.append(NO_SPILL.keep([self._end_lot()]))
        inputs = {source.number: (account, RecordCount()) for account, source in self._inputs.values()}
        for kept in self._lots:
            headers, unfinished, samples = kept.pop(0)
            kept.discard()
            parts = {self._sources[number]: table for number, table in unfinished.items() if number in inputs}
            finished = finish_records(self._collector.decoder, headers, parts)
            for number, records in (*((source.number, one) for source, one in finished.items()), *samples.items()):
                if number in inputs:
                    yield Chunk(account=inputs[number][0], records=inputs[number][1].add(records))
        for sflow in self._sflow.values():
            sflow.close()
        for number, reason, count in (*self._losses.finish(), *self._sflow_losses.finish()):
            self._sources[number].lose(reason, count, sequences.ADVICE)
        for number, (account, counted) in inputs.items():
            self._sources[number].add_to(account)
            counted.close(account)

    def _count_message(self) -> None:
        self._messages += 1
        if self._messages >= LOT_MESSAGES or self._collector.decoder.records >= LOT_RECORDS:
            self._lots.append(self._spill.keep([self._end_lot()]))

    def _end_lot(self) -> _Lot:
        headers, messages = self._collector.end_lot()
        self._losses.add(messages)
        lot, self._messages = _Lot(headers, {}, {}), 0
        for source in filter(attrgetter("tables"), self._sources):
            lot.unfinished[source.number], source.tables = concatenate_records(source.tables), []
        for source, sflow in self._sflow.items():
            samples, messages = sflow.end_lot()
            self._sflow_losses.add(messages)
            if samples:
                lot.samples[source.number] = samples
        return lot

    def _sflow_of(self, source: Source) -> "SflowCollector":
        if source not in self._sflow:
            from nidscli.flows.netflow.sflow import SflowCollector  # which brings in the captures' decoder

            self._sflow[source] = SflowCollector(source, self._sflow_seen)
        return self._sflow[source]

    def _source(self, account: InputAccount) -> Source:
        if id(account) not in self._inputs:
            self._sources.append(Source(len(self._sources), InputAccount(path=account.path)))
            self._inputs[id(account)] = account, self._sources[-1]
        return self._inputs[id(account)][1]
