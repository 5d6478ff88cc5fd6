"""The nfstream meter. Its flows are checked against the first pass, since it misreads some packets without a word."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from ipaddress import ip_address
from typing import Any

import numpy as np

from nidscli.flows.addresses import pack_address, unique_hosts
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.keys import PacketMatcher, as_packets
from nidscli.flows.captures.layers import ETHERNET, IPV4, IPV6, LINK, VLAN
from nidscli.flows.captures.nfstream_process import NAMES, NUMBERS, TCP_FLAGS, NfstreamProcess
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.captures.selection import select_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import DIRECTIONS, FIRST_SEEN, MISSING, FlowTable
from nidscli.octets import gather_bytes
from nidscli.progress import Progress

_TAGGED_ETHERNET = np.dtype([("addresses", "V12"), ("tag", ">u2"), ("vlan", ">u2"), ("ethertype", ">u2")])


def meter_with_nfstream(
    nfstream: NfstreamProcess,
    sources: Sequence[Source],
    first_pass: FlowTable,
    patience_s: float | None,
    progress: Progress,
) -> tuple[FlowTable, np.ndarray, bool]:
    """nfstream's flows, the row of `first_pass` in which each began (-1 for none), and whether the two agree."""
    with closing(_as_one_capture(sources, first_pass, progress)) as capture:
        table = _table(nfstream.meter(capture, patience_s))
    rows = np.arange(len(table))
    matches = PacketMatcher(first_pass, np.arange(len(first_pass))).find(*as_packets(table, rows), table[FIRST_SEEN])
    table = _turned_like(table, first_pass, matches)
    # nfstream does not keep ICMP's type and code.
    icmp = {name: np.append(first_pass[name], MISSING)[matches] for name in ("icmp_type", "icmp_code")}
    order = np.argsort(matches, kind="stable")
    table, matches = table.with_columns(**icmp, sampling_rate=np.ones(len(table))).take(order), matches[order]
    if not np.array_equal(matches, np.arange(len(first_pass))) or not _equal(table, first_pass):
        return table, matches, False
    return replace(table, columns={name: table[name] for name in first_pass.columns}), matches, True


def _as_one_capture(
    sources: Sequence[Source], table: FlowTable, progress: Progress
) -> Generator[memoryview, None, None]:
    """The packets that `table` counts, each in a plain Ethernet frame with the VLAN of its flow."""
    writer = PcapngWriter()
    with closing(select_packets(sources, table, np.arange(len(table)), "Metering with nfstream", progress)) as selected:
        for batch, rows in selected:
            yield from writer.encode(*_as_ethernet(batch, table["vlan_id"][rows]))


def _as_ethernet(batch: PacketBatch, vlans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    packets, frames = batch.packets, batch.frames.take(batch.packets["frame"])
    headers = np.zeros(len(packets), _TAGGED_ETHERNET)
    headers["tag"], headers["vlan"] = VLAN, vlans
    headers["ethertype"] = np.where(batch.data[packets["ip_start"]] >> 4 == 6, IPV6, IPV4)
    starts = np.column_stack([len(batch.data) + headers.itemsize * np.arange(len(packets)), packets["ip_start"]])
    lengths = np.column_stack([np.full(len(packets), headers.itemsize), packets["end"] - packets["ip_start"]])
    data, starts = gather_bytes(np.append(batch.data, headers.view(np.uint8)), starts.ravel(), lengths.ravel())
    frames["start"], frames["link"], frames["captured"] = starts[::2], ETHERNET - LINK, lengths.sum(axis=1)
    frames["wire"] = headers.itemsize + packets["wire_end"] - packets["ip_start"]
    return data, frames


def _turned_like(table: FlowTable, other: FlowTable, matches: np.ndarray) -> FlowTable:
    """nfstream takes the sender of a flow's first packet for its source, even in the middle of a connection."""
    same_host = (table.hosts[table["src_ip"]] == other.hosts[other["src_ip"][matches]]).all(axis=1)
    turned = (matches >= 0) & ~(same_host & (table["src_port"] == other["src_port"][matches]))
    ends = (("src_", "dst_"), ("src2dst_", "dst2src_"))
    opposites = {
        name: far + name.removeprefix(near)
        for name in table.columns
        for near, far in (*ends, *(pair[::-1] for pair in ends))
        if name.startswith(near)
    }
    return table.with_columns(**{name: np.where(turned, table[far], table[name]) for name, far in opposites.items()})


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
