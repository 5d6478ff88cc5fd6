"""ASN.1's basic encoding, as far as Kerberos and LDAP use it. The libraries refuse a message that was cut short."""

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import u8

INTEGER, SEQUENCE = 0x02, 0x30
MAX_ELEMENTS = 32


@subroutine
def content_span(data: np.ndarray, at: int) -> tuple[int, int]:
    """`span`, for framers. An impossible length ends before it starts."""
    size, start = u8(data, at + 1), at + 2
    if size < 128:
        return start, start + size
    if not 0x81 <= size <= 0x84:
        return start, int64(0)
    length = int64(0)
    for place in range(size & 7):
        length = length << 8 | u8(data, start + place)
    return start + (size & 7), start + (size & 7) + length


def span(data: bytes, at: int) -> tuple[int, int]:
    """Where the content of the element at this offset starts and ends, which may be past the end of `data`."""
    size = data[at + 1]
    if size < 128:
        return at + 2, at + 2 + size
    start = at + size - 126
    return start, start + int.from_bytes(data[at + 2 : start])


def content(data: bytes, at: int) -> bytes:
    start, end = span(data, at)
    if end > len(data):
        raise ValueError("cut short")
    return data[start:end]


def integer(data: bytes, at: int) -> int:
    return int.from_bytes(content(data, at)[:8], signed=True)


def elements(data: bytes, at: int) -> list[int]:
    """Where the first elements inside this one start."""
    at, end = span(data, at)
    end, found = min(end, len(data) - 1), list[int]()
    while at < end and len(found) < MAX_ELEMENTS:
        found.append(at)
        at = span(data, at)[1]
    return found


def fields(data: bytes, at: int) -> dict[int, int]:
    """Where the value of each explicitly tagged field of a sequence starts, by its tag's number."""
    at, end = span(data, at)
    found: dict[int, int] = {}
    if end >= len(data):
        end = len(data) - 1
    while at < end and (number := data[at] & 31) not in found:
        if (size := data[at + 1]) < 128:  # most are short, and a call costs as much as all the rest
            found[number] = at + 2
            at += size + 2
        else:
            found[number], at = span(data, at)
    return found
