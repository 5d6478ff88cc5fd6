"""Recognising TLS and QUIC, and finding the handshake messages that are sent in clear."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import u8, u16, u32
from nidscli.protocols.framing import CLIENT, EITHER, FOREVER, LOST, MAX_KEPT, NEED_MORE, SERVER, SKIP
from nidscli.protocols.services import QUIC, TLS, UNKNOWN

RECORD_HEADER, HANDSHAKE_HEADER = 5, 4
CLIENT_HELLO, SERVER_HELLO, CERTIFICATE = 1, 2, 11
RECORDS, SSL2_HELLO, INITIAL = range(3)  # kinds of message
MAX_RECORDS = 256  # that one handshake message is spread over
QUIC_2 = 0x6B3343CF
_CHANGE_CIPHER, _ALERT, _HANDSHAKE, _HEARTBEAT = 20, 21, 22, 24
_LONGEST_RECORD = 0x48FF
_MOST_MESSAGES = 16  # in one run of records
_MAX_INITIALS = 16  # of one connection


@subroutine
def _is_record(data: np.ndarray, at: int) -> bool:
    known = (_CHANGE_CIPHER <= u8(data, at) <= _HEARTBEAT) & (0x300 <= u16(data, at + 1) <= 0x304)
    return known & (at + RECORD_HEADER <= data.size) & (0 < u16(data, at + 3) <= _LONGEST_RECORD)


@subroutine
def is_hello(data: np.ndarray) -> bool:
    if u8(data, 0) != _HANDSHAKE:
        return False
    return _is_record(data, 0) & (1 <= u8(data, 5) <= 2) & (u8(data, 6) == 0) & (u8(data, 9) == 3)


@subroutine
def _is_ssl2_hello(data: np.ndarray) -> bool:
    version = u16(data, 3)
    fits = u16(data, 0) - 0x8000 == 9 + u16(data, 5) + u16(data, 7) + u16(data, 9)
    return fits & (u8(data, 2) == CLIENT_HELLO) & ((version == 2) | (0x300 <= version <= 0x303))


@subroutine
def probe(data: np.ndarray) -> tuple[int, int]:
    if _is_ssl2_hello(data):
        return TLS, CLIENT
    if is_hello(data):
        return TLS, CLIENT if u8(data, 5) == CLIENT_HELLO else SERVER
    return TLS if _is_record(data, 0) else UNKNOWN, EITHER


@subroutine
def _handshake_end(data: np.ndarray) -> int:
    """The end of the first record in which a handshake message ends too. It may lie past `data`; 0 if not yet known."""
    at, left, header, header_bytes, messages = int64(0), int64(0), int64(0), int64(0), 0
    for _ in range(MAX_RECORDS):
        if at + RECORD_HEADER > data.size:
            return 0
        if u8(data, at) != _HANDSHAKE or not _is_record(data, at):
            break
        at, end = at + RECORD_HEADER, at + RECORD_HEADER + u16(data, at + 3)
        while at < end:
            if left:
                at, left = min(at + left, end), max(at + left - end, 0)
            elif at >= data.size:
                return 0
            else:
                header, header_bytes, at = header << 8 | u8(data, at), header_bytes + 1, at + 1
                if header_bytes == HANDSHAKE_HEADER:
                    left, header, header_bytes = header & 0xFFFFFF, int64(0), int64(0)
                    messages += 1
                    if (left > MAX_KEPT) | (messages > _MOST_MESSAGES):  # cipher text
                        return end
        if not left | header_bytes:
            break
    return at


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    if _is_ssl2_hello(data):
        stream.kind = SSL2_HELLO
        return 2 + (u16(data, 0) & 0x7FFF), MAX_KEPT
    if not _is_record(data, 0):
        return NEED_MORE if data.size < RECORD_HEADER and not stream.lost else LOST, 0
    if u8(data, 0) == _ALERT:
        return RECORD_HEADER + u16(data, 3), SKIP
    if u8(data, 0) != _HANDSHAKE:
        return FOREVER, SKIP
    stream.kind, end = RECORDS, _handshake_end(data)
    if end or stream.cut:
        return end or max(stream.in_hand, RECORD_HEADER + u16(data, 3)), MAX_KEPT
    return NEED_MORE, 0


@subroutine
def _is_long_header(data: np.ndarray) -> bool:
    version = u32(data, 1)
    drafted = (version >> 8 == 0xFF0000) | (version >> 8 == 0xFACEB0)
    of_google = (version >> 16 == 0x5130) | (version >> 16 == 0x5430)
    return (u8(data, 0) >= 0x80) & ((version == 1) | (version == QUIC_2) | drafted | of_google)


@subroutine
def _is_initial(data: np.ndarray) -> bool:
    return _is_long_header(data) & (u8(data, 0) >> 4 & 3 == (u32(data, 1) == QUIC_2))


@subroutine
def probe_quic(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    on_port = (stream.server_port == 443) | (stream.client_port == 443)
    old_google = (u8(data, 0) & 0xF9 == 9) & (u16(data, 9) == 0x5130)
    if (_is_long_header(data) | old_google) & (on_port | (stream.in_hand >= 1000)):
        return QUIC, EITHER
    # Joined midway, a short header has only its fixed bit to show.
    return QUIC if on_port & (stream.position == 0) & (u8(data, 0) >> 6 == 1) else UNKNOWN, EITHER


@subroutine
def frame_quic(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    """Only the client's Initial packets are read."""
    if not (stream.from_client and _is_initial(data)):
        stream.count = 0  # a port may be used for another connection
        return 1, SKIP
    stream.kind, stream.count = INITIAL, stream.count + 1
    return 1, MAX_KEPT if stream.count <= _MAX_INITIALS else SKIP
