"""Recognising DNS and its relatives. On their ports a sound first entry will do; elsewhere all must be sound."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import u8, u16
from nidscli.protocols.framing import CLIENT, EITHER, LOST, MAX_KEPT, NEED_MORE, SERVER, TCP
from nidscli.protocols.services import DNS, LLMNR, MDNS, NBNS, UNKNOWN

HEADER = 12
POINTER = 0xC0
BARE, WITH_LENGTH = 0, 2  # kinds of message: how many bytes come before its header


@subroutine
def name_end(message: np.ndarray, at: int) -> int:
    """The offset behind a name, which may be past the end; or -1 if no name is there."""
    while 0 < u8(message, at) < 64:
        at += 1 + u8(message, at)
    return at + 2 if u8(message, at) >= POINTER else at + 1 if u8(message, at) == 0 else -1


@subroutine
def _service_of(port: int) -> int:
    return DNS if port == 53 else MDNS if port == 5353 else LLMNR if port == 5355 else NBNS if port == 137 else UNKNOWN


@subroutine
def _starts_soundly(message: np.ndarray, length: int) -> bool:
    entries = u16(message, 4) + u16(message, 6) + u16(message, 8) + u16(message, 10)
    end = name_end(message, int64(HEADER))
    return (message.size >= HEADER) & (0 < 5 * entries <= length - HEADER) & (0 < end <= length - 4)


@subroutine
def _is_sound(message: np.ndarray, length: int) -> bool:
    """One question of the Internet class, and records that fill the message."""
    if u16(message, 4) != 1 or u8(message, 6) | u8(message, 8) | u8(message, 10) or not 0 < u8(message, HEADER) < 64:
        return False
    at = name_end(message, int64(HEADER)) + 4
    if at < HEADER or u16(message, at - 2) != 1:
        return False
    for _ in range(u8(message, 7) + u8(message, 9) + u8(message, 11)):
        end = name_end(message, at)
        if end < 0:
            return False
        at = end + 10 + u16(message, end + 8)
    return at == length == message.size


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    message, length = (data[2 : 2 + u16(data, 0)], u16(data, 0)) if stream.transport == TCP else (data, stream.in_hand)
    service = _service_of(stream.server_port) or _service_of(stream.client_port)
    if not (_starts_soundly(message, length) if service else _is_sound(message, length)):
        return UNKNOWN, EITHER
    if (stream.transport == TCP) & (u16(message, 4) > 1):  # the bytes of another protocol on port 53
        return UNKNOWN, EITHER
    is_reply = u8(message, 2) >= 0x80
    return service or DNS, EITHER if service == MDNS else SERVER if is_reply else CLIENT


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    if stream.transport != TCP:
        stream.kind = BARE
        return 1, MAX_KEPT
    if data.size < 2 + HEADER:
        return NEED_MORE, 0
    length = u16(data, 0)
    if length < HEADER or u16(data, 6) > 1 or (stream.lost and not _starts_soundly(data[2:], length)):
        return LOST, 0
    stream.kind = WITH_LENGTH
    return 2 + length, MAX_KEPT
