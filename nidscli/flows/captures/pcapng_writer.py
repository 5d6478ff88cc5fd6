"""Frames as the blocks of a pcapng file."""

import struct

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.captures.formats import BYTE_ORDER_MARK, SECTION_BLOCK
from nidscli.octets import append_bytes

_BLOCK_HEADER = 28


class PcapngWriter:
    """Gives the bytes of one file, piece by piece, with an interface for each link type and times in nanoseconds."""

    def __init__(self) -> None:
        self._links: list[int] = []

    def encode(self, data: np.ndarray, frames: np.ndarray) -> list[memoryview]:
        headers = b"" if self._links else struct.pack("=3I2HqI", SECTION_BLOCK, 28, BYTE_ORDER_MARK, 1, 0, -1, 28)
        interfaces = np.empty(len(frames), np.int64)
        for link in np.unique(frames["link"]).tolist():
            if link not in self._links:
                self._links.append(link)
                headers += struct.pack("=2I2HI2HB3x2I", 1, 32, link, 0, 0, 9, 1, 9, 0, 32)  # option 9: 10^-9 s
            interfaces[frames["link"] == link] = self._links.index(link)
        return [memoryview(headers), _blocks(data, frames, interfaces).data]


def _blocks(data: np.ndarray, frames: np.ndarray, interfaces: np.ndarray) -> np.ndarray:
    lengths = _BLOCK_HEADER + (frames["captured"].astype(np.int64) + 3 & ~3) + 4
    blocks = np.empty(lengths.sum(), np.uint8)
    _fill_blocks(data, frames, interfaces, blocks, blocks.view(np.uint32))
    return blocks


@lean_kernel
def _fill_blocks(
    data: np.ndarray, frames: np.ndarray, interfaces: np.ndarray, blocks: np.ndarray, words: np.ndarray
) -> None:
    at = 0  # in words
    for row in range(frames.size):
        frame = frames[row]
        size = 8 + (frame.captured + 3) // 4
        words[at + size - 2] = 0  # the padding
        words[at], words[at + 1], words[at + 2], words[at + size - 1] = 6, 4 * size, interfaces[row], 4 * size
        words[at + 3], words[at + 4] = frame.time_ns >> 32, frame.time_ns & 0xFFFFFFFF
        words[at + 5], words[at + 6] = frame.captured, frame.wire
        append_bytes(blocks, 4 * at + _BLOCK_HEADER, data[frame.start : frame.start + frame.captured])
        at += size
