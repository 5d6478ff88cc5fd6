"""One conversation that carries most of a capture, in a protocol that we do not know, may hold all its real traffic."""

from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np

from nidscli.arrow import is_present, to_numpy
from nidscli.compiled import lean_kernel
from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import as_hosts, unpack_address
from nidscli.flows.captures.decode import SCTP
from nidscli.flows.captures.heuristics import find_ip_header
from nidscli.flows.captures.selection import select_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import ICMP, ICMPV6, TCP, UDP, FlowTable
from nidscli.progress import no_progress
from nidscli.protocols.events import Events

FEWEST_PACKETS = 40
_SAMPLED_PACKETS = 256


def report_unopened(table: FlowTable, events: Events, sources: Sequence[Source], account: InputAccount) -> None:
    """A note, or a problem if IP packets can be seen inside."""
    packets = table["src2dst_packets"] + table["dst2src_packets"]
    rows = _main_conversation(table, packets)
    if not len(rows) or _is_recognised(table, rows[0], events):
        return
    first, second = (unpack_address(table.hosts[table[end][rows[0]]]) for end in ("src_ip", "dst_ip"))
    protocol, port = table["protocol"][rows[0]], table["dst_port"][rows[0]]
    carrier = f"UDP port {port}" if protocol == UDP else f"IP protocol {protocol}"
    share = f"{100 * packets[rows].sum() // packets.sum()}% of the packets go between {first} and {second} on {carrier}"
    if _carries_ip(table, rows, [source for source in sources if source.repeatable]):
        account.problems.append(f"{share}, a tunnel or a mirror of an unknown kind; the IP packets in it were not read")
    else:
        account.notes.append(f"{share}, which could not be opened; it may be a tunnel or a mirror")


def _main_conversation(table: FlowTable, packets: np.ndarray) -> np.ndarray:
    """The flows between two hosts on one port that have most of the packets, largest first. Mirrors send datagrams."""
    needed, protocols = max(packets.sum() // 2 + 1, FEWEST_PACKETS), table["protocol"]
    rows = np.flatnonzero(~np.isin(protocols, [TCP, SCTP, ICMP, ICMPV6], kind="sort"))
    if packets[rows].sum() < needed:
        return rows[:0]
    sources, destinations = table["src_ip"], table["dst_ip"]
    for column in (np.minimum(sources, destinations), np.maximum(sources, destinations), protocols):
        rows = rows[column[rows] == np.bincount(column[rows], packets[rows]).argmax()]
    ports = np.stack([table["src_port"][rows], table["dst_port"][rows]])
    rows = rows[(ports == np.bincount(ports.ravel(), np.tile(packets[rows], 2)).argmax()).any(axis=0)]
    return rows[np.argsort(-packets[rows], kind="stable")] if packets[rows].sum() >= needed else rows[:0]


def _is_recognised(table: FlowTable, row: int, events: Events) -> bool:
    """Whether an event names the protocol that the flow's two ends speak."""
    hosts = table.hosts[[table["src_ip"][row], table["dst_ip"][row]]]
    for found in events.values():
        if "service" in found.column_names:
            named = is_present(found["service"]) & (to_numpy(found["protocol"], np.int32, -1) == table["protocol"][row])
            for end in ("src", "dst"):
                ports = [table["src_port"][row], table["dst_port"][row]]
                named &= np.isin(to_numpy(found[f"{end}_port"], np.int32, -1), ports)
                named &= (as_hosts(found[f"{end}_ip"])[:, None] == hosts).all(axis=2).any(axis=1)
            if named.any():
                return True
    return False


def _carries_ip(table: FlowTable, rows: np.ndarray, sources: Sequence[Source]) -> bool:
    sampled = holding = 0
    with suppress(InputError), closing(select_packets(sources, table, rows, "", no_progress)) as selected:
        for batch, _ in selected:
            packets = batch.packets[batch.packets["end"] > batch.packets["transport_start"]][
                : _SAMPLED_PACKETS - sampled
            ]
            sampled, holding = sampled + len(packets), holding + _count_holding_ip(batch.data, packets)
            if sampled == _SAMPLED_PACKETS:
                break
    return 4 * holding > sampled


@lean_kernel
def _count_holding_ip(data: np.ndarray, packets: np.ndarray) -> int:
    count = 0
    for row in range(packets.size):
        packet = packets[row]
        payload = data[packet.transport_start : packet.end]
        count += find_ip_header(payload, 0, packet.wire_end - packet.transport_start) >= 0
    return count
