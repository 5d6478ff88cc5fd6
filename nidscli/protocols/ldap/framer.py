"""An LDAP message is one element of ASN.1, or after a SASL bind a wrapping that follows its length."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import u8, u32
from nidscli.protocols.ber import INTEGER, SEQUENCE, content_span
from nidscli.protocols.framing import CLIENT, EITHER, LOST, NEED_MORE, SERVER, SKIP, TCP
from nidscli.protocols.services import LDAP, UNKNOWN

BIND_REQUEST, BIND_RESPONSE = 0x60, 0x61
# A bit for each operation's number.
_REQUESTS = sum(1 << number for number in (0, 2, 3, 6, 8, 10, 12, 14, 16, 23))
_RESPONSES = sum(1 << number for number in (1, 4, 5, 7, 9, 11, 13, 15, 19, 24, 25))
_KEPT = 4096
_HEAD = 18


@subroutine
def _operation(data: np.ndarray) -> tuple[int, int]:
    """Its tag and where the message ends, or zeros."""
    start, end = content_span(data, 0)
    at = start + 2 + u8(data, start + 1)
    tag = u8(data, at)
    known = (tag & 0xC0 == 0x40) & ((_REQUESTS | _RESPONSES) >> (tag & 31) & 1 == 1)
    numbered = (u8(data, start) == INTEGER) & (1 <= u8(data, start + 1) <= 4)
    if (u8(data, 0) == SEQUENCE) & numbered & known and at < content_span(data, at)[1] <= end:
        return tag, end
    return int64(0), int64(0)


@subroutine
def _is_wrapped(data: np.ndarray) -> bool:
    """By Kerberos, in its new or old form, or by NTLM."""
    mark = u32(data, 4)
    return (28 <= u32(data, 0) < 1 << 24) & ((mark >> 16 == 0x0504) | (mark >> 24 == 0x60) | (mark == 0x01000000))


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    if u8(data, 0) == SEQUENCE:
        tag = _operation(data)[0]
        if tag:
            return LDAP, CLIENT if _REQUESTS >> (tag & 31) & 1 else SERVER
    elif ((stream.server_port == 389) | (stream.server_port == 3268)) and stream.transport == TCP and _is_wrapped(data):
        return LDAP, EITHER
    return UNKNOWN, EITHER


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    tag, end = _operation(data)
    if tag:
        return end, min(end, _KEPT) if (_REQUESTS >> (tag & 31) & 1 == 1) | (tag == BIND_RESPONSE) else SKIP
    if _is_wrapped(data):
        return 4 + u32(data, 0), min(4 + u32(data, 0), _KEPT) if stream.from_client else SKIP
    return NEED_MORE if data.size < _HEAD else LOST, 0
