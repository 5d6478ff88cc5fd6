"""FTP's data connections are known only by the ports that a control connection announces."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nidscli.protocols.conversations import File, plain_rows, transactions
from nidscli.protocols.file_kinds import FILE_KINDS
from nidscli.protocols.framing import TCP
from nidscli.protocols.parser import Transactions
from nidscli.protocols.services import FTP_DATA, UNKNOWN

_PATIENCE_NS = 600 * 10**9


@dataclass(slots=True)
class DataPort:
    control: int  # the connection
    number: int | None  # None if its announcement was missed
    passive: bool  # it is the server that listens
    announced_ns: int
    time_ns: int  # of the command that moves the file
    file: File | None = None
    partial: bool = False  # it moves only the end of the file
    accepted: bool = False
    connection: int | None = None
    reversed: bool = False  # FTP's client is the data connection's server


def transferred_files(ports: list[DataPort], connections: np.ndarray) -> Iterator[Transactions]:
    """Name the data connections, and give each file its own. A file without one stays with its control connection."""
    _find_connections(ports, connections)
    entries, from_server = [], []
    for port in ports:
        if port.file and port.connection is not None and not port.partial:
            sender, data = int(port.reversed == port.file.upload), connections[port.connection]
            port.file.size, port.file.kind = int(data["bytes"][sender]), FILE_KINDS[data["file_kind"][sender]] or None
            entries.append((port.connection, int(data["time_ns"]), port.file))
            from_server.append(port.reversed)
        elif port.file and (port.accepted or port.connection is not None):
            entries.append((port.control, port.time_ns, port.file))
            from_server.append(False)
    if entries:
        yield transactions(entries, np.array(from_server))


def _find_connections(ports: list[DataPort], connections: np.ndarray) -> None:
    """A connection belongs to the latest announcement before it that has its port, and the client at one end."""
    addresses = connections["addresses"]
    announced = defaultdict(list)
    for port in sorted(ports, key=lambda port: port.announced_ns):
        announced[addresses[port.control, 0].tobytes(), port.number, port.passive].append(port)
    numbers = [port.number for port in ports if port.number]
    rows = np.flatnonzero(np.isin(connections["ports"], numbers).any(axis=1) & (connections["transport"] == TCP))
    for row, (ends, time_ns) in zip(rows.tolist(), plain_rows(connections.take(rows), "ports", "time_ns"), strict=True):
        for side, passive in ((0, True), (1, False), (1, True), (0, False)):
            candidates = announced.get((addresses[row, side].tobytes(), ends[side ^ passive], passive), [])
            before = bisect_right(candidates, time_ns, key=lambda port: port.announced_ns)
            if before and (port := candidates[before - 1]).connection is None and time_ns - port.time_ns < _PATIENCE_NS:
                port.connection, port.reversed = row, bool(side)
                if connections["service"][row] == UNKNOWN:
                    connections["service"][row] = FTP_DATA
                break
