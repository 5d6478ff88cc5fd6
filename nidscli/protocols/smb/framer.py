"""SMB follows a NetBIOS session header. Each command of a compound is a message, so that a gap costs only one."""

import numpy as np

from nidscli.compiled import subroutine
from nidscli.octets import little_u16, ordered_u32, u8, u16, u32
from nidscli.protocols.framing import CLIENT, EITHER, LOST, MAX_KEPT, NEED_MORE, SERVER, SKIP, TCP
from nidscli.protocols.services import SMB, UNKNOWN

# The kinds of message. CONTENT is more of a HASHED command's data. What is encrypted or compressed is UNREADABLE.
COMMAND, HASHED, CONTENT, UNREADABLE = range(4)
VERSION_1, VERSION_2 = 0xFF, 0xFE
SESSION_SETUP, TREE_CONNECT, CREATE, CLOSE, READ, WRITE, IOCTL, SET_INFO = 1, 3, 5, 6, 8, 9, 11, 17
_WANTED = sum(1 << code for code in (SESSION_SETUP, TREE_CONNECT, CREATE, CLOSE, READ, WRITE, IOCTL, SET_INFO))
_KEPT = 4608  # a fragment of RPC on a pipe, and the headers before it
_SESSION_REQUEST, _KEEP_ALIVE = 0x81, 0x85
_HEAD = 24


@subroutine
def _has_magic(data: np.ndarray, at: int) -> bool:
    return (u8(data, at) >= 0xFC) & (u32(data, at) & 0xFFFFFF == 0x534D42)


@subroutine
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    at = 4 * (u8(data, 0) == 0)  # the session header may have had a segment of its own
    if stream.transport != TCP:
        return UNKNOWN, EITHER
    if _has_magic(data, at):
        if u8(data, at) < VERSION_2 or data.size < at + 17:
            return SMB, EITHER
        replies = u8(data, at + 9) >> 7 if u8(data, at) == VERSION_1 else u8(data, at + 16) & 1
        return SMB, SERVER if replies else CLIENT
    if u8(data, 0) == _SESSION_REQUEST and (u16(data, 1) == 0) & (u8(data, 3) >= 68) & (u8(data, 4) == 32):
        return SMB, CLIENT
    return UNKNOWN, EITHER


@subroutine
def frame(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    """`content_end` is the end of the session message, and `count` that of a command whose data is being hashed."""
    if stream.position < stream.count:
        length = min(stream.count - stream.position, MAX_KEPT)
        stream.kind = CONTENT
        return length, length
    length = stream.content_end - stream.position
    if length <= 0:
        if data.size >= 4 and _SESSION_REQUEST <= u8(data, 0) <= _KEEP_ALIVE and u16(data, 1) == 0:
            return 4 + u8(data, 3), SKIP
        if u8(data, 0) != 0 or not _has_magic(data, 4):
            return NEED_MORE if data.size < 8 else LOST, 0
        stream.content_end = stream.position + 4 + u32(data, 0)
        return 4, SKIP
    if data.size < min(length, _HEAD) and not stream.cut:
        return NEED_MORE, 0
    if not _has_magic(data, 0):
        return length, SKIP
    if u8(data, 0) < VERSION_2:
        stream.kind = UNREADABLE
        return length, 4
    if u8(data, 0) == VERSION_2:
        if 64 <= ordered_u32(data, 20, False) < length:
            length = ordered_u32(data, 20, False)
        if not _WANTED >> min(little_u16(data, 12), 32) & 1:
            return length, SKIP
    if not stream.hashing:
        stream.kind = COMMAND
        return length, min(length, _KEPT)
    stream.kind, stream.count = HASHED, stream.position + length
    return min(length, MAX_KEPT), min(length, MAX_KEPT)
