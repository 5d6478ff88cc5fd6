"""Reading and copying bytes. Whatever lies past the end reads as zero, so no length can lead out of bounds."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from nidscli.compiled import int64, lean_kernel, load_unchecked, subroutine, swap_bytes


@subroutine
def u8(data: np.ndarray, at: int) -> int:
    return int64(data[np.uint64(at)]) if np.uint64(at) < np.uint64(data.size) else 0


@subroutine
def u16(data: np.ndarray, at: int) -> int:
    if 0 <= at <= data.size - 2:
        return int64(swap_bytes(load_unchecked(data, at, np.uint16)))
    return u8(data, at) << 8 | u8(data, at + 1)


@subroutine
def u32(data: np.ndarray, at: int) -> int:
    if 0 <= at <= data.size - 4:
        return int64(swap_bytes(load_unchecked(data, at, np.uint32)))
    return u8(data, at) << 24 | u8(data, at + 1) << 16 | u8(data, at + 2) << 8 | u8(data, at + 3)


@subroutine
def u64(data: np.ndarray, at: int) -> int:
    return u32(data, at) << 32 | u32(data, at + 4)


@subroutine
def little_u16(data: np.ndarray, at: int) -> int:
    return u8(data, at) | u8(data, at + 1) << 8


@subroutine
def ordered_u32(data: np.ndarray, at: int, big_endian: bool) -> int:
    word = u32(data, at)
    return word if big_endian else int64(swap_bytes(np.uint32(word)))


def pattern(text: bytes) -> np.ndarray:
    """Bytes as a global that compiled code can read."""
    return np.frombuffer(text, np.uint8)


@subroutine
def matches(data: np.ndarray, at: int, wanted: np.ndarray) -> bool:
    for place in range(wanted.size):
        if u8(data, at + place) != wanted[place]:
            return False
    return at + wanted.size <= data.size


@subroutine
def lower(byte: int) -> int:
    return byte + 32 * (65 <= byte <= 90)


@subroutine
def matches_any_case(data: np.ndarray, at: int, wanted: np.ndarray) -> bool:
    """`wanted` is text in lower case."""
    for place in range(wanted.size):  # noqa: SIM110
        if lower(u8(data, at + place)) != wanted[place]:
            return False
    return True


@intrinsic
def _memchr(typing_context: Any, address: Any, byte: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, word, integer = ir.IntType(8).as_pointer(), ir.IntType(64), ir.IntType(32)
        function = get_or_insert_function(builder.module, ir.FunctionType(pointer, [pointer, integer, word]), "memchr")
        start, wanted = builder.inttoptr(arguments[0], pointer), builder.trunc(arguments[1], integer)
        return builder.ptrtoint(builder.call(function, [start, wanted, arguments[2]]), word)

    return types.int64(types.int64, types.int64, types.int64), generate


@subroutine
def find_byte(data: np.ndarray, at: int, byte: int) -> int:
    """The offset of the first `byte` from `at` on, or the size of `data`."""
    if not 0 <= at < data.size:
        return data.size
    origin = int64(data.ctypes.data)
    found: int = _memchr(origin + at, byte, data.size - at)  # type: ignore[call-arg]
    return found - origin if found else data.size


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
    _gather(data, np.ascontiguousarray(starts, np.int64), lengths, gathered)
    return gathered, np.cumsum(lengths) - lengths


def pack_in_place(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Move these slices, which are in order, to the front of `data`. Gives where each now starts."""
    lengths = lengths.astype(np.int64)
    _gather(data, starts.astype(np.int64), lengths, data)
    return np.cumsum(lengths) - lengths


@lean_kernel
def _gather(data: np.ndarray, starts: np.ndarray, lengths: np.ndarray, gathered: np.ndarray) -> None:
    at = int64(0)
    for row in range(starts.size):
        at = append_bytes(gathered, at, data[starts[row] : starts[row] + lengths[row]])
