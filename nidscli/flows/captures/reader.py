"""Captures to the flow table, by the meter that suits them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nidscli.flows.accounting import InputAccount, ReadOptions
from nidscli.flows.captures.exports import ExportTraffic
from nidscli.flows.captures.first_pass import first_pass
from nidscli.flows.captures.meter import meter_headers
from nidscli.flows.captures.nfstream_meter import meter_with_nfstream
from nidscli.flows.captures.nfstream_process import PATIENCE_S, NfstreamError, NfstreamProcess
from nidscli.flows.captures.tally import OUT_OF_ORDER
from nidscli.flows.captures.unopened import Carriers, report_unopened
from nidscli.flows.readers import Chunk, Input
from nidscli.flows.shuffle import ALL
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.progress import Progress
from nidscli.text import amount

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader

# About a second of nfstream's work, dissection included. A flow costs it as much as this many packets.
NFSTREAM_PACKETS = 50_000
NFSTREAM_FLOW_COST = 15


def read_captures(
    captures: Sequence[Input],
    options: ReadOptions,
    nfstream: NfstreamProcess | None,
    netflow: Callable[[], "NetflowReader"],
    progress: Progress,
) -> tuple[Chunk, list[Source]]:
    """What the captures of ordinary traffic hold, and which ones those are. The others go to `netflow`."""
    accounts, sources = [account for account, _ in captures], [source for _, source in captures]
    as_packets = options.input_format in ("pcap", "pcapng")
    exports = None if as_packets else ExportTraffic(accounts, netflow, forced=options.input_format is not None)
    lots = first_pass(sources, accounts, exports, options, progress)
    ordinary, numbered = exports.settle() if exports else [True] * len(captures), accounts
    kept = [number for number, account in enumerate(accounts) if ordinary[number] and not account.failed]
    accounts, sources = [accounts[number] for number in kept], [sources[number] for number in kept]
    if not kept:
        return Chunk(), []
    if not all(ordinary):  # export packets are among the headers, so the ordinary captures are read again by themselves
        del lots
        lots = first_pass(sources, [InputAccount(path=source.path) for source in sources], None, options, progress)
        numbered, kept = accounts, list(range(len(kept)))
    for account in accounts:
        account.meter, account.in_pieces = "compiled", True
    forced = options.meter == "nfstream"
    if lots.headers and not (nfstream and (forced or _suits_nfstream(sources, accounts, flows=1))):
        return Chunk(lots=lots, captures=numbered), sources
    table, origins, _ = meter_headers(lots.headers, ALL, last_use=True)
    origins, lots.headers = np.searchsorted(kept, origins), []
    if nfstream and forced:
        table, origins = _force_nfstream(nfstream, sources, accounts, table, origins, progress)
    elif nfstream and _suits_nfstream(sources, accounts, len(table)):
        table = _try_nfstream(nfstream, sources, accounts, table, progress)
    for account, flows in zip(accounts, np.bincount(origins, minlength=len(accounts)).tolist(), strict=True):
        account.flows = flows
    return Chunk(flows=table, lots=lots, captures=numbered), sources


def close_captures(
    accounts: Sequence[InputAccount],
    sources: Sequence[Source],
    too_late: int,
    unparsed: Counter[str],
    carriers: Sequence[Carriers],
) -> None:
    """Say what the meter and the parsers found, in all partitions together."""
    if too_late:
        max(accounts, key=lambda account: account.repaired[OUT_OF_ORDER]).notes.append(
            f"packets came too late to be put in order, so the gaps in their flows are approximate: {too_late:,}"
        )
    largest = max(accounts, key=lambda account: account.packets)
    largest.unparsed += dict(sorted(unparsed.items()))
    report_unopened(carriers, sources, largest)


def _suits_nfstream(sources: Sequence[Source], accounts: Sequence[InputAccount], flows: int) -> bool:
    work = sum(account.packets + account.skipped.total() for account in accounts) + NFSTREAM_FLOW_COST * flows
    awkward = any(not account.complete or account.repaired or account.fragments for account in accounts)
    return flows > 0 and work <= NFSTREAM_PACKETS and not awkward and all(source.repeatable for source in sources)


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
            accounts[0].packets = packets
            accounts[0].lose("dropped by nfstream", expected - packets)
    return metered, np.append(origins, 0)[matches]
