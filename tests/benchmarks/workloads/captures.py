"""Captures of other shapes, made from one capture. Each function gives the content in pieces."""

import struct

import numpy as np
from isal import igzip

from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.merging import read_pieces
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.streams import Source
from tests.flows.captures.builders import SECOND, START_NS, fragments, pcap

ETHERNET, HEADER_BYTES = 1, 54
PREFIX = bytes.fromhex("20010db8") + bytes(8)


def pieces(path):
    return read_pieces(Source(str(path)), InputAccount(path=str(path)))


def rewritten(path, change):
    """A pcap in which each Ethernet frame of IPv4 is replaced by the frames that `change` gives."""
    yield pcap([], link=ETHERNET)
    for piece in pieces(path):
        data, frames = piece.data.tobytes(), piece.frames[["start", "captured", "time_ns"]].tolist()
        changed = [(ns - START_NS, new) for at, size, ns in frames for new in change(data[at : at + size], ns)]
        yield pcap(changed)[24:]


def as_ipv6(frame, _):
    header = struct.pack("!HIHBB", 0x86DD, 6 << 28, len(frame) - 34, frame[23], 64)
    return [frame[:12] + header + PREFIX + frame[26:30] + PREFIX + frame[30:34] + frame[34:]]


def as_fragments(frame, time_ns):
    if frame[23] != 17 or len(frame) < 600:
        return [frame]
    return [frame[:14] + piece for piece in fragments(frame[14:], 552, time_ns // 1000 % 65536)]


def as_pcapng(path):
    writer = PcapngWriter()
    for piece in pieces(path):
        yield from writer.encode(piece.data, piece.frames)


def as_gzip(path):
    with path.open("rb") as file:
        while block := file.read(1 << 26):
            yield igzip.compress(block)


def first_packets(path, count):
    piece = next(pieces(path))
    return PcapngWriter().encode(piece.data, piece.frames[:count])


def repeated_headers(path, hours):
    """The same hour of traffic again and again, cut to its headers."""
    writer = PcapngWriter()
    for hour in range(hours):
        for piece in pieces(path):
            piece.frames["time_ns"] += hour * 3700 * SECOND
            piece.frames["captured"] = HEADER_BYTES
            yield from writer.encode(piece.data, piece.frames)


def tiled(paths, size):
    """The Ethernet captures among `paths`, one after another and then over again, up to `size` bytes."""
    tiles = [next(pieces(path), None) for path in paths]
    tiles = [tile for tile in tiles if tile and (tile.frames["link"] == ETHERNET).all()]
    tiles = [tile for tile in tiles if np.ptp(tile.frames["time_ns"]) < 600 * SECOND]
    writer, clock_ns = PcapngWriter(), START_NS
    while size > 0:
        for tile in tiles:
            tile.frames["time_ns"] += clock_ns - tile.frames["time_ns"].min()
            clock_ns = tile.frames["time_ns"].max() + SECOND
            for content in writer.encode(tile.data, tile.frames):
                size -= len(content)
                yield content
