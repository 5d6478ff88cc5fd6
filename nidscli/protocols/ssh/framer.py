"""Recognising SSH. After its banner and key exchange offer, each end shows only the sizes of what it sends."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import find_byte, u8, u32
from nidscli.protocols.framing import EITHER, FOREVER, LOST, NEED_MORE, SKIP
from nidscli.protocols.services import SSH, UNKNOWN

BANNER, OFFER, SEGMENT = range(3)  # kinds of message, and the states in which they are awaited
MAX_SEGMENTS = 256  # of one direction
_LONGEST_BANNER, _LONGEST_PACKET, _KEXINIT = 300, 35000, 20
_SSH = int.from_bytes(b"SSH-")


@subroutine
def _is_banner(data: np.ndarray) -> bool:
    return (u32(data, 0) == _SSH) & (49 <= u8(data, 4) <= 50) & (u8(data, 5) == 46)


@subroutine
def _may_be_unseen_banner(data: np.ndarray, stream: np.record) -> bool:
    """A capture of headers alone, or with payloads blanked, still has the sizes that show logins."""
    is_blank = stream.cut if data.size < 6 else u32(data, 0) | u32(data, 4) == 0
    return is_blank & stream.opened & (stream.position == 0) & (stream.server_port == 22) & (8 < stream.in_hand < 100)


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    return SSH if _is_banner(data) or (not stream.new_turn and _may_be_unseen_banner(data, stream)) else UNKNOWN, EITHER


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    if stream.state == BANNER:
        end = find_byte(data[:_LONGEST_BANNER], int64(0), 10) + 1
        if _may_be_unseen_banner(data, stream):
            stream.kind, stream.state = BANNER, OFFER
            return stream.in_hand, 0
        if data.size < min(end, _LONGEST_BANNER) and not stream.cut:
            return NEED_MORE, 0
        if not _is_banner(data):  # a server may send other lines first
            return (end, SKIP) if end <= data.size and not stream.from_client and not stream.lost else (LOST, 0)
        stream.kind, stream.state = BANNER, OFFER
        return min(end, stream.in_hand), end
    if stream.state == OFFER:
        if data.size < 6 and not stream.cut:
            return NEED_MORE, 0
        stream.state = SEGMENT
        if (u8(data, 5) == _KEXINIT) & (u32(data, 0) < _LONGEST_PACKET):
            stream.kind = OFFER
            return 4 + u32(data, 0), _LONGEST_PACKET
    stream.kind, stream.count = SEGMENT, stream.count + 1
    return (stream.in_hand, 0) if stream.count <= MAX_SEGMENTS else (FOREVER, SKIP)
