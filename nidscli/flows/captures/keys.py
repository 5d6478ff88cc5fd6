"""What makes packets one conversation: the five-tuple and the VLAN, whichever way a packet goes."""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.captures.decode import PACKET
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, FlowTable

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
        keys[row, 1] = max(source, destination) << 16 | np.int64(packet.vlan_id)
        senders[row] = source > destination


def key_columns(keys: np.ndarray, sources: np.ndarray) -> dict[str, np.ndarray]:
    """The columns that `keys` hold, where `sources` says which end of each is the source."""
    source, destination = np.where(sources, keys[:, 1], keys[:, 0]), np.where(sources, keys[:, 0], keys[:, 1])
    return {
        "src_ip": source >> 32,
        "src_port": source >> 16 & 0xFFFF,
        "dst_ip": destination >> 32,
        "dst_port": destination >> 16 & 0xFFFF,
        "protocol": keys[:, 0] & 0xFFFF,
        "vlan_id": keys[:, 1] & 0xFFFF,
    }


class FlowFinder:
    """Tells which of some rows of a table a packet belongs to."""

    def __init__(self, table: FlowTable, rows: np.ndarray) -> None:
        rows = rows[np.argsort(table[FIRST_SEEN][rows], kind="stable")]
        addresses, packets = as_packets(table, rows)
        self._hosts, self._keys = Numbering(), Numbering()
        keys = self._keys.add(flow_keys(self._hosts.add(addresses.reshape(-1, 2)), packets)[0])
        self._starts = table[FIRST_SEEN][rows]
        self._places = np.sort(keys.astype(np.int64) << 32 | np.arange(len(rows)))  # by key, then by start
        self._rows, self._ends = rows, table[LAST_SEEN][rows]

    def find(self, addresses: np.ndarray, packets: np.ndarray, time_ms: np.ndarray) -> np.ndarray:
        """Each packet's row, or -1."""
        keys = self._keys.find(flow_keys(self._hosts.find(addresses.reshape(-1, 2)), packets)[0])
        known = np.flatnonzero(keys >= 0)
        keys, time_ms = keys[known].astype(np.int64), time_ms[known]
        begun = np.searchsorted(self._starts, time_ms, side="right")
        before = np.searchsorted(self._places, keys << 32 | begun) - 1  # the key's last flow to begin by then
        place = self._places[before] & 0xFFFFFFFF
        inside = (before >= 0) & (self._places[before] >> 32 == keys) & (time_ms <= self._ends[place])
        rows = np.full(len(packets), -1)
        rows[known[inside]] = self._rows[place[inside]]
        return rows


def as_packets(table: FlowTable, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The addresses and key fields of each row's first packet."""
    packets = np.zeros(len(rows), PACKET)
    for name in KEY_FIELDS:
        packets[name] = table[name][rows]
    return table.hosts.take(np.stack([table["src_ip"][rows], table["dst_ip"][rows]], axis=1), axis=0), packets
