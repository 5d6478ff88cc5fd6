"""Packets to segments of connections, and the shape of each connection's dialogue.

Until it carries data, a connection costs only the 16 bytes that every conversation has. Nothing here reads a payload,
so a snap length changes nothing.
"""

import numpy as np

from nidscli.compiled import int64, lean_kernel, prefetch, subroutine
from nidscli.flows.table import ACK, FIN, ICMP, ICMPV6, IDLE_TIMEOUT_MS, RST, SYN, TCP, UDP
from nidscli.octets import u8, u32

IDLE_NS = IDLE_TIMEOUT_MS * 1_000_000
PAUSE_NS = 1_000_000_000
LISTED_MESSAGES = 16
_WINDOW = 1 << 24  # a sequence number further off than this starts the count anew
_EPHEMERAL_PORTS = 32768
_AHEAD = 16  # packets, whose memory is fetched early
_LARGEST = (1 << 31) - 1

# By conversation, which is a five-tuple. Pairs are by the sender's number.
HANDSHAKE = np.dtype(
    [
        ("slot", np.int32),  # of its current connection, plus one
        ("first_sequence", np.uint32, 2),
        ("seen", np.uint8, 2),
        ("client", np.uint8),
        ("unused", np.uint8),
    ]
)
# A live connection. Pairs are by side, of which 0 is the end first taken for the client.
TRACK = np.dtype(
    [
        ("last_ns", np.int64),
        ("highest", np.int64, 2),  # position in the stream
        ("first_sequence", np.int64, 2),  # of position 0
        ("connection", np.int32),
        ("conversation", np.int32),
        ("run", np.int32),  # the row of the message that is being said, or -1 past the listed ones
        ("anchored", np.uint8, 2),  # `first_sequence` is known
        ("client", np.uint8),  # the sender of side 0
        ("speaker", np.uint8),  # the side that sent new data last
        ("closed", np.uint8),  # a bit for each side
        ("live", np.bool_),
        ("replaced", np.bool_),  # by a later connection of its conversation
        ("is_tcp", np.bool_),
    ],
    align=True,
)
RUN = np.dtype([(name, np.int32) for name in ("connection", "rank", "bytes", "pause_ms")])
SEGMENT = np.dtype(
    [
        ("time_ns", np.int64),
        ("position", np.int64),
        ("acknowledged", np.int64),  # the position in the peer's stream, or -1
        ("stream", np.int32),  # twice the slot, plus the side
        ("start", np.int32),
        ("captured", np.int32),
        ("length", np.int32),
        ("kind", np.int32),
    ],
    align=True,
)
DATAGRAM, DATA, HELD_DATA, GAP, STOP_WAITING, CLOSE = range(6)  # kinds of segment
_HEADER = np.dtype([(name, np.int32) for name in ("packet", "start", "length", "sequence", "acknowledged")])


