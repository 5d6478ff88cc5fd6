"""Captures to the flow table."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.captures.exports import ExportTraffic
from nidscli.flows.captures.meter import Meter
from nidscli.flows.captures.packets import read_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader

Capture = tuple[InputAccount, Source]


def meter_captures(
    sources: Sequence[Source], accounts: Sequence[InputAccount], exports: ExportTraffic | None, progress: Progress
) -> FlowTable:
    """The flows of all captures by the compiled meter, joined across files. `exports` sees the same packets."""
    meter = Meter()
    with closing(read_packets(sources, accounts, "Reading packets", progress)) as batches:
        for batch in batches:
            meter.add(batch)
            if exports:
                exports.add(batch)
    table, inputs = meter.finish()
    for account, flows in zip(accounts, np.bincount(inputs, minlength=len(accounts)).tolist(), strict=True):
        if not account.failed:
            account.flows, account.meter = flows, "compiled"
    if meter.too_late:
        max(accounts, key=lambda account: account.repaired["out of time order"]).notes.append(
            f"packets came too late to be put in order, so the gaps in their flows are approximate: {meter.too_late:,}"
        )
    return table


def read_captures(
    captures: Sequence[Capture], options: ReadOptions, netflow: Callable[[], "NetflowReader"], progress: Progress
) -> tuple[FlowTable, list[Capture]]:
    """The flows of the captures that hold ordinary traffic, and which ones those are. The others go to `netflow`."""
    accounts, sources = [account for account, _ in captures], [source for _, source in captures]
    as_packets = options.input_format in ("pcap", "pcapng")
    exports = None if as_packets else ExportTraffic(accounts, netflow, forced=options.input_format is not None)
    table = meter_captures(sources, accounts, exports, progress)
    ordinary = exports.settle() if exports else [True] * len(captures)
    kept = [capture for capture, stays in zip(captures, ordinary, strict=True) if stays and not capture[0].failed]
    if kept and not all(ordinary):
        # The export packets are among the flows, so the ordinary captures are metered again by themselves.
        again = [InputAccount(path=account.path) for account, _ in kept]
        table = meter_captures([source for _, source in kept], again, None, progress)
        for (account, _), repeat in zip(kept, again, strict=True):
            account.flows = repeat.flows
    return table, kept
