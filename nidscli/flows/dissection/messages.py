"""Ordered segments to messages: recognising the protocol, and following its framer through the stream."""

from collections.abc import Callable

import numpy as np

from nidscli.compiled import int64, lean_kernel, prefetch, subroutine
from nidscli.flows.dissection.growing import grown
from nidscli.flows.dissection.tracking import CLOSE, DATAGRAM, GAP, HELD_DATA
from nidscli.octets import append_bytes, pack_in_place
from nidscli.protocols.framing import CLIENT, EITHER, LOST, MAX_KEPT, NEED_MORE, SKIP, STREAM, TCP
from nidscli.protocols.parser import END, MESSAGE, Messages
from nidscli.protocols.registry import frame, probe
from nidscli.protocols.services import SERVICE_NAMES, TLS, UNKNOWN
from nidscli.protocols.tls.framer import is_hello
from nidscli.protocols.unknown import describe_start, opening_number

PROBED_SEGMENTS = 16  # of each direction; later, only those that begin a turn
_PROBED_BYTES = 16  # a stream's start is put together until a probe has this many
_OUTPUT_BYTES, _OUTPUT_MESSAGES = 1 << 25, 1 << 19  # of one lot
_LEAST_ROOM = 1 << 22
_AHEAD = 8  # segments, whose memory is fetched early
_STEP_MESSAGES = 4  # the most that one step writes

_FILL = np.dtype([(name, np.int64) for name in ("segments", "messages", "output", "buffers")])


