"""Over TCP, a Kerberos message follows its length. Some clients send that length in a segment of its own."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import u8, u16, u32
from nidscli.protocols.ber import SEQUENCE, content_span
from nidscli.protocols.framing import CLIENT, EITHER, LOST, NEED_MORE, SERVER
from nidscli.protocols.services import KERBEROS, UNKNOWN

AS_REQUEST, AS_REPLY, TGS_REQUEST, TGS_REPLY, ERROR = 0x6A, 0x6B, 0x6C, 0x6D, 0x7E
_KEPT = 1 << 16  # a request names its service only after the tickets that it carries
_HEAD = 24


@subroutine
def _message_end(data: np.ndarray, at: int) -> int:
    """0 unless a message of version 5 starts here."""
    if not (AS_REQUEST <= u8(data, at) <= TGS_REPLY) | (u8(data, at) == ERROR):
        return int64(0)
    sequence, end = content_span(data, at)
    version = content_span(data, sequence)[0]
    is_fifth = (u8(data, version + 4) == 5) | (version + 4 == data.size)
    return end * ((u8(data, sequence) == SEQUENCE) & (u32(data, version) | 1 << 24 == 0xA1030201) & is_fifth)


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    at = 4 * (u16(data, 0) <= 1)
    if not _message_end(data, at):
        return UNKNOWN, EITHER
    return KERBEROS, CLIENT if (u8(data, at) == AS_REQUEST) | (u8(data, at) == TGS_REQUEST) else SERVER


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    at = 4 * (u16(data, 0) <= 1)
    end = _message_end(data, at)
    if not end:
        return NEED_MORE if data.size < _HEAD else LOST, 0
    return end, min(end, _KEPT)
