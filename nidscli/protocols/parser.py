"""The second half of a protocol: a parser that turns its messages into events.

For a rare protocol, conversations.py has an easier base in plain Python.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

# A message's kind: the TCP connection has ended, or was handed to another protocol. There is one from the client and
# then one from the server, each with the length of its stream as `offset`. UDP has none.
END = 255

MESSAGE = np.dtype(
    [
        ("time_ns", np.int64),  # of its first byte
        ("offset", np.int64),  # in its direction's stream
        ("length", np.int64),  # as the framer gave it
        ("count", np.int64),  # the stream's, as the framer left it
        ("connection", np.int32),  # a row of the connections; never used twice
        ("start", np.int32),  # of the kept bytes
        ("size", np.int32),
        ("service", np.uint8),
        ("kind", np.uint8),  # the framer's
        ("from_client", np.bool_),
        ("resumed", np.bool_),  # messages before it may have been missed
    ]
)

# A TCP connection, UDP conversation or exchange of pings that carried data. Pairs are the client's, then the server's.
CONNECTION = np.dtype(
    [
        ("addresses", np.uint64, (2, 2)),  # the high and low half of each
        ("time_ns", np.int64),  # of its first data
        ("bytes", np.int64, 2),  # of payload on the wire, without retransmissions
        ("end_position", np.int64, 2),  # of the FIN, if one was seen
        ("messages", np.int32, 2),
        ("turns_after_pause", np.int32, 2),
        ("printable", np.float32, 2),
        ("entropy", np.float32, 2),
        ("ports", np.uint16, 2),
        ("vlan_id", np.uint16),
        ("file_kind", np.uint8, 2),  # of the first bytes, if no probe knew them
        ("opening", np.uint8, 2),  # of those too: an index of unknown.OPENINGS
        ("transport", np.uint8),
        ("service", np.uint8),  # the first that was recognised
        ("opened", np.bool_),
        ("swapped", np.bool_),  # a probe found that the end first taken for the server is the client
    ],
    align=True,
)


@dataclass(frozen=True)
class Messages:
    """In the order of the capture, both directions together. Other parsers read `data` at the same time."""

    data: np.ndarray
    rows: np.ndarray  # MESSAGE


@dataclass(frozen=True)
class Transactions:
    """Events of one type, still without their addresses and ports."""

    event_type: str
    connections: np.ndarray
    time_ns: np.ndarray
    columns: dict[str, pa.Array]
    from_server: np.ndarray | None = None  # where the connection's server was this transaction's client


class Parser(Protocol):
    """Made without arguments at its services' first message. It never raises on what a message holds."""

    unparsed: int  # messages that it could not read

    def add(self, messages: Messages) -> None: ...

    def finish(self, connections: np.ndarray) -> Iterable[Transactions]:
        """`connections` is CONNECTION. It may set their `service`, as FTP does for its data connections."""
