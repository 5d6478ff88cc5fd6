"""Recognising HTTP/1, and finding the heads and bodies in a stream.

Senders lie about lengths, and the reply to HEAD has none of the body that it declares. So a body also ends where it
would begin, or where its sender speaks again after the peer, if a start line stands there.
"""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import find_byte, lower, matches, matches_any_case, pattern, u8, u16, u32
from nidscli.protocols.file_kinds import MAGIC_BYTES
from nidscli.protocols.framing import CLIENT, EITHER, FOREVER, LOST, MAX_KEPT, NEED_MORE, SERVER, SKIP
from nidscli.protocols.services import HTTP, UNKNOWN

REQUEST_BODY_BYTES = 512
# Kinds of message. A head's count is its Content-Length, or one of the next two; that of LAST_CHUNK is the body's size.
REQUEST, RESPONSE, BODY_START, LAST_CHUNK, MORE_BODY = range(5)
UNSIZED, CHUNKED = -1, -2
HASHED = 8  # added to a head's kind when all of its body follows

# Bits of a stream's state.
_IN_BODY, _IN_CHUNKS, _BODY_BEGUN, _SENDS_REQUESTS, _ASKED_FOR_TUNNEL, _IN_TRAILER = 1, 2, 4, 8, 16, 32
LINE_FEED, RETURN, SPACE, _SLASH = b"\n\r /"
VERSION = pattern(b" HTTP/")
_STATUS_LINE, _CONNECT, _ABSOLUTE = pattern(b"HTTP/1."), pattern(b"CONNECT "), pattern(b"http")
_LENGTH, _CODING, _CHUNKED = pattern(b"content-length:"), pattern(b"transfer-encoding:"), pattern(b"chunked")
_GET, _PUT, _POST, _HEAD = (int.from_bytes(method) for method in (b"GET ", b"PUT ", b"POST", b"HEAD"))
_LONGEST_METHOD, _LONGEST_CHUNK_LINE = 20, 256


@subroutine
def trimmed_end(data: np.ndarray, start: int, end: int) -> int:
    while end > start and u8(data, end - 1) <= SPACE:
        end -= 1
    return end


@subroutine
def decimal(data: np.ndarray, at: int) -> int:
    """The number after any blanks, or -1."""
    while (u8(data, at) == SPACE) | (u8(data, at) == 9):
        at += 1
    number = int64(-1)
    while 48 <= u8(data, at) <= 57 and number < 1 << 50:
        number, at = 10 * max(number, 0) + u8(data, at) - 48, at + 1
    return number


@subroutine
def _method_size(data: np.ndarray) -> int:
    size = int64(0)
    while size <= _LONGEST_METHOD:
        byte = lower(u8(data, size))
        if not (97 <= byte <= 122) | (size > 0) & ((48 <= byte <= 57) | (byte == 45) | (byte == 95)):
            break
        size += 1
    return size


@lean_kernel
def start_line(data: np.ndarray) -> int:
    """REQUEST, RESPONSE or -1."""
    if matches(data, int64(0), _STATUS_LINE):
        return RESPONSE if (u8(data, 8) == SPACE) & (100 <= decimal(data, int64(8)) <= 999) else -1
    size = _method_size(data)
    if size < 2 or u8(data, size) != SPACE:
        return -1
    word = u32(data, 0)
    if (size <= 4) & ((word == _GET) | (word == _PUT) | (word == _POST) | (word == _HEAD)) and (
        u8(data, size + 1) == _SLASH or matches(data, size + 1, _ABSOLUTE)
    ):
        return REQUEST
    end = trimmed_end(data, size, find_byte(data, size, LINE_FEED))
    return REQUEST if end - 9 >= size and matches(data, end - 9, VERSION) and u8(data, end - 3) == 49 else -1


@subroutine
def probe(data: np.ndarray) -> tuple[int, int]:
    kind = start_line(data)
    return (UNKNOWN, EITHER) if kind < 0 else (HTTP, CLIENT if kind == REQUEST else SERVER)


@subroutine
def _head_end(data: np.ndarray, at: int) -> int:
    """The offset behind the empty line, or 0."""
    while at < data.size:
        at = find_byte(data, at, LINE_FEED) + 1
        if u8(data, at) == LINE_FEED:
            return at + 1
        if u16(data, at) == RETURN << 8 | LINE_FEED:
            return at + 2
    return 0


@subroutine
def _declared_length(head: np.ndarray) -> int:
    length, at = int64(UNSIZED), int64(0)
    while at < head.size:
        at = find_byte(head, at, LINE_FEED) + 1
        if matches_any_case(head, at, _LENGTH):
            length = decimal(head, at + _LENGTH.size)
        elif matches_any_case(head, at, _CODING):
            end = trimmed_end(head, at, find_byte(head, at, LINE_FEED))
            if matches_any_case(head, end - _CHUNKED.size, _CHUNKED):
                return CHUNKED
    return length


