"""Reading and copying bytes. Whatever lies past the end reads as zero, so no length can lead out of bounds."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine


@subroutine
def u8(data: np.ndarray, at: int) -> int:
    return int64(data[np.uint64(at)]) if np.uint64(at) < np.uint64(data.size) else 0


@subroutine
def u16(data: np.ndarray, at: int) -> int:
    return u8(data, at) << 8 | u8(data, at + 1)


@subroutine
def u32(data: np.ndarray, at: int) -> int:
    return u16(data, at) << 16 | u16(data, at + 2)


@subroutine
def little_u16(data: np.ndarray, at: int) -> int:
    return u8(data, at) | u8(data, at + 1) << 8


@subroutine
def ordered_u32(data: np.ndarray, at: int, big_endian: bool) -> int:
    return u32(data, at) if big_endian else little_u16(data, at) | little_u16(data, at + 2) << 16


@subroutine
def append_bytes(target: np.ndarray, at: int, source: np.ndarray) -> int:
    """Copy as much of `source` as fits to `at`, and give the offset behind it."""
    room = target[at : at + source.size]
    for place in range(room.size):
        room[place] = source[place]
    return at + room.size


def gather_bytes(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These slices of `data` end to end, and where each now starts."""
    lengths = lengths.astype(np.int64)
    gathered = np.empty(lengths.sum(), np.uint8)
    _gather(data, np.ascontiguousarray(starts), lengths, gathered)
    return gathered, np.cumsum(lengths) - lengths


@lean_kernel
def _gather(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray, gathered: np.ndarray) -> None:
    at = int64(0)
    for row in range(starts.size):
        at = append_bytes(gathered, at, data[starts[row] : starts[row] + lengths[row]])
