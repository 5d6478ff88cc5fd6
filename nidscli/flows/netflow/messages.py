"""Where an export message ends (RFC 3954 for v9, RFC 7011 for IPFIX, sFlow), and whether bytes are one."""

from dataclasses import dataclass

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.octets import u8, u16, u32

NOT_EXPORT, SFLOW, V5, V9, IPFIX = 0, -1, 5, 9, 10
V5_HEADER, V9_HEADER, IPFIX_HEADER, SET_HEADER, V5_RECORD = 24, 20, 16, 4, 48
FIRST_DATA_SET = 256
MAX_MESSAGE = 65_535
BROKEN, CUT_SHORT = 0, -1


@dataclass(frozen=True)
class Datagrams:
    """UDP payloads from a capture, as slices of `data`."""

    data: np.ndarray  # uint8
    start: np.ndarray
    length: np.ndarray
    exporter: np.ndarray  # the sender's address, as in addresses.py
    port: np.ndarray  # the sender's port
    time_ms: np.ndarray
    lost: np.ndarray  # bytes past `length` that the snap length cut off


@lean_kernel
def message_length(data: np.ndarray, start: int, end: int) -> int:
    """The length of the message at `start`; CUT_SHORT if it runs past `end`, BROKEN if it is none."""
    if end - start < SET_HEADER:
        return BROKEN
    version, size = u16(data, start), u16(data, start + 2)
    if version == 0:
        return _sflow_length(data, start, end)
    if version == V5:
        length = V5_HEADER + size * V5_RECORD
        return BROKEN if size == 0 or length > MAX_MESSAGE else length if length <= end - start else CUT_SHORT
    if version == V9:
        at, limit, templates = start + V9_HEADER, start + MAX_MESSAGE, 0
    elif version == IPFIX and size >= IPFIX_HEADER:
        at, limit, templates = start + IPFIX_HEADER, start + size, 2
    else:
        return BROKEN
    while at + SET_HEADER <= min(end, limit):
        set_id, length = u16(data, at), u16(data, at + 2)
        if length < SET_HEADER or (set_id < FIRST_DATA_SET and not templates <= set_id <= templates + 1):
            break  # v9 states no length: it ends at what cannot be a set, such as the next header
        at += length
    if at > limit:
        return BROKEN
    if version == V9:
        return CUT_SHORT if at > end else at - start if at > start + V9_HEADER or size == 0 else BROKEN
    if at > end or (limit > end and at + SET_HEADER > end):
        return CUT_SHORT
    return size if limit <= end and _is_padding(data, at, limit) else BROKEN


@subroutine
def _is_padding(data: np.ndarray, start: int, end: int) -> bool:
    while start < end and u8(data, start) == 0:
        start += 1
    return start >= end


@subroutine
def sflow_samples_start(data: np.ndarray, start: int) -> int:
    """Behind the header, which ends with their number. Only version 5 numbers the parts of an agent."""
    return start + (24 if u32(data, start + 4) == 1 else 36) + 4 * (u32(data, start) == 5)


@subroutine
def _has_sflow_header(data: np.ndarray, start: int, end: int) -> bool:
    return 1 <= u32(data, start + 4) <= 2 and sflow_samples_start(data, start) <= end


@subroutine
def _sflow_length(data: np.ndarray, start: int, end: int) -> int:
    if u32(data, start) != 5 or not _has_sflow_header(data, start, end):
        return BROKEN
    at, limit = sflow_samples_start(data, start), start + MAX_MESSAGE
    samples = u32(data, at - 4)
    while samples and at + 8 <= min(end, limit):
        samples, at = samples - 1, at + 8 + u32(data, at + 4)
    return BROKEN if at + 8 * samples > limit else CUT_SHORT if samples or at > end else at - start


@subroutine
def _is_old_sflow(data: np.ndarray, start: int, end: int) -> bool:
    """Its samples state no length."""
    at = sflow_samples_start(data, start)
    is_old = (u32(data, start) == 2) | (u32(data, start) == 4)
    return is_old and _has_sflow_header(data, start, end) and 1 <= u32(data, at - 4) <= 64 and 1 <= u32(data, at) <= 2


@lean_kernel
def export_kind(data: np.ndarray, start: int, length: int, lost: int) -> int:
    """V5, V9, IPFIX or SFLOW if this UDP payload is just one well-formed message, and otherwise NOT_EXPORT.

    `lost` more bytes were sent than the capture kept.
    """
    if start < 0 or length < (V5_HEADER if lost else IPFIX_HEADER) or start + length > len(data) or u8(data, start):
        return NOT_EXPORT
    data, end = data[: start + length], start + length + lost  # so what was lost reads as padding
    if _is_old_sflow(data, start, end):
        return SFLOW
    used = message_length(data, start, end)
    if used <= 0 or not _is_padding(data, start + used, end):
        return NOT_EXPORT
    return u16(data, start) or SFLOW
