"""Reads NetFlow and IPFIX in every wrapping: message files, captured datagrams and nfcapd files."""

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.netflow import collector, framing, sets
from nidscli.flows.netflow.finishing import finish_records
from nidscli.flows.netflow.messages import (
    CUT_SHORT,
    IPFIX,
    SFLOW,
    SFLOW_REFUSAL,
    V5,
    V9,
    Datagrams,
    export_kind,
    message_length,
)
from nidscli.flows.records import Records
from nidscli.flows.streams import HEAD_BYTES, Stream
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress

FORMATS = ("netflow", "ipfix", "nfcapd")
_NFCAPD_MAGIC = (b"\x0c\xa5\x01\x00", b"\x0c\xa5\x02\x00", b"\xa5\x0c\x00\x01", b"\xa5\x0c\x00\x02")
_SFLOW_SAMPLES = "sFlow datagrams"
_SNAPPED = "the ends of export messages that the snap length cut off"
_LOSSES = {
    _SNAPPED: "",
    collector.NO_TEMPLATE: " Add the files from before or after this one, which may hold the templates.",
    sets.MISFIT: "",
    sets.ADDRESSLESS_TRAFFIC: "",
    framing.DAMAGED: "",
    _SFLOW_SAMPLES: "",
}


def detect(head: bytes) -> str | None:
    """One of FORMATS or "sflow", if `head` is the beginning of such a file."""
    if head.startswith(_NFCAPD_MAGIC):
        return "nfcapd"
    if len(head) < 16 or head[0] != 0:
        return None
    data = np.frombuffer(head, np.uint8)
    if head[1] == 0:
        return "sflow" if export_kind(data, 0, len(data), 0) == SFLOW else None
    if (length := message_length(data, 0, len(data))) > 0 or length == CUT_SHORT:
        return "ipfix" if head[1] == IPFIX else "netflow"
    return None


class NetflowReader:
    """Reads all such inputs of a run, since a record's template or sampling rate may be in any of them."""

    def __init__(self) -> None:
        self._collector = collector.Collector()
        self._sources: dict[int, sets.Source] = {}
        self._files = 0
        self._nfcapd: list[tuple[InputAccount, FlowTable]] = []

    def read(self, stream: Stream, account: InputAccount, options: ReadOptions, progress: Progress) -> None:
        found = detect(stream.peek(HEAD_BYTES))
        if found == "sflow":
            raise InputError(account.path, SFLOW_REFUSAL)
        if account.format == "nfcapd":
            if found != "nfcapd":
                raise InputError(account.path, "it is not an nfcapd file")
            from nidscli.flows.netflow.nfcapd import read_nfcapd  # which brings in Arrow

            self._nfcapd.append((account, read_nfcapd(stream, account, progress)))
            return
        if found not in ("netflow", "ipfix"):
            raise InputError(account.path, "it does not begin with a NetFlow v5, v9 or IPFIX message")
        self._files += 1
        source = self._source(account)
        for message in framing.read_messages(stream, account, progress):
            self._collector.add(source, message, None, self._files, 0)
        self._collector.end_file(self._files)

    def feed(self, datagrams: Datagrams, account: InputAccount) -> None:
        """Take export messages from a capture."""
        source, data = self._source(account), datagrams.data
        senders = datagrams.exporter, datagrams.port
        columns = datagrams.start, datagrams.length, datagrams.lost, *senders, datagrams.time_ms
        for start, length, lost, (high, low), port, time_ms in zip(*(one.tolist() for one in columns), strict=True):
            kind = export_kind(data, start, length, lost)
            if kind in (V5, V9, IPFIX):
                if lost:
                    account.skipped[_SNAPPED] += 1
                self._collector.add(source, data[start : start + length].tobytes(), (high, low), port, max(time_ms, 0))
            elif kind == SFLOW:
                account.skipped[_SFLOW_SAMPLES] += 1
            else:
                account.skipped[framing.DAMAGED] += length

    def discard(self, account: InputAccount) -> None:
        """Forget a capture that turned out to be ordinary traffic, and all that was counted for it."""
        if source := self._sources.pop(id(account), None):
            source.account, source.tables, source.extras = InputAccount(path=account.path), [], []
            for reason in (*_LOSSES, *sets.HARMLESS.values(), collector.BAD_TEMPLATE, collector.TOO_MANY_TEMPLATES):
                del account.skipped[reason]

    def finish(self) -> list[tuple[InputAccount, Records]]:
        """The records of every input, with their accounts completed."""
        self._collector.finish()
        self._collector.decoder.flush()
        filled = [source for source in self._sources.values() if source.tables]
        results = [(source.account, FlowTable(columns={})) for source in self._sources.values() if not source.tables]
        if filled:
            tables = finish_records(self._collector.decoder, filled)
            results += [(source.account, table) for source, table in zip(filled, tables, strict=True)]
        results += self._nfcapd
        for account, table in results:
            _close_account(account, table)
        return [(account, Records(table, one_way=True)) for account, table in results]

    def _source(self, account: InputAccount) -> sets.Source:
        return self._sources.setdefault(id(account), sets.Source(account))


def _close_account(account: InputAccount, records: FlowTable) -> None:
    account.records += len(records)
    for reason, advice in _LOSSES.items():
        if account.skipped[reason]:
            account.problems.append(f"Not read: {reason} ({account.skipped[reason]:,}).{advice}")
    if not len(records) and not account.problems:
        account.notes.append("It holds no flow records.")
    if backwards := np.count_nonzero(records[LAST_SEEN] < records[FIRST_SEEN]):
        account.repaired["records that end before they start"] += int(backwards)
    rates = np.unique(records["sampling_rate"])
    if sampled := [f"{rate:,}" for rate in rates[rates > 1]]:
        span = sampled[0] if len(sampled) == 1 else f"{sampled[0]} to {sampled[-1]}"
        account.notes.append(f"The exporter counted one packet in {span}, so most short flows are not in the records.")
    if MISSING in rates:
        account.notes.append("Some records name a sampler whose rate was not sent; their counts are as exported.")
    if uncounted := np.count_nonzero((records["src2dst_packets"] == MISSING) & (records["src2dst_bytes"] == MISSING)):
        account.notes.append(f"Records with no packet or byte counts, such as firewall or NAT events: {uncounted:,}.")
