"""The nfstream meter. Its flows are checked against the first pass, since it misreads many captures without a word."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from ipaddress import ip_address
from typing import Any

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import pack_address, unique_hosts
from nidscli.flows.captures.keys import FlowFinder, as_packets
from nidscli.flows.captures.merging import merge_captures
from nidscli.flows.captures.nfstream_process import NAMES, NUMBERS, TCP_FLAGS, NfstreamProcess
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.streams import Source
from nidscli.flows.table import DIRECTIONS, FIRST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress


def meter_with_nfstream(
    nfstream: NfstreamProcess,
    sources: Sequence[Source],
    first_pass: FlowTable,
    patience_s: float | None,
    progress: Progress,
) -> tuple[FlowTable, np.ndarray, bool]:
    """nfstream's flows, the row of `first_pass` in which each began (-1 for none), and whether the two agree."""
    with closing(_as_one_capture(sources, progress)) as capture:
        table = _table(nfstream.meter(capture, patience_s))
    rows = np.arange(len(table))
    matches = FlowFinder(first_pass, np.arange(len(first_pass))).find(*as_packets(table, rows), table[FIRST_SEEN])
    # nfstream does not keep ICMP's type and code.
    icmp = {name: np.append(first_pass[name], MISSING)[matches] for name in ("icmp_type", "icmp_code")}
    order = np.argsort(matches, kind="stable")
    table, matches = table.with_columns(**icmp, sampling_rate=np.ones(len(table))).take(order), matches[order]
    if not np.array_equal(matches, np.arange(len(first_pass))) or not _equal(table, first_pass):
        return table, matches, False
    return replace(table, columns={name: table[name] for name in first_pass.columns}), matches, True


def _as_one_capture(sources: Sequence[Source], progress: Progress) -> Generator[memoryview, None, None]:
    """All captures, decompressed and in order. libpcap takes one link type a file, so frames of others are left out."""
    writer, link = PcapngWriter(), None
    accounts = [InputAccount(path=source.path) for source in sources]
    with closing(merge_captures(sources, accounts, "Metering with nfstream", progress)) as pieces:
        for piece in pieces:
            link = piece.frames[0]["link"] if link is None else link
            yield from writer.encode(piece.data, piece.frames.compress(piece.frames["link"] == link))


def _table(columns: dict[str, list[Any]]) -> FlowTable:
    texts = columns["src_ip"] + columns["dst_ip"]
    packed = {text: pack_address(ip_address(text)) for text in set(texts)}
    hosts, numbers = unique_hosts(np.array([packed[text] for text in texts], np.uint64).reshape(-1, 2))
    sources, destinations = np.split(numbers, 2)
    flags = {
        f"{direction}_tcp_flags": np.packbits(
            [np.array(columns[f"{direction}_{flag}_packets"]) > 0 for flag in TCP_FLAGS], axis=0, bitorder="little"
        )[0]
        for direction in DIRECTIONS
    }
    table = FlowTable(columns={}, hosts=hosts, names={name: np.array(columns[name], object) for name in NAMES})
    numeric = {name: np.array(columns[name]) for name in NUMBERS}
    return table.with_columns(src_ip=sources, dst_ip=destinations, **numeric, **flags)


def _equal(table: FlowTable, other: FlowTable) -> bool:
    return np.array_equal(table.hosts, other.hosts) and all(
        np.allclose(table[name], column, rtol=1e-6) if column.dtype.kind == "f" else np.array_equal(table[name], column)
        for name, column in other.columns.items()
    )