class Framing:
    def __init__(self, deliver: Callable[[Messages], None], hashing: bool) -> None:
        self.streams = np.zeros(0, STREAM)
        self.lost = np.zeros(len(SERVICE_NAMES), np.int64)  # how often each service's framer met what it cannot read
        self._deliver, self._hashing = deliver, hashing
        self._buffers = np.zeros(0, np.uint8)  # the starts of messages that wait for more segments
        self._data, self._messages = np.empty(_OUTPUT_BYTES, np.uint8), np.empty(_OUTPUT_MESSAGES, MESSAGE)
        self._fill = np.zeros(1, _FILL)
        self._counts = np.zeros(256, np.uint8)

    @property
    def buffered_bytes(self) -> int:
        return int(self._fill["buffers"][0])

    def add(
        self, data: np.ndarray, held_data: np.ndarray, segments: np.ndarray, tracks: np.ndarray, connections: np.ndarray
    ) -> None:
        self._fill["segments"] = 0
        while not _frame_segments(
            data, held_data, segments, tracks, connections, self.streams, self._buffers, self._data, self._messages,
            self._fill, self.lost, self._counts, self._hashing,
        ):  # fmt: skip
            if self.buffered_bytes + 2 * MAX_KEPT > len(self._buffers):
                self.compact()
            else:
                self.flush()

    def flush(self) -> None:
        fill = self._fill[0]
        if fill["messages"]:
            self._deliver(Messages(self._data[: fill["output"]], self._messages[: fill["messages"]]))
            self._data = np.empty(_OUTPUT_BYTES, np.uint8)  # the messages keep the other
        fill["messages"] = fill["output"] = 0

    def compact(self) -> None:
        streams = self.streams
        rows = np.flatnonzero(streams["buffer_room"])
        rows = rows[np.argsort(streams["buffer_start"][rows])]
        sizes = streams["buffer_room"][rows] = streams["buffer_size"][rows]
        streams["buffer_start"][rows] = pack_in_place(self._buffers, streams["buffer_start"][rows], sizes)
        self._fill["buffers"] = sizes.sum()
        self._buffers = grown(self._buffers, self.buffered_bytes * 3 // 2 + _LEAST_ROOM)


@subroutine
def _write(messages: np.ndarray, fill: np.record, stream: np.record, connection: int, size: int, kind: int) -> None:
    message = messages[fill.messages]
    message.time_ns, message.offset, message.length = stream.time_ns, stream.position - stream.skip, stream.length
    message.connection, message.start, message.size = connection, fill.output, size
    message.service, message.kind, message.count = stream.service, kind, stream.count
    message.from_client, message.resumed = stream.from_client, stream.resumed
    fill.messages += 1


@subroutine
def _change_service(
    service: int, streams: np.ndarray, first: int, connection: int, messages: np.ndarray, fill: np.record
) -> None:
    """`first` is the connection's first stream."""
    for turn in range(2):
        stream = streams[first + (turn ^ (not streams[first].from_client))]
        stream.length = 0
        if (stream.service != UNKNOWN) & (stream.transport == TCP):
            _write(messages, fill, stream, connection, 0, END)
        stream.lost |= stream.skip > 0
        stream.position, stream.skip, stream.service = stream.position - stream.skip, 0, service
        stream.state, stream.count, stream.content_end, stream.searched, stream.kind = 0, 0, 0, 0, 0


@subroutine
def _join(stream: np.record, more: np.ndarray, buffers: np.ndarray, fill: np.record) -> tuple[int, int]:
    """The start and end of the stream's buffer with `more` behind it, which is not yet counted in its size."""
    start, size = int64(stream.buffer_start), int64(stream.buffer_size)
    more = more[: MAX_KEPT - size]
    if size + more.size > stream.buffer_room:
        append_bytes(buffers, fill.buffers, buffers[start : start + size])
        start, stream.buffer_start, stream.buffer_room = fill.buffers, fill.buffers, 2 * (size + more.size)
        fill.buffers += stream.buffer_room
    return start, append_bytes(buffers, start + size, more)


@subroutine
def _begin(streams: np.ndarray, first: int, connection: np.record, hashing: bool) -> None:
    for side in range(2):
        stream = streams[first + side]
        stream.transport, stream.from_client, stream.hashing = connection.transport, side == 0, hashing
        stream.client_port, stream.server_port = connection.ports[0], connection.ports[1]
        stream.opened, stream.lost, stream.resumed = connection.opened, not connection.opened, not connection.opened


@subroutine
def _swap_roles(streams: np.ndarray, first: int, connection: np.record) -> None:
    connection.swapped = True
    for side in range(2):
        stream = streams[first + side]
        stream.from_client = side == 1
        stream.client_port, stream.server_port = connection.ports[1], connection.ports[0]


@lean_kernel
def _frame_segments(
    data: np.ndarray,
    held_data: np.ndarray,
    segments: np.ndarray,
    tracks: np.ndarray,
    connections: np.ndarray,
    streams: np.ndarray,
    buffers: np.ndarray,
    output: np.ndarray,
    messages: np.ndarray,
    fills: np.ndarray,
    lost: np.ndarray,
    counts: np.ndarray,
    hashing: bool,
) -> bool:
    """False if it stopped for want of room. Each step takes bytes off a segment or a buffer, so it can go on later."""
    fill = fills[0]
    while fill.segments < segments.size:
        segment = segments[fill.segments]
        number, coming = int64(segment.stream), segments[min(fill.segments + _AHEAD, segments.size - 1)]
        prefetch(streams, int64(coming.stream))
        prefetch(streams, coming.stream ^ 1)
        prefetch(data, int64(coming.start))
        if segment.kind == CLOSE and not streams[number].buffer_size:
            number += 1
        stream, peer, first = streams[number], streams[number ^ 1], number & ~1
        if segment.position >= 0 and segment.kind != CLOSE:  # its first step
            stream.new_turn, stream.spoke_last, peer.spoke_last = peer.spoke_last, True, False
            stream.segments, segment.position = min(stream.segments + 1, 255), -1
        if (stream.skip > 0) & (segment.kind != CLOSE):
            size = min(stream.skip, segment.length)
            stream.skip, stream.new_turn, segment.length = stream.skip - size, False, segment.length - size
            segment.start, segment.captured = segment.start + size, max(segment.captured - size, 0)
            fill.segments += segment.length == 0
            continue
        if (
            (fill.messages + _STEP_MESSAGES > messages.size)
            | (fill.output + MAX_KEPT > output.size)
            | (fill.buffers + 2 * MAX_KEPT > buffers.size)
        ):
            return False
        row, buffered = int64(tracks[first >> 1].connection), int64(stream.buffer_size)
        connection = connections[row]
        if not stream.transport:
            _begin(streams, first, connection, hashing)
        if not buffered:
            stream.time_ns = segment.time_ns
            if segment.kind == CLOSE:
                _change_service(int64(UNKNOWN), streams, first, row, messages, fill)
            if (segment.kind == CLOSE) | (segment.kind == GAP):
                stream.lost, stream.resumed, stream.position = True, True, stream.position + segment.length
                fill.segments += 1
                continue

        source = held_data if segment.kind == HELD_DATA else data
        view = source[segment.start : segment.start + min(segment.captured, MAX_KEPT)]
        if buffered:
            start, end = _join(stream, view, buffers, fill)
            view = buffers[start:end]
        is_datagram = segment.kind == DATAGRAM
        stream.in_hand = buffered + segment.length
        stream.cut = is_datagram | (view.size < stream.in_hand) | (view.size == MAX_KEPT) | (segment.kind == CLOSE)
        length, keep = int64(stream.length), int64(stream.keep)
        for attempt in range(2 * (length == 0)):  # the framer, and if it is lost, that of whichever probe answers
            service, speaker = int64(stream.service), int64(EITHER)
            if attempt:
                if (stream.segments > PROBED_SEGMENTS) & (not stream.new_turn):
                    break
                service, speaker = probe(view, stream)
                if service == UNKNOWN:
                    break
            elif service == UNKNOWN:
                length = LOST
                continue
            elif (service != TLS) & (not is_datagram) & (stream.position >= stream.content_end) and is_hello(view):
                service = TLS
            if connection.service == UNKNOWN:
                connection.service = service
                if (speaker != EITHER) & (not stream.opened) & (stream.from_client != (speaker == CLIENT)):
                    _swap_roles(streams, first, connection)
            if service != stream.service:
                _change_service(service, streams, first, row, messages, fill)
            length, keep = frame(view, stream, peer)
            if (length > 0) | (length == NEED_MORE) & (not stream.cut):
                break
            length = LOST

        if length == LOST:
            if (stream.service == UNKNOWN) & (stream.segments == 1) & (stream.position == 0):
                describe_start(view, stream, connection, number & 1, counts)
            if (stream.service == UNKNOWN) & (stream.position == 0) & (stream.transport == TCP):
                connection.opening[number & 1] = opening_number(view)
            if (stream.service == UNKNOWN) & (stream.position == 0) & (view.size < _PROBED_BYTES) & (not stream.cut):
                length = NEED_MORE
            else:
                lost[stream.service] += (not stream.lost) & (view.size > 0)
                stream.lost, stream.resumed, stream.buffer_size, stream.searched = True, True, 0, 0
                # What was buffered is dropped, and the segment is tried by itself.
                stream.position += buffered if buffered else segment.length
                fill.segments += not buffered
                continue
        if length > 0:
            length = int64(segment.length) if is_datagram else length
            stream.length, stream.keep, stream.lost = length, min(keep, length), False
        if (length == NEED_MORE) | (view.size < stream.keep) & (not stream.cut):
            if not buffered:
                _join(stream, view, buffers, fill)
            stream.buffer_size, stream.searched = view.size, view.size
            fill.segments += 1
            continue

        if stream.keep != SKIP:
            kept = view[: stream.keep]
            _write(messages, fill, stream, row, kept.size, int64(stream.kind))
            fill.output, stream.resumed = append_bytes(output, fill.output, kept), False
        taken = min(length, buffered)
        stream.buffer_start, stream.buffer_room = stream.buffer_start + taken, stream.buffer_room - taken
        stream.position, stream.skip, stream.buffer_size = stream.position + length, length - taken, buffered - taken
        stream.length, stream.searched, stream.keep = 0, 0, SKIP
    return True