@subroutine
def _distance(sequence: int, origin: int) -> int:
    return (sequence - origin + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


@subroutine
def _sender_serves(packet: np.record) -> bool:
    """A guess, for when no handshake tells."""
    source, destination = packet.src_port, packet.dst_port
    if packet.protocol == TCP:
        return (source < destination) & ((source < 1024) | (source < _EPHEMERAL_PORTS <= destination))
    if packet.protocol == UDP:
        return source < 1024 <= destination
    return (packet.icmp >> 8 == 0) | (packet.icmp >> 8 == 129)


@subroutine
def _is_ping(packet: np.record) -> bool:
    kind = packet.icmp >> 8
    if packet.protocol == ICMP:
        return (kind == 0) | (kind == 8)
    return (packet.protocol == ICMPV6) & ((kind == 128) | (kind == 129))


@subroutine
def _note_syn(handshake: np.record, tracks: np.ndarray, sender: int, sequence: int, flags: int) -> None:
    if handshake.seen[sender] and handshake.first_sequence[sender] == sequence:
        return  # sent again
    if handshake.slot:
        track = tracks[handshake.slot - 1]
        side = sender ^ track.client
        if track.anchored[side] and track.first_sequence[side] != sequence:
            track.replaced, handshake.slot = True, 0
            handshake.seen[1 - sender] = False
    handshake.first_sequence[sender], handshake.seen[sender] = sequence, True
    handshake.client = sender ^ (flags & ACK != 0)


@subroutine
def _note_end(track: np.record, connection: np.record, side: int, sequence: int, flags: int) -> None:
    track.closed |= 3 if flags & RST else 1 << side
    if track.anchored[side] and not flags & RST:
        highest = track.highest[side]
        connection.end_position[side] = highest + _distance(sequence, track.first_sequence[side] + highest)


@subroutine
def _note_data(
    track: np.record, connection: np.record, side: int, size: int, time_ns: int, runs: np.ndarray, run_count: int
) -> int:
    """Count new bytes towards the dialogue. Gives the new count of `runs`."""
    rank, pause_ns = int64(connection.messages[0]) + connection.messages[1], max(time_ns - track.last_ns, 0)
    if (rank == 0) | (side != track.speaker) | (pause_ns >= PAUSE_NS):
        connection.messages[side] += 1
        connection.turns_after_pause[side] += pause_ns >= PAUSE_NS
        track.run, track.speaker = -1, side
        if rank < LISTED_MESSAGES:
            run, track.run = runs[run_count], run_count
            run.connection, run.rank, run.bytes = track.connection, rank, 0
            run.pause_ms = min(pause_ns // 1_000_000, _LARGEST)
            run_count += 1
    if track.run >= 0:
        total = min(abs(int64(runs[track.run].bytes)) + size, _LARGEST)
        runs[track.run].bytes = -total if side else total
    connection.bytes[side] += size
    track.last_ns = time_ns
    return run_count


def read_headers(data: np.ndarray, packets: np.ndarray) -> np.ndarray:
    """The packets that carry data, or open or close a connection."""
    headers = np.empty(len(packets) + 1, _HEADER)
    return headers[: _read_headers(data, packets, headers)]


@lean_kernel
def _read_headers(data: np.ndarray, packets: np.ndarray, headers: np.ndarray) -> int:
    count = int64(0)
    for row in range(packets.size):
        prefetch(data, packets[min(row + _AHEAD, packets.size - 1)].transport_start + 4)
        packet, header = packets[row], headers[count]
        at, is_tcp, is_udp = int64(packet.transport_start), packet.protocol == TCP, packet.protocol == UDP
        size, word = max(u8(data, at + 12) >> 4 << 2, 20) if is_tcp else 8, u32(data, at + 4)
        length = packet.wire_end - at - size
        header.length = min(length, (word >> 16) - 8) if is_udp & (word >> 16 >= 8) else length
        header.packet, header.start, header.sequence, header.acknowledged = row, at + size, word, u32(data, at + 8)
        is_readable = (is_tcp | is_udp | _is_ping(packet)) & (at + (14 if is_tcp else 8) <= packet.end)
        count += is_readable & ((header.length > 0) | (packet.tcp_flags & (SYN | FIN | RST) != 0))
    return count


@lean_kernel
def track_packets(
    headers: np.ndarray,
    frames: np.ndarray,
    packets: np.ndarray,
    addresses: np.ndarray,
    conversations: np.ndarray,
    senders: np.ndarray,
    handshakes: np.ndarray,
    tracks: np.ndarray,
    free_slots: np.ndarray,
    connections: np.ndarray,
    connection_count: int,
    runs: np.ndarray,
    run_count: int,
    segments: np.ndarray,
) -> tuple[int, int, int]:
    """Gives the counts of segments, connections and runs. New connections take `free_slots` in order."""
    count, taken = int64(0), int64(0)
    for number in range(headers.size):
        header = headers[number]
        row, length = int64(header.packet), int64(header.length)
        packet = packets[row]
        is_tcp, flags = packet.protocol == TCP, int64(packet.tcp_flags)
        handshake, sender, time_ns = handshakes[conversations[row]], int64(senders[row]), frames[packet.frame].time_ns
        sequence = header.sequence + (flags & SYN != 0) & 0xFFFFFFFF
        if flags & SYN:
            _note_syn(handshake, tracks, sender, sequence, flags)
        if handshake.slot:
            track = tracks[handshake.slot - 1]
            if (not is_tcp or track.closed == 3) and time_ns - track.last_ns >= IDLE_NS and length > 0:
                track.replaced, handshake.slot = True, 0
                handshake.seen[0], handshake.seen[1] = False, False
            elif flags & (FIN | RST) and (length <= 0 or flags & RST):
                _note_end(track, connections[track.connection], sender ^ track.client, sequence, flags)
        if length <= 0 or flags & RST:
            continue

        if not handshake.slot:
            handshake.slot = free_slots[taken] + 1
            track, connection = tracks[handshake.slot - 1], connections[connection_count]
            connection.opened = handshake.seen[0] | handshake.seen[1]
            side = sender ^ handshake.client if connection.opened else int64(_sender_serves(packet))
            for half in range(2):
                connection.addresses[side, half] = addresses[row, 0, half]
                connection.addresses[1 - side, half] = addresses[row, 1, half]
                connection.printable[half], connection.entropy[half] = np.nan, np.nan
            connection.ports[side], connection.ports[1 - side] = packet.src_port, packet.dst_port
            connection.transport, connection.vlan_id, connection.time_ns = packet.protocol, packet.vlan_id, time_ns
            track.connection, track.conversation, track.client = connection_count, conversations[row], sender ^ side
            track.live, track.is_tcp, track.last_ns = True, is_tcp, time_ns
            taken, connection_count = taken + 1, connection_count + 1
        track = tracks[handshake.slot - 1]
        side, segment = sender ^ track.client, segments[count]
        position, acknowledged = track.highest[side], int64(-1)
        if is_tcp:
            if not track.anchored[side]:
                known = handshake.seen[sender] and 0 <= _distance(sequence, handshake.first_sequence[sender]) < _WINDOW
                track.first_sequence[side] = handshake.first_sequence[sender] if known else sequence
                track.anchored[side] = True
            ahead = _distance(sequence, track.first_sequence[side] + position)
            if abs(ahead) > _WINDOW:
                ahead, track.first_sequence[side] = 1, sequence - position - 1 & 0xFFFFFFFF
            position += ahead
            if track.anchored[1 - side] and flags & ACK:
                highest = track.highest[1 - side]
                ahead = _distance(header.acknowledged, track.first_sequence[1 - side] + highest)
                acknowledged = highest + ahead if abs(ahead) <= _WINDOW else -1
        if position + length > track.highest[side]:
            size, track.highest[side] = position + length - track.highest[side], position + length
            run_count = _note_data(track, connections[track.connection], side, size, time_ns, runs, run_count)
        if flags & FIN:
            _note_end(track, connections[track.connection], side, sequence + length, flags)
        segment.time_ns, segment.position, segment.acknowledged = time_ns, position, acknowledged
        segment.stream, segment.kind = 2 * (handshake.slot - 1) + side, DATA if is_tcp else DATAGRAM
        segment.start, segment.length = header.start, length
        segment.captured = min(max(packet.end - header.start, 0), length)
        count += 1
    return count, connection_count, run_count
