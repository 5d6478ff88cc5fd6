"""pcap and pcapng files as batches of frames."""

import struct
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nidscli.compiled import int64, lean_kernel, prefetch, subroutine
from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.formats import BYTE_ORDER_MARK, PCAP_KINDS, SECTION_BLOCK, PcapKind, detect
from nidscli.flows.streams import Stream
from nidscli.octets import gather_bytes, ordered_u32

MAX_RECORD_BYTES = 1 << 24
MAX_INTERFACES = 1 << 16  # in one section
CHUNK_BYTES = 1 << 23  # large enough to make up for the Python around each kernel
BATCH_FRAMES = 1 << 15
SECOND_NS = 1_000_000_000
_PREFETCHED_BYTES = 1 << 12
_HEADROOM = 1 << 16  # before each chunk, for the record that the last chunk ended in
_LAST_SECOND = (1 << 63) // SECOND_NS - 2
_INTERFACE_BLOCK, _OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _STATISTICS_BLOCK, _PACKET_BLOCK = 1, 2, 3, 5, 6
# Names, journal entries, secrets, custom blocks, and the process information of Apple, Hone and Sysdig.
_BLOCKS_WITHOUT_PACKETS = {4, 9, 10, 0xBAD, 0x40000BAD, 0x80000001, 0x80000002, 0x101, 0x102, *range(0x201, 0x223)}
_TIME_RESOLUTION, _TIME_OFFSET = 9, 14  # options of an interface
_DROPPED_BY_INTERFACE, _DROPPED_BY_SYSTEM = 5, 7  # options of its statistics

FRAME = np.dtype(
    [
        ("start", np.int64),  # in the batch's data
        ("time_ns", np.int64),
        ("number", np.int64),  # its place among the frames that were read from its capture
        ("sequence", np.int64),  # and among those of all captures
        ("captured", np.int32),
        ("wire", np.int32),  # its length before the snap length cut it
        ("input", np.int32),
        ("link", np.uint16),
        ("subframe", np.uint8),  # from 1 up if it stands for only one of the packets in an 802.11 A-MSDU
        ("tap", np.uint8),  # differs between captures that overlap in time
    ]
)
_INTERFACE = np.dtype([(name, np.int64) for name in ("link", "snap_length", "ticks_per_second", "offset_s")])


