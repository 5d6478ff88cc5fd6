"""Reading numbers in compiled code. Whatever lies past the end reads as zero, so no length can lead out of bounds."""

import numpy as np

from nidscli.compiled import subroutine


@subroutine
def u8(data: np.ndarray, at: int) -> int:
    return np.int64(data[np.uint64(at)]) if np.uint64(at) < np.uint64(data.size) else 0  # type: ignore[return-value]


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
