"""The one pass over every packet. It keeps their headers for the meter, and their messages for the parsers."""

from collections.abc import Sequence
from contextlib import closing
from operator import attrgetter

import numpy as np

from nidscli.flows import segments
from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.captures.conversations import Conversations
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.exports import ExportTraffic
from nidscli.flows.captures.headers import ARRIVAL, Headers
from nidscli.flows.captures.meter import HeaderLot
from nidscli.flows.captures.packets import in_thread_if_long, read_packets
from nidscli.flows.captures.senders import Senders
from nidscli.flows.dissection.dissector import Dissector
from nidscli.flows.lots import Lots
from nidscli.flows.shuffle import shuffled
from nidscli.flows.streams import Source
from nidscli.progress import Progress
from nidscli.tasks.runner import return_free_memory

LOT_PACKETS = 1 << 20
MAX_CONVERSATIONS = 3 << 18  # past this, the pass forgets those that the dissector does not follow
_PACKETS_A_ROW = 32  # the meter takes them in lot by lot, so they weigh little


def first_pass(
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    exports: ExportTraffic | None,
    options: ReadOptions,
    progress: Progress,
) -> Lots:
    """For a long capture, three threads work on successive batches: decoding, dropping copies, and dissection."""
    recorder = _Recorder(options)
    with (
        closing(read_packets(sources, accounts, progress)) as packets,
        closing(in_thread_if_long(packets, sources)) as batches,
    ):
        for batch in batches:
            recorder.add(batch)
            if exports:
                exports.add(batch)
    return recorder.finish()


class _Recorder:
    def __init__(self, options: ReadOptions) -> None:
        self._lots, self._spill = Lots(), options.tasks.spill
        self._conversations, self._senders = Conversations(), Senders()
        self._dissector = Dissector(self._lots, options) if options.events else None
        self._lists_senders = options.events and not options.names_only
        self._arrivals, self._packets = np.empty(0, ARRIVAL), 0

    def add(self, batch: PacketBatch) -> None:
        if self._packets + (count := len(batch.packets)) > len(self._arrivals):
            self._keep_headers()
            self._arrivals = np.empty(max(LOT_PACKETS, count), ARRIVAL)
        batch = self._conversations.number(batch, self._arrivals[self._packets : self._packets + count])
        self._packets += count
        if self._lists_senders:
            self._senders.add(batch, len(self._conversations))
        if self._dissector:
            self._dissector.add(batch)
        if len(self._conversations) > MAX_CONVERSATIONS:
            self._keep_headers()
            self._conversations.keep_only(self._dissector.renumber() if self._dissector else np.zeros(0, np.int64))
            self._senders.forget_conversations()

    def finish(self) -> Lots:
        self._keep_headers()
        del self._conversations
        if self._dissector:
            self._dissector.finish()
        self._lots.add_events(self._senders.finish(), self._spill)
        return self._lots

    def _keep_headers(self) -> None:
        if self._packets:
            headers = Headers.of(self._conversations.five_tuples.keys, self._arrivals[: self._packets])
            rows = self._conversations.spells + self._packets / _PACKETS_A_ROW
            kept = shuffled(headers, rows, self._spill)
            self._lots.headers.append(HeaderLot(int(headers.arrivals["time_ns"][0]), kept))
        self._arrivals, self._packets, self._conversations.spells = np.empty(0, ARRIVAL), 0, 0
        if self._spill.is_on_disk and sum(lot.rows for lot in self._lots.every()) > segments.WHOLE_ROWS:
            # They would all go to disk before the next step, and the live connections need the room now.
            for lot in filter(attrgetter("is_held"), self._lots.every()):
                lot.write_out(self._spill.shared())
            return_free_memory()
