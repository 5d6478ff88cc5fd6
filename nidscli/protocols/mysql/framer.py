"""A MySQL packet is three bytes of length, its number in the exchange, and its content. Only logins are kept."""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.octets import little_u16, u8
from nidscli.protocols.framing import EITHER, FOREVER, NEED_MORE, SERVER, SKIP, TCP
from nidscli.protocols.services import MYSQL, UNKNOWN

OK, ERROR, CHANGE_USER = 0, 0xFF, 0x11
_VERSION, _PORT, _KEPT = 10, 3306, 1024
_ONE, _NINE, _DOT = b"19."
_COMPRESSED = 0x20  # a capability of the client
_LOGGING_IN = 1  # the server's `state`, until its verdict


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    if (stream.position != 0) | (stream.transport != TCP) | (little_u16(data, 2) != 0):
        return UNKNOWN, EITHER
    has_version = (_ONE <= u8(data, 5) <= _NINE) & ((u8(data, 6) == _DOT) | (u8(data, 7) == _DOT))
    refuses = (u8(data, 4) == ERROR) & (stream.server_port == _PORT)
    return (MYSQL, SERVER) if (u8(data, 4) == _VERSION) & has_version | refuses else (UNKNOWN, EITHER)


@subroutine
def frame(data: np.ndarray, stream: np.record, peer: np.record) -> tuple[int, int]:
    """The client's `count` is set if what follows the login is compressed."""
    length, number, first = 4 + (little_u16(data, 0) | u8(data, 2) << 16), u8(data, 3), u8(data, 4)
    if data.size < 4 or data.size < min(length, 5):
        return FOREVER if stream.cut else NEED_MORE, SKIP
    server, client = (peer, stream) if stream.from_client else (stream, peer)
    # Nothing marks a packet's start, so none can be found again.
    if stream.lost or (server.state != _LOGGING_IN and (length == 4 or client.count)):
        return FOREVER, SKIP
    if not stream.from_client:
        if stream.state != _LOGGING_IN:
            return length, SKIP
        if (first == OK) | (first == ERROR):
            stream.state = 0
    elif stream.position == 0 and number == 1:
        peer.state, stream.count = _LOGGING_IN, first & _COMPRESSED
    elif number == 0 and first == CHANGE_USER:
        peer.state = _LOGGING_IN
    else:
        return length, SKIP
    return length, min(length, _KEPT)
