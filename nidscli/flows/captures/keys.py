"""A five-tuple as two words, the same whichever way a packet goes, and the way back from packets to flows."""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.captures.decode import PACKET
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable

KEY_FIELDS = ("src_port", "dst_port", "protocol", "vlan_id")


def flow_keys(hosts: np.ndarray, packets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each packet's key, and which of the key's two ends sent it. `hosts` numbers each source and destination."""
    keys, senders = np.empty((len(packets), 2), np.uint64), np.empty(len(packets), np.uint8)
    _flow_keys(hosts, packets, keys, senders)
    return keys, senders


@lean_kernel
def _flow_keys(hosts: np.ndarray, packets: np.ndarray, keys: np.ndarray, senders: np.ndarray) -> None:
    for row in range(packets.size):
        packet = packets[row]
        source = np.int64(hosts[2 * row]) << 16 | np.int64(packet.src_port)
        destination = np.int64(hosts[2 * row + 1]) << 16 | np.int64(packet.dst_port)
        keys[row, 0] = min(source, destination) << 16 | np.int64(packet.protocol)
        keys[row, 1] = max(source, destination) << 16
        senders[row] = source > destination


def with_vlans(keys: np.ndarray, vlans: np.ndarray) -> np.ndarray:
    keys = keys.copy()
    keys[:, 1] |= vlans.astype(np.uint16)
    return keys


class _Timeline:
    """Tells which of some flows has a packet's key at the packet's time."""

    def __init__(self, keys: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
        """`starts` must ascend."""
        self._keys, self._starts, self._ends = Numbering(), starts, ends
        self._places = np.sort(self._keys.add(keys).astype(np.int64) << 32 | np.arange(len(keys)))  # by key, then start

    def find(self, keys: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
        numbers, found = self._keys.find(keys), np.full(len(keys), -1)
        known = np.flatnonzero(numbers >= 0)
        numbers, time_ms = numbers[known].astype(np.int64), time_ms[known]
        begun = np.searchsorted(self._starts, time_ms, side="right")
        before = np.searchsorted(self._places, numbers << 32 | begun) - 1  # the key's last flow to begin by then
        place = self._places[before] & 0xFFFFFFFF
        inside = (before >= 0) & (self._places[before] >> 32 == numbers) & (time_ms <= self._ends[place])
        found[known[inside]] = place[inside]
        return found


class PacketMatcher:
    """Tells which of some rows of a table a packet belongs to."""

    def __init__(self, table: FlowTable, rows: np.ndarray) -> None:
        wanted = np.zeros(len(table), bool)
        wanted[rows] = True
        vlans = table["vlan_id"]
        several_vlans = len(rows) > 0 and (vlans[vlans != MISSING] != vlans[rows[0]]).any()
        if several_vlans:  # a flow that is not wanted may have the five-tuple of one that is
            ports = table["src_port"] ^ table["dst_port"]
            rows = np.flatnonzero(wanted | np.isin(ports, ports[rows]) & (vlans != MISSING))
        rows = rows[np.argsort(table[FIRST_SEEN][rows], kind="stable")]
        addresses, packets = as_packets(table, rows)
        self._hosts, self._rows = Numbering(), np.append(np.where(wanted[rows], rows, -1), -1)
        keys, _ = flow_keys(self._hosts.add(addresses.reshape(-1, 2)), packets)
        times = table[FIRST_SEEN][rows], table[LAST_SEEN][rows]
        self._on_any_vlan = _Timeline(keys, *times)
        self._on_its_vlan = _Timeline(with_vlans(keys, packets["vlan_id"]), *times) if several_vlans else None

    def find(self, addresses: np.ndarray, packets: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
        """Each packet's row, or -1. One direction of a flow may have another VLAN than the flow."""
        keys, _ = flow_keys(self._hosts.find(addresses.reshape(-1, 2)), packets)
        places = self._on_any_vlan.find(keys, time_ms)
        if self._on_its_vlan:
            exact = self._on_its_vlan.find(with_vlans(keys, packets["vlan_id"]), time_ms)
            places = np.where(exact >= 0, exact, places)
        return self._rows[places]


def as_packets(table: FlowTable, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The addresses and key fields of each row's first packet."""
    packets = np.zeros(len(rows), PACKET)
    for name in KEY_FIELDS:
        packets[name] = table[name][rows]
    return table.hosts.take(np.stack([table["src_ip"][rows], table["dst_ip"][rows]], axis=1), axis=0), packets
