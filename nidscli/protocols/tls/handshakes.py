"""What the hellos and the certificate message of a TLS handshake say."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import append_bytes, lower, u8, u16, u32
from nidscli.protocols.tls.framer import (
    CERTIFICATE,
    CLIENT_HELLO,
    HANDSHAKE_HEADER,
    RECORD_HEADER,
    RECORDS,
    SERVER_HELLO,
    SSL2_HELLO,
)

MAX_EXTENSIONS = 128
MAX_HANDSHAKES = 3  # that are read of one run of records
SERVER_NAME, ALPN = 0, 16
_SIGNATURE_ALGORITHMS, _PRE_SHARED_KEY, _SUPPORTED_VERSIONS = 13, 41, 43
_TLS_1_3 = 0x304

HANDSHAKE = np.dtype(
    [
        ("time_ns", np.int64),
        ("session", np.int64),  # from the session's id; 0 for none
        ("text", np.int32, 2),  # a span of the data: the server name, the chosen protocol or the first certificate
        ("offer", np.int32, 2),  # a client's span of `offers`
        ("connection", np.int32),
        ("version", np.int32),  # the server's choice
        ("chain_length", np.int32),  # -1 if the chain was cut
        ("type", np.uint8),
        ("service", np.uint8),
        ("from_client", np.bool_),
        ("has_shared_key", np.bool_),
    ],
    align=True,
)
# An offer is 16-bit words: these, then the ciphers, the sorted extensions and the signature algorithms.
OFFER_VERSION, OFFER_ALPN, OFFER_CIPHERS, OFFER_EXTENSIONS, OFFER_HEADER = range(5)


@subroutine
def _u24(data: np.ndarray, at: int) -> int:
    return u32(data, at) >> 8


@subroutine
def _is_grease(value: int) -> bool:
    return (value & 0x0F0F == 0x0A0A) & (value >> 8 == value & 0xFF)


@subroutine
def _append_values(values: np.ndarray, offers: np.ndarray, used: int) -> int:
    for at in range(0, values.size - 1, 2):
        offers[used] = u16(values, at)
        used += not _is_grease(u16(values, at))
    return used


@subroutine
def _join_records(records: np.ndarray) -> int:
    """Take out all but the first, in place, and give the new size."""
    end = min(RECORD_HEADER + u16(records, 3), records.size)
    at = end
    while at + RECORD_HEADER < records.size:
        following = at + RECORD_HEADER + u16(records, at + 3)
        end, at = append_bytes(records, end, records[at + RECORD_HEADER : following]), following
    return end


@subroutine
def _read_hello(hello: np.ndarray, origin: int, whole: bool, found: np.record, offers: np.ndarray, first: int) -> int:
    """Gives the end of its offer."""
    is_client, at, used = found.type == CLIENT_HELLO, 35 + u8(hello, 34), first + OFFER_HEADER
    version, alpn, algorithms = u16(hello, 0), int64(0), hello[:0]
    found.session = (u32(hello, 35) << 31 ^ u32(hello, at - 4)) | 1 if u8(hello, 34) >= 4 else 0
    if is_client:
        used = _append_values(hello[at + 2 : at + 2 + u16(hello, at)], offers, used)
        at += 2 + u16(hello, at)
        at += 1 + u8(hello, at)
    at, extensions = at + (2 if is_client else 5), used
    while at + 4 <= hello.size and used - extensions < MAX_EXTENSIONS:
        kind, start, at = u16(hello, at), at + 4, at + 4 + u16(hello, at + 2)
        if at > hello.size or _is_grease(kind):
            continue
        value, place = hello[start:at], used
        while place > extensions and offers[place - 1] > kind:
            offers[place], place = offers[place - 1], place - 1
        offers[place], used = kind, used + 1
        if (kind == SERVER_NAME) & is_client:
            name = value[5 : 5 + min(u16(value, 3), 255)]
            for place in range(name.size):
                name[place] = lower(u8(name, place))
            found.text[0], found.text[1] = origin + start + 5, origin + start + 5 + name.size
        elif (kind == ALPN) & (0 < u8(value, 2) <= value.size - 3):
            alpn = u8(value, 3) << 8 | u8(value, 2 + u8(value, 2))
            if not is_client:
                found.text[0], found.text[1] = origin + start + 3, origin + start + 3 + u8(value, 2)
        elif kind == _SUPPORTED_VERSIONS:
            version = 0
            for place in range(int64(is_client), value.size - 1, 2):
                version = version if _is_grease(u16(value, place)) else max(version, u16(value, place))
        elif kind == _SIGNATURE_ALGORITHMS:
            algorithms = value[2:]
        found.has_shared_key |= kind == _PRE_SHARED_KEY
    found.version = version if whole or version >= _TLS_1_3 else -1
    if not (is_client and whole):
        return first
    offers[first + OFFER_VERSION], offers[first + OFFER_ALPN] = version, alpn
    offers[first + OFFER_CIPHERS] = extensions - first - OFFER_HEADER
    offers[first + OFFER_EXTENSIONS] = used - extensions
    return _append_values(algorithms, offers, used)


@subroutine
def _read_chain(chain: np.ndarray, origin: int, whole: bool, found: np.record) -> None:
    at, count = int64(3), 0
    if 6 + _u24(chain, at) <= chain.size:
        found.text[0], found.text[1] = origin + 6, origin + 6 + _u24(chain, at)
    while at + 3 < chain.size:
        at, count = at + 3 + max(_u24(chain, at), 1), count + 1
    found.chain_length = count if whole else -1


@lean_kernel
def read_handshakes(data: np.ndarray, rows: np.ndarray, handshakes: np.ndarray, offers: np.ndarray) -> int:
    """Fill `handshakes`, which starts as zeros, and give their count. It changes `data`."""
    count, used = int64(0), int64(0)
    for number in range(rows.size):
        row, last = rows[number], count + MAX_HANDSHAKES
        records = data[row.start : row.start + row.size]
        records, at = records[: _join_records(records)] if row.kind == RECORDS else records, int64(RECORD_HEADER)
        while at + HANDSHAKE_HEADER <= records.size and count < last and row.kind <= SSL2_HELLO:
            kind, start, found = u8(records, at), at + HANDSHAKE_HEADER, handshakes[count]
            at = start + _u24(records, at + 1)
            body, origin, whole = records[start:at], row.start + start, at <= records.size
            if row.kind == SSL2_HELLO:
                found.type, at = CLIENT_HELLO, records.size
            elif ((kind == CLIENT_HELLO) | (kind == SERVER_HELLO)) & (u8(body, 0) == 3) & (at - start >= 38):
                found.type, found.offer[0] = kind, 2 * used
                used = _read_hello(body, origin, whole, found, offers, used)
                found.offer[1] = 2 * used
            elif (kind == CERTIFICATE) & (_u24(body, 0) == at - start - 3) & (body.size > 6):
                found.type = kind
                _read_chain(body, origin, whole, found)
            else:
                continue
            found.time_ns, found.connection = row.time_ns, row.connection
            found.service, found.from_client, count = row.service, row.from_client, count + 1
    return count
