"""Which IP fragments make one datagram, and that datagram as one packet."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.captures.decode import PacketBatch, decode
from nidscli.flows.captures.frames import FRAME, SECOND_NS
from nidscli.flows.captures.layers import LINK, RAW_IP
from nidscli.flows.captures.numbering import Numbering
from nidscli.octets import append_bytes, u32

# A datagram waits this long for its missing fragments.
WAIT_NS = 60 * SECOND_NS
WAIT_FRAMES = 1 << 16
# Port mirrors repeat packets. A copy may follow this many frames after its datagram is whole.
COPY_FRAMES = 256
IPV6_HEADER = 40
_RECENT_FRAGMENTS = 16  # how far back a fragment's original is sought

# A fragment's payload. `size` is its IP length, and `share` the bytes that its frame counts for.
PIECE = np.dtype(
    [(name, np.int64) for name in ("time_ns", "sequence", "start", "identity")]
    + [(name, np.int32) for name in ("captured", "offset", "length", "size", "share")]
    + [("vlan_id", np.uint16), ("protocol", np.uint8), ("depth", np.uint8), ("is_last", np.bool_)],
    align=True,
)

# `first` and `head` are rows of pieces; `open_until` is the last frame at which another may join.
DATAGRAM = np.dtype([(name, np.int64) for name in ("first", "head", "received", "total", "open_until")])


def group_pieces(data: np.ndarray, pieces: np.ndarray, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The DATAGRAMs of `pieces`, which are in order of arrival, and the number of each piece's datagram."""
    hosts = Numbering().add(addresses.reshape(-1, 2)).view(np.uint64)  # a source and a destination in each
    keys = Numbering().add(np.stack([hosts, pieces["identity"].view(np.uint64)], axis=1))
    datagrams, numbers = np.empty(len(pieces), DATAGRAM), np.empty(len(pieces), np.int64)
    count = _group(data, pieces, keys, np.argsort(keys, kind="stable"), datagrams, numbers)
    return datagrams[:count], numbers


@subroutine
def _is_copy(data: np.ndarray, piece: np.recarray, other: np.recarray) -> bool:
    mine, theirs = data[: piece.start + piece.captured], data[: other.start + other.captured]
    same_start = u32(mine, piece.start) == u32(theirs, other.start)
    return (piece.offset == other.offset) & (piece.length == other.length) & same_start


@lean_kernel
def _group(
    data: np.ndarray,
    pieces: np.ndarray,
    keys: np.ndarray,
    order: np.ndarray,
    datagrams: np.ndarray,
    numbers: np.ndarray,
) -> int:
    count, begun, whole = 0, 0, False
    for place in range(order.size):
        row = order[place]
        piece, joins, copied = pieces[row], False, False
        if place and keys[row] == keys[order[place - 1]]:
            datagram = datagrams[count - 1]
            if piece.sequence <= datagram.open_until and abs(piece.time_ns - pieces[datagram.first].time_ns) <= WAIT_NS:
                # After a whole datagram, the same first fragment is a new one unless it follows at once.
                reach = 1 if whole & (piece.offset == 0) else _RECENT_FRAGMENTS
                for earlier in range(max(begun, place - reach), place):
                    copied |= _is_copy(data, piece, pieces[order[earlier]])
                # Identifications are reused, and some senders use just one.
                joins = copied | ((not whole) & ((piece.offset > 0) | (datagram.head < 0)))
        if not joins:
            count, begun, whole = count + 1, place, False
            datagram = datagrams[count - 1]
            datagram.first, datagram.head, datagram.received, datagram.total = row, -1, 0, -1
            datagram.open_until = piece.sequence + WAIT_FRAMES
        numbers[row], datagram = count - 1, datagrams[count - 1]
        if not copied:
            datagram.received += piece.length
            datagram.head = row if piece.offset == 0 else datagram.head
            datagram.total = piece.offset + piece.length if piece.is_last else datagram.total
            whole = (datagram.head >= 0) & (0 <= datagram.total <= datagram.received)
            datagram.open_until = piece.sequence + COPY_FRAMES if whole else datagram.open_until
    return count


def decode_datagrams(
    data: np.ndarray, pieces: np.ndarray, addresses: np.ndarray, datagrams: np.ndarray, numbers: np.ndarray
) -> tuple[PacketBatch, np.ndarray]:
    """What `decode` makes of each datagram. IPv4 addresses are mapped into IPv6, so one kind of header serves."""
    leaders = np.where(datagrams["head"] < 0, datagrams["first"], datagrams["head"])
    lengths = np.minimum(np.maximum(datagrams["total"], datagrams["received"]), 0xFFFF)
    headers = np.zeros((len(datagrams), 5), ">u8")
    headers[:, 0] = 6 << 60 | lengths << 16 | pieces["protocol"][leaders].astype(np.int64) << 8
    headers[:, 1:] = addresses.take(leaders, axis=0).reshape(-1, 4)
    joined = np.empty(headers.nbytes + pieces["captured"].sum(), np.uint8)
    frames = np.zeros(len(datagrams), FRAME)
    frames["wire"], frames["link"] = IPV6_HEADER + lengths, RAW_IP - LINK
    order = np.argsort(numbers << 16 | pieces["offset"], kind="stable")
    size = _join(data, pieces, numbers, order, headers.view(np.uint8).reshape(-1), frames, joined)
    whole, endings = decode(joined[:size], frames)
    packets = whole.packets
    packets["vlan_id"] = np.where(packets["vlan_id"], packets["vlan_id"], pieces["vlan_id"][leaders])
    packets["depth"] += pieces["depth"][leaders] - 1
    return whole, endings


@lean_kernel
def _join(
    data: np.ndarray,
    pieces: np.ndarray,
    numbers: np.ndarray,
    order: np.ndarray,
    headers: np.ndarray,
    frames: np.ndarray,
    joined: np.ndarray,
) -> int:
    """Each header, and its payload up to the first missing byte. Where pieces overlap, the lower offset wins."""
    at = int64(0)
    for row in order:
        piece, number = pieces[row], numbers[row]
        frame = frames[number]
        if not frame.captured:
            frame.start = at
            at = append_bytes(joined, at, headers[IPV6_HEADER * number : IPV6_HEADER * (number + 1)])
        overlap = at - frame.start - IPV6_HEADER - piece.offset
        if overlap >= 0:
            at = append_bytes(joined, at, data[piece.start + overlap : piece.start + piece.captured])
        frame.captured = min(at - frame.start, frame.wire)
    return at
