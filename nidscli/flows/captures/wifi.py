"""802.11 frames."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.flows.captures.layers import A_MSDU, ENCRYPTED, LLC, WIFI_CONTROL
from nidscli.octets import u8, u16, u32

SUBFRAME_HEADER = 14  # two addresses and a length
_SNAP = 0xAAAA0300  # how the body of nearly every data frame begins
_DATA, _NO_BODY, _QOS = 0x08, 0x40, 0x80  # in the first byte of the frame control field
_TO_DS, _FROM_DS, _PROTECTED, _HT_CONTROL = 0x01, 0x02, 0x40, 0x80  # in the second
_A_MSDU_PRESENT = 0x80


@subroutine
def _frame_control(frame: np.ndarray, at: int) -> tuple[int, int]:
    """Cisco's CAPWAP swaps the two bytes. The protocol version is always 0, where the other byte has the direction."""
    first, second = u8(frame, at), u8(frame, at + 1)
    return (second, first) if (first & 3 != 0) & (second & 3 == 0) else (first, second)


@subroutine
def unwrap_wifi(frame: np.ndarray, at: int) -> tuple[int, int]:
    kind, flags = _frame_control(frame, at)
    if kind & (0x0C | _NO_BODY) != _DATA:
        return WIFI_CONTROL, at
    body, aggregate = at + 24 + 6 * (flags & 3 == _TO_DS | _FROM_DS), False
    if kind & _QOS:
        aggregate = u8(frame, body) & _A_MSDU_PRESENT != 0
        body += 2 + 4 * (flags & _HT_CONTROL != 0)
    # Padding, a mesh header or the cipher header of a decrypted frame may come first.
    for start in range(body, body + 12, 2):
        if aggregate and u32(frame, start + SUBFRAME_HEADER) == _SNAP:
            return A_MSDU, start
        if u32(frame, start) == _SNAP:
            return LLC, start
    return (ENCRYPTED if flags & _PROTECTED else A_MSDU if aggregate else LLC), body


@subroutine
def looks_like_wifi(frame: np.ndarray, at: int) -> bool:
    """A data frame in the clear."""
    if u8(frame, at) & 0x0F != _DATA:
        return False
    layer, body = unwrap_wifi(frame, at)
    return u32(frame, body + SUBFRAME_HEADER * (layer == A_MSDU)) == _SNAP


@subroutine
def wifi_source(frame: np.ndarray, at: int) -> int:
    """The offset of the address of the station that first sent the frame."""
    _, flags = _frame_control(frame, at)
    return at + (10 if not flags & _FROM_DS else 24 if flags & _TO_DS else 16)


@subroutine
def find_subframe(frame: np.ndarray, at: int, wire: int, wanted: int) -> tuple[int, int]:
    """How many subframes an A-MSDU has, and where number `wanted` begins. All that the snap length cut off is one."""
    count, found = int64(0), at
    while True:
        found, count = at if count == wanted else found, count + 1
        if at + SUBFRAME_HEADER > frame.size:
            return count, found
        at += SUBFRAME_HEADER + u16(frame, at + 12) + 3 & ~3
        if at + SUBFRAME_HEADER >= wire or (at + SUBFRAME_HEADER <= frame.size and not u16(frame, at + 12)):
            return count, found
