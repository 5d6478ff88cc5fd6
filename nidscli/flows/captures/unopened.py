"""One conversation that carries most of a capture, in a protocol that we do not know, may hold all its real traffic."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from nidscli.arrow import is_present, take, to_numpy
from nidscli.compiled import lean_kernel
from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import as_hosts, unpack_address
from nidscli.flows.captures.decode import SCTP
from nidscli.flows.captures.heuristics import find_ip_header
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.captures.selection import select_packets
from nidscli.flows.conversations import packet_total
from nidscli.flows.host_keys import host_keys
from nidscli.flows.lots import flows_apart
from nidscli.flows.matching import pairs
from nidscli.flows.streams import Source
from nidscli.flows.table import ICMP, ICMPV6, TCP, UDP, FlowTable, concatenate
from nidscli.progress import no_progress
from nidscli.protocols.events import Events

FEWEST_PACKETS = 40
_SAMPLED_PACKETS = 256
_COUNTED = 64  # conversations of each partition
_NEGLIGIBLE = 256  # one packet in so many


class Carriers(NamedTuple):
    """Of a partition's flows, those between two hosts on one port that have most packets. Mirrors send datagrams."""

    packets: int  # of all its flows
    busiest: Counter[tuple[int, ...]]  # packets by the two hosts, the protocol and the port
    flows: FlowTable  # the largest of the very busiest
    is_recognised: bool  # the protocol of the first of them


def carriers_of(table: FlowTable, events: Events, is_all: bool) -> Carriers:
    packets = table["src2dst_packets"] + table["dst2src_packets"]
    rows = np.flatnonzero(~np.isin(table["protocol"], [TCP, SCTP, ICMP, ICMPV6], kind="sort"))
    if (2 if is_all else _NEGLIGIBLE) * packets[rows].sum() <= packets.sum():
        return Carriers(int(packets.sum()), Counter(), FlowTable(columns={}), False)
    sources, targets = (host_keys(table.hosts[table[end][rows]]).view(np.int64) for end in ("src_ip", "dst_ip"))
    twice = table["src_port"][rows] != table["dst_port"][rows]
    ports, each = np.append(table["dst_port"][rows], table["src_port"][rows[twice]]), np.append(rows, rows[twice])
    keys, ends = Numbering(), sources + targets
    groups = keys.add(pairs(np.append(ends, ends[twice]), ports << 8 | table["protocol"][each]))
    totals = np.bincount(groups, packets[each]).astype(np.int64)
    top = np.argpartition(-totals, min(_COUNTED, len(totals) - 1))[:_COUNTED]
    busiest = Counter(dict(zip(map(tuple, keys.keys[top].tolist()), totals[top].tolist(), strict=True)))
    rows = each[groups == keys.find(np.array([_first(busiest)], np.uint64))[0]]
    rows = rows[np.argsort(-packets[rows], kind="stable")[:_SAMPLED_PACKETS]]
    return Carriers(int(packets.sum()), busiest, flows_apart(table, rows), _is_recognised(table, rows[0], events))


def report_unopened(parts: Sequence[Carriers], sources: Sequence[Source], account: InputAccount) -> None:
    """A note, or a problem if IP packets can be seen inside."""
    total, busiest = sum(part.packets for part in parts), sum((part.busiest for part in parts), Counter())
    if not busiest or busiest[main := _first(busiest)] < max(total // 2 + 1, FEWEST_PACKETS):
        return
    parts = [part for part in parts if part.busiest and part.busiest[main] == max(part.busiest.values())]
    table, _, is_recognised = max(
        ((part.flows, packet_total(part.flows)[0], part.is_recognised) for part in parts), key=lambda one: one[1]
    )
    if is_recognised:
        return
    first, second = (unpack_address(table.hosts[table[end][0]]) for end in ("src_ip", "dst_ip"))
    protocol, port = table["protocol"][0], table["dst_port"][0]
    carrier = f"UDP port {port}" if protocol == UDP else f"IP protocol {protocol}"
    share = f"{100 * busiest[main] // total}% of the packets go between {first} and {second} on {carrier}"
    table = concatenate([part.flows for part in parts])
    if _carries_ip(table, np.arange(len(table)), [source for source in sources if source.repeatable]):
        account.problems.append(f"{share}, a tunnel or a mirror of an unknown kind; the IP packets in it were not read")
    else:
        account.notes.append(f"{share}, which could not be opened; it may be a tunnel or a mirror")


def _first(busiest: Counter[tuple[int, ...]]) -> tuple[int, ...]:
    return min(busiest, key=lambda key: (-busiest[key], key))


def _is_recognised(table: FlowTable, row: int, events: Events) -> bool:
    """Whether the dissector knew the protocol that the flow's two ends speak."""
    if (found := events.get("dialogue")) is None:
        return False
    hosts, ports = (
        table.hosts[[table["src_ip"][row], table["dst_ip"][row]]],
        [table["src_port"][row], table["dst_port"][row]],
    )
    named = is_present(found["service"]) & (to_numpy(found["protocol"], np.int32, -1) == table["protocol"][row])
    for end in ("src", "dst"):
        named &= np.isin(to_numpy(found[f"{end}_port"], np.int32, -1), ports, kind="sort")
    ends = (as_hosts(take(found[end], np.flatnonzero(named))) for end in ("src_ip", "dst_ip"))
    return bool(np.logical_and(*((end[:, None] == hosts).all(axis=2).any(axis=1) for end in ends)).any())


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
