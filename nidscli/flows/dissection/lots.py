"""What the dissector leaves for the parsers, in partitions that hold all connections which must be read together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.host_keys import host_keys
from nidscli.flows.shuffle import buckets_of, conversation_hashes, places_within, rows_by_group
from nidscli.flows.table import TCP
from nidscli.octets import gather_bytes
from nidscli.protocols.columns import joined
from nidscli.protocols.services import DCERPC, DHCP, FTP, KERBEROS, LDAP, SMB

# A ticket that Kerberos gives a client is presented in its other connections, and FTP announces its data connections.
_BY_CLIENT = (SMB, DCERPC, KERBEROS, LDAP, FTP)
_FTP_DATA_PORT = 20

# A connection's number among all, in the order in which they began; and its bucket, or -1 while that is open.
TAG = np.dtype([("id", np.int64), ("bucket", np.int32)], align=True)


@dataclass(frozen=True)
class MessageLot:
    data: np.ndarray
    rows: np.ndarray  # MESSAGE
    tags: np.ndarray  # of each one's connection

    @classmethod
    def joined(cls, lots: Sequence["MessageLot"]) -> "MessageLot":
        rows, sizes = joined([lot.rows for lot in lots]), np.array([len(lot.data) for lot in lots])
        rows["start"] += np.repeat(np.cumsum(sizes) - sizes, [len(lot.rows) for lot in lots])
        data = lots[0].data if len(lots) == 1 else np.concatenate([lot.data for lot in lots])
        return cls(data, rows, joined([lot.tags for lot in lots]))

    def buckets(self) -> np.ndarray:
        return self.tags["bucket"].astype(np.uint16)

    def divided(self, groups: np.ndarray, count: int) -> Iterator["MessageLot"]:
        for chosen in rows_by_group(groups, count):
            rows = self.rows.take(chosen)
            data, rows["start"] = gather_bytes(self.data, rows["start"], rows["size"])
            yield MessageLot(data, rows, self.tags.take(chosen))


@dataclass(frozen=True)
class ConnectionLot:
    """Connections that have ended."""

    connections: np.ndarray  # CONNECTION
    tags: np.ndarray
    runs: np.ndarray  # RUN
    digests: np.ndarray  # of what each end sent, in hexadecimal or empty

    @classmethod
    def joined(cls, lots: Sequence["ConnectionLot"]) -> "ConnectionLot":
        """In the order in which they began."""
        tags, runs = joined([lot.tags for lot in lots]), joined([lot.runs for lot in lots])
        order, sizes = np.argsort(tags["id"], kind="stable"), np.array([len(lot.tags) for lot in lots])
        runs["connection"] += np.repeat(np.cumsum(sizes) - sizes, [len(lot.runs) for lot in lots])
        runs["connection"] = places_within([order], len(order))[runs["connection"]]
        connections, digests = joined([lot.connections for lot in lots]), np.concatenate([lot.digests for lot in lots])
        return cls(connections.take(order), tags.take(order), runs, digests.take(order, axis=0))

    def buckets(self) -> np.ndarray:
        return self.tags["bucket"].astype(np.uint16)

    def divided(self, groups: np.ndarray, count: int) -> Iterator["ConnectionLot"]:
        members = rows_by_group(groups, count)
        places = places_within(members, len(groups))
        for rows, chosen in zip(members, rows_by_group(groups.take(self.runs["connection"]), count), strict=True):
            runs = self.runs.take(chosen)
            runs["connection"] = places.take(runs["connection"])
            yield ConnectionLot(self.connections.take(rows), self.tags.take(rows), runs, self.digests[rows])


class Dealer:
    """Gives connections their buckets, once their protocol is known or they have ended."""

    def __init__(self) -> None:
        self._ftp_clients = Numbering()

    def buckets(self, connections: np.ndarray) -> np.ndarray:
        ends, ports, services = connections["addresses"], connections["ports"], connections["service"]
        each, sides = np.arange(len(connections)), connections["swapped"].astype(np.intp)
        if (is_ftp := services == FTP).any():
            self._ftp_clients.add(ends[each[is_ftp], sides[is_ftp]])
        by_client = np.isin(services, _BY_CLIENT, kind="table")
        if len(self._ftp_clients):
            first, second = (self._ftp_clients.find(np.ascontiguousarray(ends[:, side])) >= 0 for side in range(2))
            may_be_data = (first | second) & (connections["transport"] == TCP) & ~by_client
            sides = np.where(may_be_data, second & (~first | (ports[:, 0] == _FTP_DATA_PORT)), sides)
            by_client |= may_be_data
        hosts = host_keys(ends[:, 0]), host_keys(ends[:, 1])
        by_conversation = conversation_hashes(hosts, (ports[:, 0], ports[:, 1]), connections["transport"])
        by_conversation[services == DHCP] = 0  # a question and its answer have different addresses
        return buckets_of(np.where(by_client, np.where(sides, hosts[1], hosts[0]), by_conversation))
