"""RDP opens with X.224 in TPKT packets, and is encrypted after the first two each way."""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.octets import u8, u16, u32
from nidscli.protocols.framing import CLIENT, EITHER, LOST, NEED_MORE, SERVER, SKIP, TCP
from nidscli.protocols.services import RDP, UNKNOWN

CONNECTION_REQUEST, _CONNECTION_CONFIRM = 0xE0, 0xD0
_TPKT, _DATA, _CONNECT_INITIAL = 0x0300, 0x02F080, 0x7F65
_COOKIE = int.from_bytes(b"Cook")
_PORT, _KEPT = 3389, 1024


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    """Industrial protocols open with X.224 too, but with other parameters."""
    if (u16(data, 0) != _TPKT) | (stream.transport != TCP):
        return UNKNOWN, EITHER
    negotiates = (1 <= u8(data, 11) <= 3) & (u16(data, 13) == 0x0800)
    opens = (u8(data, 5) == CONNECTION_REQUEST) | (u8(data, 5) == _CONNECTION_CONFIRM)
    if opens and negotiates | (u32(data, 11) == _COOKIE) | (stream.server_port == _PORT):
        return RDP, CLIENT if u8(data, 5) == CONNECTION_REQUEST else SERVER
    return RDP if (u32(data, 3) & 0xFFFFFF == _DATA) & (stream.server_port == _PORT) else UNKNOWN, EITHER


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    length = u16(data, 2)
    if data.size < 4 or (u16(data, 0) == _TPKT and data.size < min(length, 9)):
        return NEED_MORE, 0
    if u16(data, 0) != _TPKT or length < 7:
        return LOST, 0
    wanted = (u8(data, 5) == CONNECTION_REQUEST) | (u16(data, 7) == _CONNECT_INITIAL) & (u8(data, 5) == 0xF0)
    return length, min(length, _KEPT) if wanted else SKIP
