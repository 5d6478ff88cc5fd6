"""Gives each IP fragment the flow of its datagram, whatever the order in which the fragments come."""

import struct
from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np

from nidscli.flows.captures.decode import (
    FRAGMENT,
    HEADLESS,
    IN_TUNNEL,
    MAX_TUNNEL_DEPTH,
    MORE_FRAGMENTS,
    TUNNELLED,
    Batch,
    decode,
)
from nidscli.flows.captures.frames import FRAME, SECOND_NS
from nidscli.flows.captures.layers import CUT_TRANSPORT, DONE, LINK, RAW_IP, TOO_DEEP

# A datagram waits this long for its missing fragments, and all that wait hold no more than this.
WAIT_NS = 60 * SECOND_NS
WAIT_FRAMES = 1 << 16
WAITING_BYTES = 1 << 26
_IPV6_HEADER = struct.Struct("!IHBB32s")
_DEPTH_CUT = TOO_DEEP + IN_TUNNEL

Key = tuple[bytes, int, int, int]  # addresses, identification, VLAN, and the protocol for IPv4
Carrier = tuple[tuple[int, ...], bytes, int]  # a FRAME, its bytes, and the IP bytes that it counts for


@dataclass(slots=True)
class _Datagram:
    key: Key
    protocol: int
    depth: int
    time_ns: int
    sequence: int
    previous: "_Datagram | None"  # the last one with this key, of which these fragments may be copies
    pieces: list[tuple[int, int, bytes, list[Carrier]]] = field(
        default_factory=list
    )  # offset, length, what was captured
    offsets: set[int] = field(default_factory=set)
    received: int = 0
    total: int | None = None
    held_bytes: int = 0
    closed: bool = False

    def payload(self) -> bytes:
        """From the start up to the first byte that is missing. Where fragments overlap, the lower offset wins."""
        joined = bytearray()
        for offset, _, captured, _ in sorted(self.pieces, key=lambda piece: piece[0]):
            if offset <= len(joined):
                joined += captured[len(joined) - offset :]
        return bytes(joined[:0xFFFF])


class Reassembler:
    """Takes fragments, and gives them back as packets with the addresses and ports of the innermost flow."""

    def __init__(self) -> None:
        self._recent: OrderedDict[Key, _Datagram] = OrderedDict()  # oldest first
        self._ready: list[_Datagram] = []
        self._held_bytes = 0

    def add(self, fragments: Batch) -> None:
        frames, data = fragments.frames.take(fragments.packets["frame"]).tolist(), fragments.data.data
        sizes = fragments.packets["size"].tolist()
        carriers = [[(f, bytes(data[f[0] : f[0] + f[3]]), size)] for f, size in zip(frames, sizes, strict=True)]
        self._add(fragments, carriers)

    def _add(self, fragments: Batch, carriers: list[list[Carrier]]) -> None:
        packets, data = fragments.packets, fragments.data.data
        addresses = fragments.addresses.astype(">u8").reshape(-1, 4).view("V32").ravel().tolist()
        # The fragments of an IPv6 datagram need not agree on the protocol.
        is_ipv4 = fragments.data[packets["ip_start"]] >> 4 == 4
        key_fields = (packets["fragment_id"], packets["vlan_id"], packets["protocol"] * is_ipv4)
        keys = zip(addresses, *(column.tolist() for column in key_fields), strict=True)
        lengths = np.maximum(packets["size"] - (packets["transport_start"] - packets["ip_start"]), 0).tolist()
        rows = packets[["transport_start", "end", "fragment_offset", "protocol", "traits", "depth"]].tolist()
        for key, length, row, carried in zip(keys, lengths, rows, carriers, strict=True):
            start, end, offset, protocol, traits, depth = row
            (_, time_ns, sequence, *_), _, _ = carried[0]
            datagram = self._recent.get(key)
            stale = datagram and (
                abs(time_ns - datagram.time_ns) > WAIT_NS or sequence - datagram.sequence > WAIT_FRAMES
            )
            if datagram is None or stale or datagram.closed or (offset == 0 and 0 in datagram.offsets):
                datagram = self._begin(_Datagram(key, protocol, depth, time_ns, sequence, None if stale else datagram))
            datagram.pieces.append((offset, length, bytes(data[start:end]), carried))
            if offset not in datagram.offsets:
                datagram.offsets.add(offset)
                datagram.received += length
            if offset == 0:
                datagram.protocol = protocol
            if not traits & MORE_FRAGMENTS:
                datagram.total = offset + length
            held = 2 * len(carried[0][1]) + 512
            datagram.held_bytes += held
            self._held_bytes += held
            if datagram.total is not None and datagram.received >= datagram.total and 0 in datagram.offsets:
                self._close(datagram)
            while self._held_bytes > WAITING_BYTES:
                self._forget_oldest()

    def _begin(self, datagram: _Datagram) -> _Datagram:
        if replaced := self._recent.pop(datagram.key, None):
            self._close(replaced)
            self._held_bytes -= replaced.held_bytes
        if (previous := datagram.previous) and 0 not in previous.offsets:
            datagram.previous = previous.previous
        elif previous:
            previous.previous = None
        self._recent[datagram.key] = datagram
        return datagram

    def _close(self, datagram: _Datagram) -> None:
        if not datagram.closed:
            datagram.closed = True
            self._ready.append(datagram)

    def _forget_oldest(self) -> None:
        _, datagram = self._recent.popitem(last=False)
        self._close(datagram)
        self._held_bytes -= datagram.held_bytes

    def release(self, sequence: int | None) -> list[tuple[Batch, np.ndarray]]:
        """The fragments that are settled once `sequence` frames have been read (None: all), as `decode` gives them."""
        batches = []
        while True:
            while self._recent and (
                sequence is None or sequence - next(iter(self._recent.values())).sequence > WAIT_FRAMES
            ):
                self._forget_oldest()
            if not self._ready:
                return batches
            ready, self._ready = self._ready, []
            batches.append(self._settle(ready))

    def _settle(self, datagrams: list[_Datagram]) -> tuple[Batch, np.ndarray]:
        whole, endings = _decode_whole(datagrams)
        tunnelled = (whole.packets["traits"] & TUNNELLED != 0).tolist()
        inside_tunnel = whole.packets["depth"] > 1
        overheads = (whole.packets["ip_start"] - whole.frames["start"] - _IPV6_HEADER.size).tolist()
        carriers = [
            _inner_shares(datagram, overhead)
            if inner
            else [carrier for piece in datagram.pieces for carrier in piece[3]]
            for datagram, inner, overhead in zip(datagrams, tunnelled, overheads, strict=True)
        ]
        # A tunnel that was fragmented may carry a fragment.
        again = whole.packets["traits"] & FRAGMENT != 0
        whole.packets["depth"] += again & (whole.packets["traits"] & TUNNELLED == 0)  # so that no nesting is endless
        endings[again & (whole.packets["depth"] > MAX_TUNNEL_DEPTH)] = _DEPTH_CUT
        again &= endings != _DEPTH_CUT
        self._add(whole.select(again), [carriers[row] for row in np.flatnonzero(again)])
        settled = np.flatnonzero(~again)
        counts = np.array([len(carriers[row]) for row in settled], np.int64)
        flat = [carrier for row in settled for carrier in carriers[row]]

        frames = np.array([frame for frame, _, _ in flat], FRAME)
        frames["start"] = len(whole.data) + np.cumsum(frames["captured"]) - frames["captured"]
        data = np.frombuffer(bytearray().join([whole.data.data, *(content for _, content, _ in flat)]), np.uint8)
        rows = np.repeat(settled, counts)
        packets = whole.packets.take(rows)
        packets["frame"], packets["size"] = np.arange(len(flat)), [size for _, _, size in flat]
        packets["traits"] |= FRAGMENT | np.uint8(TUNNELLED) * inside_tunnel[rows]
        # One fragment stands for the datagram's content, so that it is dissected, and a push counted, once.
        others = np.diff(rows, prepend=-1) == 0
        packets["end"][others], packets["tcp_flags"][others] = packets["ip_start"][others], 0
        return Batch(data, frames, packets, whole.addresses.take(rows, axis=0)), endings[rows]