def copy_frames(data: np.ndarray, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same frames in a buffer of their own."""
    copies = frames.copy()
    data, copies["start"] = gather_bytes(data, frames["start"], frames["captured"])
    return data, copies


def join_frames(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Several buffers and their frames as one."""
    sizes = np.array([len(data) for data, _ in parts])
    data, frames = map(np.concatenate, zip(*parts, strict=True))
    frames["start"] += np.repeat(np.cumsum(sizes) - sizes, [len(frames) for _, frames in parts])
    return data, frames


@subroutine
def _prefetch_ahead(data: np.ndarray, at: int, length: int) -> None:
    """Only a record's length tells where the next begins, so without this each would wait for memory in turn."""
    for place in range(at + _PREFETCHED_BYTES, at + _PREFETCHED_BYTES + length, 64):
        prefetch(data, place)


@lean_kernel
def _index_pcap(
    data: np.ndarray, at: int, big_endian: bool, tick_ns: int, header: int, link: int, frames: np.ndarray
) -> tuple[int, int]:
    """Fill `frames` up to the first thing that is not a whole, sound record. Gives their count and its offset."""
    count = 0
    while count < frames.size and at + header <= data.size:
        seconds, ticks = ordered_u32(data, at, big_endian), ordered_u32(data, at + 4, big_endian)
        captured, wire = ordered_u32(data, at + 8, big_endian), ordered_u32(data, at + 12, big_endian)
        # Where files were joined end to end, a file header has no length here.
        if not 0 < max(wire, captured) <= MAX_RECORD_BYTES or at + header + captured > data.size:
            break
        frame = frames[count]
        frame.start, frame.captured, frame.wire, frame.link = at + header, captured, max(wire, captured), link
        frame.time_ns, frame.subframe = seconds * SECOND_NS + ticks * tick_ns, 0
        _prefetch_ahead(data, at, header + captured)
        at, count = at + header + captured, count + 1
    return count, at


@lean_kernel
def _index_pcapng(
    data: np.ndarray, at: int, big_endian: bool, interfaces: np.ndarray, time_ns: int, frames: np.ndarray
) -> tuple[int, int]:
    """The same for packet blocks. One without a time takes `time_ns`, that of the packet before it."""
    count = 0
    while count < frames.size:
        kind, length = ordered_u32(data, at, big_endian), ordered_u32(data, at + 4, big_endian)
        simple = kind == _SIMPLE_PACKET_BLOCK
        header = 12 if simple else 28
        number = 0 if simple else ordered_u32(data, at + 8, big_endian)
        if kind == _OLD_PACKET_BLOCK:
            number = number >> 16 if big_endian else number & 0xFFFF
        elif kind != _PACKET_BLOCK and not simple:
            break
        if length > MAX_RECORD_BYTES or at + length > data.size or number >= interfaces.size:
            break
        interface = interfaces[number]
        wire = ordered_u32(data, at + header - 4, big_endian)
        if simple:
            captured = min(wire, interface.snap_length)
        else:
            captured = ordered_u32(data, at + 20, big_endian)
            ticks = np.uint64(ordered_u32(data, at + 12, big_endian) << 32 | ordered_u32(data, at + 16, big_endian))
            rate = interface.ticks_per_second
            seconds = int64(min(ticks // np.uint64(rate), np.uint64(_LAST_SECOND))) + interface.offset_s
            rest = int64(ticks % np.uint64(rate))
            fraction = rest * SECOND_NS // rate if rate <= SECOND_NS else int64(rest / rate * SECOND_NS)
            time_ns = min(max(seconds, 0), _LAST_SECOND) * SECOND_NS + fraction
        if header + captured + 4 > length or ordered_u32(data, at + length - 4, big_endian) != length:
            break
        frame = frames[count]
        frame.start, frame.captured, frame.link, frame.time_ns = at + header, captured, interface.link, time_ns
        frame.wire, frame.subframe = min(max(wire, captured), MAX_RECORD_BYTES), 0
        _prefetch_ahead(data, at, length)
        at, count = at + length, count + 1
    return count, at


class _DamageError(Exception):
    """The place of the next record cannot be known."""


class _Parser:
    """What the headers so far have said. Kernels take the packets, and this class whatever stops them."""

    def __init__(self, account: InputAccount) -> None:
        self.account = account
        self.begun = False
        self.damage: str | None = None
        self.pcap: PcapKind | None = None  # None in a pcapng section
        self.link = self.time_ns = self.interface_count = 0
        self.order = "<"
        self.interfaces = np.zeros(8, _INTERFACE)
        self.dropped: dict[tuple[int, int], int] = {}  # by section and interface
        self.sections = 0
        self.passed_over = 0  # records other than packets
        self.borrowed_time = False  # the last batch began with a simple packet block, which has no time of its own

    def take(self, data: np.ndarray, at: int) -> tuple[np.ndarray, int]:
        """The frames from `at` on, up to a batch, and the offset of what follows them."""
        frames, filled = np.empty(BATCH_FRAMES, FRAME), 0
        try:
            while True:
                if not filled:
                    kind = int.from_bytes(data[at : at + 4].data, "big" if self.order == ">" else "little")
                    self.borrowed_time = not self.pcap and kind == _SIMPLE_PACKET_BLOCK
                count, at = self._index(data, at, frames[filled:])
                filled += count
                if filled == BATCH_FRAMES or not (length := self._pass_over(data[at:].data)):
                    break
                at, self.passed_over = at + length, self.passed_over + 1
        except _DamageError as damage:
            self.damage = str(damage)
        return frames[:filled], at

    def _index(self, data: np.ndarray, at: int, frames: np.ndarray) -> tuple[int, int]:
        if not self.begun:
            return 0, at
        if self.pcap:
            return _index_pcap(data, at, *self.pcap, self.link, frames)
        interfaces = self.interfaces[: self.interface_count]
        count, at = _index_pcapng(data, at, self.order == ">", interfaces, self.time_ns, frames)
        if count:
            self.time_ns = int(frames["time_ns"][count - 1])
        return count, at

    def _pass_over(self, rest: memoryview) -> int:
        """The length of what `rest` starts with, once taken in; 0 if it is not all there."""
        if len(rest) < 12:
            return 0
        container = detect(bytes(rest[:4]))
        if container == "pcap":
            return self._pcap_header(rest)
        if container == "pcapng" or not self.pcap:
            return self._block(rest, opens_section=container == "pcapng")
        if len(rest) < self.pcap.record_header:
            return 0
        seconds, _, captured, wire = struct.unpack_from(f"{self.order}4I", rest)
        if max(captured, wire) > MAX_RECORD_BYTES:
            raise _DamageError(f"a packet claims {max(captured, wire):,} bytes, and the limit is {MAX_RECORD_BYTES:,}")
        if captured or wire:
            return 0
        if not seconds:
            raise _DamageError("a packet has no length")
        self.account.units += 1
        self.account.skip("empty frame")
        return self.pcap.record_header

    def _pcap_header(self, rest: memoryview) -> int:
        if len(rest) < 24:
            return 0
        self.pcap = PCAP_KINDS[bytes(rest[:4])]
        self.order = ">" if self.pcap.big_endian else "<"
        self.link = struct.unpack_from(f"{self.order}I", rest, 20)[0] & 0xFFFF  # the other bits describe checksums
        self.begun = True
        return 24

    def _block(self, rest: memoryview, opens_section: bool) -> int:
        if opens_section:
            self.order = ">" if rest[8:12] == BYTE_ORDER_MARK.to_bytes(4) else "<"
        kind, length, mark = struct.unpack_from(f"{self.order}3I", rest)
        if kind == SECTION_BLOCK and mark != BYTE_ORDER_MARK:
            raise _DamageError("a section has no byte order")
        if not 12 <= length <= MAX_RECORD_BYTES:
            raise _DamageError(f"a block claims {length:,} bytes, and the limits are 12 and {MAX_RECORD_BYTES:,}")
        if len(rest) < length:
            return 0
        if rest[length - 4 : length] != rest[4:8]:
            raise _DamageError("the two lengths of a block differ")
        body = rest[8 : length - 4]
        if kind == SECTION_BLOCK:
            self.begun, self.pcap, self.interface_count, self.sections = True, None, 0, self.sections + 1
        elif kind == _INTERFACE_BLOCK:
            self._interface(body)
        elif kind == _STATISTICS_BLOCK:
            options = dict(self._options(body[12:]))
            values = [options.get(code, b"") for code in (_DROPPED_BY_INTERFACE, _DROPPED_BY_SYSTEM)]
            counts = [struct.unpack(f"{self.order}Q", value)[0] for value in values if len(value) == 8]
            if mark < self.interface_count:
                self.dropped[self.sections, mark] = sum(count for count in counts if count < 1 << 63)
        elif kind not in _BLOCKS_WITHOUT_PACKETS:
            self.account.units += 1
            self.account.lose("damaged or unknown pcapng block", advice="Such a block may hold packets.")
        return length

    def _interface(self, body: memoryview) -> None:
        if len(body) < 8:
            raise _DamageError("the description of an interface is too short")
        if self.interface_count == MAX_INTERFACES:
            raise _DamageError(f"a section has more than {MAX_INTERFACES:,} interfaces")
        link, _, snap_length = struct.unpack_from(f"{self.order}HHI", body)
        ticks_per_second, offset_s = 1_000_000, 0
        for code, value in self._options(body[8:]):
            if code == _TIME_RESOLUTION and len(value) == 1:
                ticks_per_second = min((2 if value[0] & 0x80 else 10) ** (value[0] & 0x7F), 1 << 62)
            elif code == _TIME_OFFSET and len(value) == 8:
                offset_s = min(max(struct.unpack(f"{self.order}q", value)[0], -_LAST_SECOND), _LAST_SECOND)
        if self.interface_count == len(self.interfaces):
            self.interfaces = np.tile(self.interfaces, 2)
        self.interfaces[self.interface_count] = link, snap_length or MAX_RECORD_BYTES, ticks_per_second, offset_s
        self.interface_count += 1

    def _options(self, options: memoryview) -> Iterator[tuple[int, memoryview]]:
        while len(options) >= 4 and any(options[:2]):
            code, length = struct.unpack_from(f"{self.order}HH", options)
            yield code, options[4 : 4 + length]
            options = options[4 + length + -length % 4 :]


def _chunks(stream: Stream, size: int) -> Iterator[np.ndarray]:
    """The content in pieces, each behind _HEADROOM spare bytes. Damage is raised after all that precedes it."""
    spare: list[memoryview] = []  # memory that no batch uses any more. Fresh pages cost as much as the reading
    filled = _HEADROOM + size
    while filled == _HEADROOM + size:
        if mapped := stream.read_mapped(size, _HEADROOM):
            yield np.frombuffer(mapped, np.uint8)
            continue
        memory = spare.pop() if spare else np.empty(_HEADROOM + size, np.uint8).data
        buffer, filled = np.frombuffer(memory, np.uint8), _HEADROOM
        weakref.finalize(buffer, spare.append, memory)
        try:
            while filled < len(buffer) and (count := stream.readinto1(buffer[filled:].data)):
                filled += count
        except InputError:
            yield buffer[:filled]
            raise
        yield buffer[:filled]


class FrameRun(NamedTuple):
    data: np.ndarray
    frames: np.ndarray  # FRAME
    place: range  # in the file, if it holds nothing but packets, so that a later pass may leave it out
    borrowed_time: bool  # its first frame has the time of the last one before it


def read_frames(stream: Stream, account: InputAccount, chunk_bytes: int) -> Iterator[FrameRun]:
    """The frames, a batch at a time. They and whatever goes unread are counted in `account`."""
    parser, rest, offset, problem = _Parser(account), np.zeros(0, np.uint8), 0, None
    try:
        for chunk in _chunks(stream, chunk_bytes):
            if len(rest) <= _HEADROOM:
                data = chunk[_HEADROOM - len(rest) :]
                data[: len(rest)] = rest
            else:
                data = np.concatenate([rest, chunk[_HEADROOM:]])
            at, full = 0, True
            while full:
                start, passed_over = offset + at, parser.passed_over
                frames, at = parser.take(data, at)
                full = len(frames) == BATCH_FRAMES
                if len(frames):
                    plain = parser.passed_over == passed_over and not stream.compression
                    account.units += len(frames)
                    yield FrameRun(data, frames, range(start, offset + at) if plain else range(0), parser.borrowed_time)
            rest, offset = data[at:], offset + at
            if parser.damage:
                problem = f"it is damaged at byte {offset:,} ({parser.damage})"
                break
        if len(rest) and not problem:
            problem = f"it is cut short, inside the {'packet' if parser.begun else 'header'} at byte {offset:,}"
    except InputError as damage:
        problem = damage.cause
    if not parser.begun:
        raise InputError(account.path, problem or "it is empty")
    if problem:
        account.problems.append(f"{problem}; only what comes before was read")
    if dropped := sum(parser.dropped.values()):
        account.notes.append(f"the program that wrote it reports dropped packets: {dropped:,}")
