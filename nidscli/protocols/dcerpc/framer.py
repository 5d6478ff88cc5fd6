"""The common header of connection-oriented DCE-RPC (C706, section 12.6)."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import little_u16, u8, u16, u32
from nidscli.protocols.framing import CLIENT, EITHER, LOST, NEED_MORE, SERVER, SKIP, TCP
from nidscli.protocols.services import DCERPC, UNKNOWN

REQUEST, RESPONSE, FAULT, BIND, BIND_ACK, BIND_NAK, ALTER_CONTEXT, ALTER_CONTEXT_RESPONSE = 0, 2, 3, 11, 12, 13, 14, 15
AUTH3, LAST_TYPE = 16, 20
FIRST_FRAGMENT = 1
HEADER_SIZE = 16
KEPT = 6144  # Windows sends fragments of up to 5,840 bytes


@subroutine
def fragment_length(data: np.ndarray) -> int:
    """0 unless a fragment starts here."""
    if (u16(data, 0) >> 1 != 0x280) | (u8(data, 2) > LAST_TYPE) | (u32(data, 4) & ~0x10000000 != 0):
        return int64(0)
    length, token = (little_u16(data, 8), little_u16(data, 10)) if u8(data, 4) else (u16(data, 8), u16(data, 10))
    return length * ((length >= HEADER_SIZE + token) & (data.size >= 12))


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    kind = u8(data, 2)
    # Big-endian headers are mostly zeros, so only a bind will do.
    if fragment_length(data) >= 24 and (stream.transport == TCP) & ((u8(data, 4) != 0) | (kind == BIND)):
        asks = (kind == REQUEST) | (kind == BIND) | (kind == ALTER_CONTEXT) | (kind == AUTH3)
        return DCERPC, CLIENT if asks else SERVER
    return UNKNOWN, EITHER


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    length = fragment_length(data)
    if not length:
        return NEED_MORE if data.size < HEADER_SIZE else LOST, 0
    is_bulk = (u8(data, 2) <= RESPONSE) & (u8(data, 3) & FIRST_FRAGMENT == 0)
    return length, SKIP if is_bulk else min(length, KEPT)