@subroutine
def _frame_head(data: np.ndarray, stream: np.record, peer: np.record, kind: int) -> tuple[int, int]:
    length = _head_end(data, max(int64(stream.searched) - 2, 0))
    if not length and not stream.cut:
        return NEED_MORE, 0
    stream.kind, stream.count = kind + HASHED * stream.hashing, _declared_length(data[: length or data.size])
    stream.state, stream.content_end = _SENDS_REQUESTS * (kind == REQUEST), 0
    if not length:
        return max(stream.in_hand, 1), data.size
    status = decimal(data, int64(8)) if kind == RESPONSE else 0
    if kind == REQUEST and matches(data, int64(0), _CONNECT):
        stream.state |= _ASKED_FOR_TUNNEL
    elif status == 101 or (200 <= status < 300 and peer.state & _ASKED_FOR_TUNNEL):
        stream.state, peer.state, stream.count = _ASKED_FOR_TUNNEL, _ASKED_FOR_TUNNEL, 0
    elif (100 <= status < 200) | (status == 204) | (status == 304):
        stream.count = 0
    elif stream.count == CHUNKED:
        stream.state |= _IN_CHUNKS
    elif stream.count > 0 or (stream.count == UNSIZED and kind == RESPONSE):
        stream.state |= _IN_BODY
        stream.content_end = stream.position + length + stream.count if stream.count > 0 else FOREVER
    return length, length


@subroutine
def _frame_body(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    left = stream.content_end - stream.position
    if stream.state & _BODY_BEGUN:
        stream.kind = MORE_BODY
        return min(left, stream.in_hand, MAX_KEPT), MAX_KEPT if stream.hashing else SKIP
    wanted = min(left, REQUEST_BODY_BYTES if stream.state & _SENDS_REQUESTS else MAGIC_BYTES)
    if data.size < wanted and not stream.cut:
        return NEED_MORE, 0
    stream.kind, stream.state = BODY_START, stream.state | _BODY_BEGUN
    return min(wanted, stream.in_hand), wanted


@subroutine
def _frame_chunk_line(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    end = find_byte(data[:_LONGEST_CHUNK_LINE], int64(0), LINE_FEED) + 1
    if end > min(data.size, _LONGEST_CHUNK_LINE):
        return NEED_MORE if data.size < _LONGEST_CHUNK_LINE else LOST, 0
    if trimmed_end(data, int64(0), end) == 0:  # the line end after a chunk, or after the trailer
        stream.state = stream.state & _SENDS_REQUESTS if stream.state & _IN_TRAILER else stream.state
        return end, SKIP
    if stream.state & _IN_TRAILER:
        return end, SKIP
    size, digits = int64(0), int64(0)
    while digits < 12:
        byte = lower(u8(data, digits))
        if not (48 <= byte <= 57) | (97 <= byte <= 102):
            break
        size, digits = 16 * size + byte - (48 if byte <= 57 else 87), digits + 1
    if not digits or (u8(data, digits) > SPACE) & (u8(data, digits) != 59):
        return LOST, 0
    stream.count = max(stream.count, 0) + size
    if size:
        stream.state, stream.content_end = stream.state | _IN_BODY, stream.position + end + size
        return end, SKIP
    stream.kind, stream.state = LAST_CHUNK, stream.state | _IN_TRAILER
    return end, 0


@lean_kernel
def frame(data: np.ndarray, stream: np.record, peer: np.record) -> tuple[int, int]:
    if stream.lost and stream.state & _IN_BODY and stream.position <= stream.content_end:
        stream.state |= _BODY_BEGUN  # the gap lay within the body
    elif stream.lost:
        stream.state &= _SENDS_REQUESTS
    if stream.position >= stream.content_end:
        stream.state &= ~_IN_BODY
    in_body, kind = stream.state & _IN_BODY, int64(-1)
    if not in_body or stream.new_turn or stream.lost or stream.searched or not stream.state & _BODY_BEGUN:
        kind = start_line(data)
    if in_body and kind == (RESPONSE if stream.state & _SENDS_REQUESTS else REQUEST):
        kind = -1  # such as a request that is echoed
    if in_body and stream.new_turn and stream.searched and start_line(data[stream.searched :]) >= 0:
        kind, stream.content_end = -1, min(stream.position + stream.searched, stream.content_end)
    if kind >= 0:
        return _frame_head(data, stream, peer, kind)
    if in_body:
        return _frame_body(data, stream)
    if stream.state & _IN_CHUNKS:
        return _frame_chunk_line(data, stream)
    if stream.state & _ASKED_FOR_TUNNEL:
        stream.lost = True  # another protocol was to be expected
    if stream.lost:
        return LOST, 0
    if (u8(data, 0) == RETURN) | (u8(data, 0) == LINE_FEED):
        return 1, SKIP
    size = _method_size(data)
    may_be_start = (size == data.size) | (size > 1) & ((u8(data, size) == SPACE) | (u8(data, size) == _SLASH))
    return NEED_MORE if may_be_start and find_byte(data, stream.searched, LINE_FEED) == data.size else LOST, 0
