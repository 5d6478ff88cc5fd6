"""Event tables from what parsers and the tracker found."""

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, take
from nidscli.protocols.columns import addresses, lists, named
from nidscli.protocols.events import event_table
from nidscli.protocols.parser import Transactions
from nidscli.protocols.services import SERVICE_NAMES, UNKNOWN
from nidscli.protocols.unknown import OPENINGS


class Ends:
    """The addresses and ports of every connection."""

    def __init__(self, connections: np.ndarray) -> None:
        self._hosts = addresses(connections["addresses"].reshape(-1, 2))
        self._ports = connections["ports"].astype(np.int32).reshape(-1)
        self._transports = connections["transport"].astype(np.int32)

    def table(self, transactions: Transactions) -> pa.Table:
        rows = transactions.connections.astype(np.intp)
        clients = 2 * rows + (0 if transactions.from_server is None else transactions.from_server)
        columns = {
            "time_ms": from_numpy(transactions.time_ns // 1_000_000),
            "protocol": from_numpy(self._transports.take(rows)),
        }
        for name, ends in (("src", clients), ("dst", clients ^ 1)):
            columns |= {f"{name}_ip": take(self._hosts, ends), f"{name}_port": from_numpy(self._ports.take(ends))}
        return event_table(transactions.event_type, columns | transactions.columns)


def dialogues(connections: np.ndarray, runs: np.ndarray, rows: np.ndarray) -> Transactions:
    """Of the connections in `rows`, which ascend."""
    if len(rows) < len(connections):
        numbers = np.full(len(connections), -1, np.int32)
        numbers[rows] = np.arange(len(rows))
        connections, runs = connections.take(rows), runs.compress(numbers[runs["connection"]] >= 0)
        runs["connection"] = numbers[runs["connection"]]
    counts = np.bincount(runs["connection"], minlength=len(connections))
    places = (np.cumsum(counts) - counts)[runs["connection"]] + runs["rank"]
    sizes, pauses = np.empty((2, len(runs)), np.int32)
    sizes[places] = np.where(connections["swapped"].copy()[runs["connection"]], -runs["bytes"], runs["bytes"])
    pauses[places] = runs["pause_ms"]
    columns = {
        "service": named(connections["service"], SERVICE_NAMES),
        "message_sizes": lists(from_numpy(sizes), counts),
        "message_pauses_ms": lists(from_numpy(pauses), counts),
    }
    unknown = connections["service"] == UNKNOWN
    for side, end in enumerate(("client", "server")):
        for name in ("messages", "turns_after_pause"):
            columns[f"{end}_{name}"] = from_numpy(connections[name][:, side])
        columns[f"{end}_opening"] = named(connections["opening"][:, side], OPENINGS)
        for name in ("printable", "entropy"):
            shares = connections[name][:, side]
            columns[f"{end}_{name}"] = from_numpy(shares, unknown & ~np.isnan(shares))
    return Transactions("dialogue", rows, connections["time_ns"], columns)
