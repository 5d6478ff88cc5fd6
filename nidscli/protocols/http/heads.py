"""The fields of HTTP heads, and the pairing of requests with responses."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import find_byte, lower, matches, u8, u32
from nidscli.protocols.file_kinds import MAGIC_BYTES, kind_number, text_length
from nidscli.protocols.http.framer import (
    BODY_START,
    CHUNKED,
    HASHED,
    LAST_CHUNK,
    LINE_FEED,
    RESPONSE,
    SPACE,
    VERSION,
    decimal,
    trimmed_end,
)
from nidscli.protocols.parser import END

MAX_HEADERS, MAX_HEADER_NAME, MAX_FIELD = 100, 128, 8192

_HEADERS = {
    "host": "host",
    "user-agent": "user_agent",
    "referer": "referrer",
    "content-type": "content_type",
    "content-encoding": "content_encoding",
    "content-disposition": "content_disposition",
    "authorization": "authorization",
    "proxy-authorization": "authorization",
}
FIELDS = ("method", "uri", "version", "body", "header_names", *dict.fromkeys(_HEADERS.values()))
_METHOD, _URI, _VERSION, _BODY, HEADER_NAMES = range(5)
_KNOWN = np.array(
    [[FIELDS.index(field), len(name), *name.encode().ljust(20, b"\0")] for name, field in _HEADERS.items()], np.uint8
)
_COLON, _COMMA = b":,"

# One for each message.
MARK = np.dtype(
    [
        ("time_ns", np.int64),
        ("offset", np.int64),
        ("count", np.int64),
        ("body_size", np.int64),  # of a head; this and the next three are filled in by `measure_bodies`
        ("body", np.int32),  # the row of its BODY_START, or -1
        ("reply", np.int32),  # of a request: the row of its response, or -1
        ("whole", np.bool_),  # the body came to its declared end
        ("connection", np.int32),
        ("length", np.int32),
        ("status", np.int16),  # of a request: 1 for HEAD
        ("kind", np.uint8),
        ("file_kind", np.uint8),
        ("from_client", np.bool_),
        ("resumed", np.bool_),
    ],
    align=True,
)


@subroutine
def _set(spans: np.ndarray, field: int, origin: int, start: int, end: int) -> None:
    spans[field, 0], spans[field, 1] = origin + start, origin + min(end, start + MAX_FIELD)


@subroutine
def _field_of(name: np.ndarray) -> int:
    for known in range(len(_KNOWN)):
        if _KNOWN[known, 1] == name.size:
            at = 0
            while at < name.size and name[at] == _KNOWN[known, 2 + at]:
                at += 1
            if at == name.size:
                return int64(_KNOWN[known, 0])
    return -1


@subroutine
def _read_headers(head: np.ndarray, at: int, origin: int, spans: np.ndarray, names: np.ndarray, used: int) -> int:
    first = used
    for _ in range(MAX_HEADERS):
        end = find_byte(head, at, LINE_FEED)
        if end == head.size:  # a line that was cut short would be a wrong value
            break
        colon = find_byte(head[: min(end, at + MAX_HEADER_NAME)], at, _COLON)
        if (u8(head, colon) == _COLON) & (colon > at) & (u8(head, at) > SPACE):
            name = names[used : used + colon - at]
            for place in range(name.size):
                name[place] = lower(u8(head, at + place))
            names[used + name.size], used = _COMMA, used + name.size + 1
            field = _field_of(name)
            if field >= 0 and not spans[field, 1]:
                start = colon + 1
                while start < end and u8(head, start) <= SPACE:
                    start += 1
                _set(spans, field, origin, start, trimmed_end(head, start, end))
        at = end + 1
    _set(spans, int64(HEADER_NAMES), int64(0), first, used - 1)
    return used


@lean_kernel
def read_messages(data: np.ndarray, rows: np.ndarray, marks: np.ndarray, spans: np.ndarray, names: np.ndarray) -> None:
    """`spans` starts as zeros. Those of HEADER_NAMES lie in `names`, and the others in `data`."""
    used = int64(0)
    for number in range(rows.size):
        row, mark, fields = rows[number], marks[number], spans[number]
        origin, message = int64(row.start), data[row.start : row.start + row.size]
        kind = mark.kind = row.kind if row.kind == END else row.kind & ~HASHED
        mark.time_ns, mark.offset, mark.count, mark.length = row.time_ns, row.offset, row.count, row.length
        mark.connection, mark.from_client, mark.resumed = row.connection, row.from_client, row.resumed
        if kind == BODY_START:
            mark.file_kind, text = kind_number(message), text_length(message)
            shown = text if text == message.size else MAGIC_BYTES * (text >= MAGIC_BYTES)
            _set(fields, int64(_BODY), origin, int64(0), shown * row.from_client)
        if kind > RESPONSE:
            continue
        line_end = find_byte(message, int64(0), LINE_FEED)
        if kind == RESPONSE:
            mark.status = decimal(message, int64(8))
            _set(fields, int64(_VERSION), origin, int64(5), int64(8))
        else:
            space = find_byte(message, int64(0), SPACE)
            end = trimmed_end(message, space, line_end)
            if end - 9 >= space and matches(message, end - 9, VERSION):
                _set(fields, int64(_VERSION), origin, end - 3, end)
                end = trimmed_end(message, space, end - 9)
            _set(fields, int64(_METHOD), origin, int64(0), space)
            _set(fields, int64(_URI), origin, space + 1, end)
            mark.status = u32(message, 0) == 0x48454144  # HEAD
        used = _read_headers(message, line_end + 1, origin, fields, names, used)


@lean_kernel
def measure_bodies(marks: np.ndarray, order: np.ndarray) -> None:
    """`order` has each stream's marks together. A body reaches at most to the next head or the stream's end."""
    row = int64(-1)
    for place in range(order.size):
        mark = marks[order[place]]
        if row >= 0:
            head = marks[row]
            if mark.kind == BODY_START:
                head.body = order[place]
                continue
            span = max(mark.offset - head.offset - head.length, 0)
            if mark.kind == LAST_CHUNK:
                head.body_size, head.whole = mark.count, True
            elif head.count >= 0:
                head.body_size, head.whole = min(head.count, span), head.count <= span
            elif (head.count == CHUNKED) | (head.kind == RESPONSE):
                head.body_size = span
        mark.body, mark.reply, row = -1, -1, order[place] if mark.kind <= RESPONSE else -1


@lean_kernel
def pair(marks: np.ndarray, requests: np.ndarray, responses: np.ndarray, answered: np.ndarray) -> None:
    """Both are in the order of their streams. Responses answer in turn; after a loss, times tell where that resumes."""
    place, unsure = int64(0), False
    for number in range(responses.size):
        response = marks[responses[number]]
        stream = 2 * int64(response.connection) + response.from_client
        if number and marks[responses[number - 1]].connection != response.connection:
            unsure = False
        unsure |= response.resumed
        if 100 <= response.status < 200 and response.status != 101:
            answered[number] = True  # an interim response is no transaction
            continue
        request = marks[responses[number]]
        found = False
        while place < requests.size:
            request = marks[requests[place]]
            request_stream = 2 * int64(request.connection) + (not request.from_client)
            if request_stream > stream:
                break
            following = marks[requests[min(place + 1, requests.size - 1)]]
            overtaken = (following.connection == request.connection) & (
                request.time_ns < following.time_ns < response.time_ns
            )
            if request_stream == stream and not (unsure and overtaken):
                found = True
                break
            place += 1
        if found and not (request.resumed and response.time_ns < request.time_ns):
            request.reply, answered[number], place, unsure = responses[number], True, place + 1, False
            if request.status:  # HEAD
                response.body_size = 0
