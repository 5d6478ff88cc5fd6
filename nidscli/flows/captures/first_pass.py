"""The one pass over every packet, which meters the flows and dissects the protocols."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import numpy as np

from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.captures.conversations import arrivals_of
from nidscli.flows.captures.exports import ExportTraffic
from nidscli.flows.captures.meter import Meter
from nidscli.flows.captures.packets import PacketBatches, in_thread_if_long, read_packets
from nidscli.flows.captures.senders import Senders
from nidscli.flows.captures.tally import OUT_OF_ORDER
from nidscli.flows.dissection.dissector import Dissector
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress
from nidscli.protocols.events import Events


class Metered(NamedTuple):
    table: FlowTable
    origins: np.ndarray  # the capture in which each flow began
    events: Events
    unparsed: Counter[str]


def meter_captures(
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    exports: ExportTraffic | None,
    options: ReadOptions,
    progress: Progress,
) -> Metered:
    """For a long capture, three threads work on successive batches: decoding, metering and dissection."""
    meter, senders = Meter(), Senders()
    dissector = Dissector(hash_files=options.hash_files) if options.events else None

    def metering() -> PacketBatches:
        with closing(read_packets(sources, accounts, meter.conversations, options.workers, progress)) as batches:
            for batch in batches:
                meter.add(arrivals_of(batch))
                if dissector:
                    senders.add(batch, len(meter.conversations.hosts))
                if exports:
                    exports.add(batch)
                yield batch

    with closing(metering()) as metered, closing(in_thread_if_long(metered, sources)) as batches:
        for batch in batches:
            if dissector:
                dissector.add(batch)
    with ThreadPoolExecutor(1) as thread:
        flows = thread.submit(meter.finish)
        events = dissector.finish(options.unknown_dialogues) | senders.finish() if dissector else {}
    if meter.too_late:
        max(accounts, key=lambda account: account.repaired[OUT_OF_ORDER]).notes.append(
            f"packets came too late to be put in order, so the gaps in their flows are approximate: {meter.too_late:,}"
        )
    return Metered(*flows.result(), events, dissector.unparsed if dissector else Counter())