def _decode_whole(datagrams: list[_Datagram]) -> tuple[Batch, np.ndarray]:
    """Each datagram as one packet. IPv4 addresses are mapped into IPv6 everywhere, so one kind of header serves."""
    contents, sizes, headless = [], [], []
    for datagram in datagrams:
        copied = datagram.previous if 0 not in datagram.offsets else None
        source = copied or datagram
        length = min(max(source.total or 0, source.received), 0xFFFF)
        contents.append(_IPV6_HEADER.pack(6 << 28, length, source.protocol, 64, source.key[0]) + source.payload())
        sizes.append(_IPV6_HEADER.size + length)
        headless.append(0 not in source.offsets)
    frames = np.zeros(len(datagrams), FRAME)
    frames["captured"], frames["wire"], frames["link"] = [len(content) for content in contents], sizes, RAW_IP - LINK
    frames["start"] = np.cumsum(frames["captured"]) - frames["captured"]
    whole, endings = decode(np.frombuffer(bytearray().join(contents), np.uint8), frames)
    packets = whole.packets
    packets["vlan_id"] = np.where(packets["vlan_id"], packets["vlan_id"], [datagram.key[2] for datagram in datagrams])
    packets["depth"] += np.array([datagram.depth - 1 for datagram in datagrams], np.uint8)
    packets["traits"] |= np.array(headless) * np.uint8(HEADLESS)
    endings[np.array(headless) & (endings == CUT_TRANSPORT + IN_TUNNEL)] = DONE
    return whole, endings


def _inner_shares(datagram: _Datagram, overhead: int) -> list[Carrier]:
    """Each fragment of a tunnel counts for the bytes of the inner packet that it carries."""
    shares = []
    for offset, length, _, carriers in datagram.pieces:
        share = max(offset + length - max(offset, overhead), 0)
        total = sum(size for _, _, size in carriers) or 1
        parts = [share * size // total for _, _, size in carriers]
        parts[0] += share - sum(parts)
        shares += [(frame, content, part) for (frame, content, _), part in zip(carriers, parts, strict=True)]
    return shares
