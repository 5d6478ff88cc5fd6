"""Captures to the flow table, by the meter that suits them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.captures.exports import ExportTraffic
from nidscli.flows.captures.merging import Pieces, merge_captures
from nidscli.flows.captures.meter import Meter
from nidscli.flows.captures.nfstream_meter import meter_with_nfstream
from nidscli.flows.captures.nfstream_process import PATIENCE_S, NfstreamError, NfstreamProcess
from nidscli.flows.captures.packets import read_packets
from nidscli.flows.captures.parts import join_parts
from nidscli.flows.captures.tally import OUT_OF_ORDER
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.flows.workers import Workers
from nidscli.progress import Progress
from nidscli.text import amount

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader

# About a second of nfstream's work, dissection included. A flow costs it as much as this many packets.
NFSTREAM_PACKETS = 50_000
NFSTREAM_FLOW_COST = 15

Capture = tuple[InputAccount, Source]


def read_captures(
    captures: Sequence[Capture],
    options: ReadOptions,
    nfstream: NfstreamProcess | None,
    netflow: Callable[[], "NetflowReader"],
    progress: Progress,
) -> tuple[FlowTable, list[Capture]]:
    """The flows of the captures that hold ordinary traffic, and which ones those are. The others go to `netflow`."""
    accounts, sources = [account for account, _ in captures], [source for _, source in captures]
    as_packets = options.input_format in ("pcap", "pcapng")
    exports = None if as_packets else ExportTraffic(accounts, netflow, forced=options.input_format is not None)
    table, origins = _meter(sources, accounts, exports, options.workers, progress)
    ordinary = exports.settle() if exports else [True] * len(captures)
    kept = [number for number, account in enumerate(accounts) if ordinary[number] and not account.failed]
    accounts, sources = [accounts[number] for number in kept], [sources[number] for number in kept]
    if not kept:
        return table, []
    if all(ordinary):
        origins = np.searchsorted(kept, origins) if len(kept) < len(captures) else origins
    else:  # export packets are among the flows, so the ordinary captures are metered again by themselves
        again = [InputAccount(path=source.path) for source in sources]
        table, origins = _meter(sources, again, None, options.workers, progress)
    for account in accounts:
        account.meter = "compiled"
    if nfstream and options.meter == "nfstream":
        table, origins = _force_nfstream(nfstream, sources, accounts, table, origins, progress)
    elif nfstream and _suits_nfstream(sources, accounts, table):
        table = _try_nfstream(nfstream, sources, accounts, table, progress)
    for account, flows in zip(accounts, np.bincount(origins, minlength=len(accounts)).tolist(), strict=True):
        account.flows = flows
    return table, list(zip(accounts, sources, strict=True))


def _meter(
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    exports: ExportTraffic | None,
    workers: Workers | None,
    progress: Progress,
) -> tuple[FlowTable, np.ndarray]:
    meter, step = Meter(), "Reading packets"
    if workers:
        pieces = join_parts(sources, accounts, workers, meter, step, progress)
    else:
        pieces = merge_captures(sources, accounts, step, progress)
    with closing(read_packets(_noting_stretches(pieces, sources), accounts)) as batches:
        for batch in batches:
            meter.add(meter.conversations.arrivals(batch))
            if exports:
                exports.add(batch)
    flows = meter.finish()
    if meter.too_late:
        max(accounts, key=lambda account: account.repaired[OUT_OF_ORDER]).notes.append(
            f"packets came too late to be put in order, so the gaps in their flows are approximate: {meter.too_late:,}"
        )
    return flows


def _noting_stretches(pieces: Pieces, sources: Sequence[Source]) -> Pieces:
    for source in sources:
        del source.stretches[:]
    with closing(pieces):
        for piece in pieces:
            sources[piece.input].stretches.extend(piece.stretch)
            yield piece


def _suits_nfstream(sources: Sequence[Source], accounts: Sequence[InputAccount], table: FlowTable) -> bool:
    work = sum(account.packets + account.skipped.total() for account in accounts) + NFSTREAM_FLOW_COST * len(table)
    awkward = any(account.problems or account.repaired or account.fragments for account in accounts)
    return len(table) > 0 and work <= NFSTREAM_PACKETS and not awkward and all(source.repeatable for source in sources)


def _try_nfstream(
    nfstream: NfstreamProcess,
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    table: FlowTable,
    progress: Progress,
) -> FlowTable:
    try:
        metered, _, agrees = meter_with_nfstream(nfstream, sources, table, PATIENCE_S, progress)
    except NfstreamError as error:
        accounts[0].notes.append(f"{error}, so the compiled meter made the flows, and they lack application names")
        return table
    for account in accounts if agrees else ():
        account.meter = "nfstream"
    return metered if agrees else table


def _force_nfstream(
    nfstream: NfstreamProcess,
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    table: FlowTable,
    origins: np.ndarray,
    progress: Progress,
) -> tuple[FlowTable, np.ndarray]:
    for account in accounts:
        account.meter = "nfstream"
    if not len(table):
        return table, origins
    try:
        metered, matches, agrees = meter_with_nfstream(nfstream, sources, table, None, progress)
    except NfstreamError as error:
        raise NfstreamError(f"{error}; --meter compiled reads the capture without it") from error
    if not agrees:
        expected = sum(account.packets for account in accounts)
        packets = int(metered["src2dst_packets"].sum() + metered["dst2src_packets"].sum())
        totals = f"{packets:,} of {expected:,} IP packets, in {amount(len(metered), 'flow')} instead of {len(table):,}"
        detail = "their ends, sizes or times are wrong" if (packets, len(metered)) == (expected, len(table)) else totals
        for account in accounts:
            account.problems.append(f"nfstream misread the packets ({detail}); use --meter auto or --meter compiled")
        if len(accounts) == 1 and packets < expected:
            accounts[0].packets, accounts[0].skipped["dropped by nfstream"] = packets, expected - packets
    return metered, np.append(origins, 0)[matches]
