"""Frames to IP packets: for each frame, the innermost IP header and what its flow needs of the transport header."""

from dataclasses import dataclass, replace

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.captures.layers import (
    CUT,
    CUT_TRANSPORT,
    DONE,
    IPV4,
    IPV6,
    LINK,
    MALFORMED,
    RAW_IP,
    TOO_DEEP,
    UNKNOWN,
    is_vlan,
    open_ip_tunnel,
    open_udp_tunnel,
    type_or_length,
    unwrap,
)
from nidscli.flows.table import ICMP, ICMPV6, MISSING, TCP, UDP
from nidscli.octets import u8, u16, u32

MAX_TUNNEL_DEPTH = 16
MAX_LAYERS = 128
IN_TUNNEL = 0x100000  # added to a frame's ending when an outer IP packet was found
# What is unusual about a packet.
TUNNELLED, FRAGMENT, MORE_FRAGMENTS, LENGTH_REPAIRED, HEADLESS, EXPORT_LIKE = 1, 2, 4, 8, 16, 32
_DCCP, _SCTP, _UDP_LITE = 33, 132, 136

PACKET = np.dtype(
    [
        ("frame", np.int32),
        ("size", np.int32),  # IP bytes
        ("ip_start", np.int32),  # this and the next two are offsets in the batch's data
        ("transport_start", np.int32),
        ("end", np.int32),  # of what was captured, less link padding
        ("icmp", np.int32),  # type << 8 | code
        ("fragment_id", np.uint32),
        ("fragment_offset", np.uint16),
        ("src_port", np.uint16),
        ("dst_port", np.uint16),
        ("vlan_id", np.uint16),
        ("protocol", np.uint8),
        ("tcp_flags", np.uint8),
        ("traits", np.uint8),
        ("depth", np.uint8),  # IP headers so far
    ]
)


@dataclass(frozen=True)
class Batch:
    data: np.ndarray
    frames: np.ndarray  # FRAME
    packets: np.ndarray  # PACKET
    addresses: np.ndarray  # [packet, source or destination, half]

    def select(self, wanted: np.ndarray) -> "Batch":
        return replace(self, packets=self.packets.compress(wanted), addresses=self.addresses.compress(wanted, axis=0))


def decode(data: np.ndarray, frames: np.ndarray) -> tuple[Batch, np.ndarray]:
    """The packets of `frames`, and for each frame the layer at which decoding ended."""
    packets, addresses = np.zeros(len(frames), PACKET), np.empty((len(frames), 2, 2), np.uint64)
    endings = np.empty(len(frames), np.int32)
    count = _decode(data, frames, packets, addresses, endings)
    return Batch(data, frames, packets[:count], addresses[:count]), endings


@subroutine
def _is_extension(protocol: int) -> bool:
    """IPv6's hop-by-hop, routing, fragment and destination headers."""
    return (protocol == 0) | (protocol == 43) | (protocol == 44) | (protocol == 60)


@subroutine
def _has_ports(protocol: int) -> bool:
    return (protocol == TCP) | (protocol == UDP) | (protocol == _SCTP) | (protocol == _DCCP) | (protocol == _UDP_LITE)


@lean_kernel
def _decode(
    data: np.ndarray, frames: np.ndarray, packets: np.ndarray, addresses: np.ndarray, endings: np.ndarray
) -> int:
    count = int64(0)
    for number in range(frames.size):
        start, wire = frames[number].start, frames[number].wire
        frame = data[start : start + frames[number].captured]
        packet = packets[count]
        layer, at, vlan_id, steps = LINK + frames[number].link, int64(0), int64(0), 0
        while layer < DONE:
            steps += 1
            if steps > MAX_LAYERS or packet.depth > MAX_TUNNEL_DEPTH:
                layer = TOO_DEEP
                break
            if is_vlan(layer):
                vlan_id, layer, at = u16(frame, at) & 0xFFF, type_or_length(u16(frame, at + 2)), at + 4
                layer = CUT if at > frame.size else layer
                continue
            if (layer != IPV4) & (layer != IPV6) & (layer != RAW_IP):
                inner, inner_at = unwrap(frame, layer, at)
                if inner == UNKNOWN:
                    break
                layer, at = CUT if (at >= frame.size) | (inner_at > frame.size) else inner, inner_at
                continue

            version = u8(frame, at) >> 4
            header = 40 if version == 6 else 20
            if (at + header > frame.size) | ((version != 4) & (version != 6)):
                layer = CUT if at + header > frame.size else MALFORMED
                break
            traits = TUNNELLED * (packet.depth > 0)
            if version == 4:
                header = max(4 * (u8(frame, at) & 15), 20)
                size, protocol, place = u16(frame, at + 2), u8(frame, at + 9), u16(frame, at + 6)
                offset, more, identity = (place & 0x1FFF) << 3, place >> 13 & 1, u16(frame, at + 4)
                unsized = size < header
            else:
                size, protocol, offset, more, identity = 40 + u16(frame, at + 4), u8(frame, at + 6), 0, 0, 0
                unsized = (size == 40) & (protocol != 59) & (wire - at > 46)
                while _is_extension(protocol):
                    option = at + header
                    if (offset | more != 0) | (option + 8 > frame.size):  # after a fragment header comes payload
                        break
                    if protocol == 44:
                        place, identity = u16(frame, option + 2), u32(frame, option + 4)
                        offset, more = place & 0xFFF8, place & 1
                    header += 8 if protocol == 44 else 8 + 8 * u8(frame, option + 1)
                    protocol = u8(frame, option)
            if unsized:  # segmentation offload leaves the length for the network card to fill in
                size, traits = wire - at, traits | LENGTH_REPAIRED
            for side in range(2):
                if version == 4:
                    high, low = 0, IPV4_MAPPED | u32(frame, at + 12 + 4 * side)
                else:
                    first = at + 8 + 16 * side
                    high = u32(frame, first) << 32 | u32(frame, first + 4)
                    low = u32(frame, first + 8) << 32 | u32(frame, first + 12)
                addresses[count, side, 0], addresses[count, side, 1] = high, low
            frame, wire = frame[: at + size], min(wire, at + size)
            packet.frame, packet.size, packet.protocol, packet.vlan_id = number, size, protocol, vlan_id
            packet.ip_start, packet.transport_start, packet.end = start + at, start + at + header, start + frame.size
            packet.src_port, packet.dst_port, packet.icmp, packet.depth = 0, 0, MISSING, packet.depth + 1

            layer, at = DONE, at + header
            if offset | more:
                packet.fragment_offset, packet.fragment_id = offset, identity
                traits |= FRAGMENT | MORE_FRAGMENTS * more
            elif _has_ports(protocol):
                if at + 4 <= frame.size:
                    src_port, dst_port = u16(frame, at), u16(frame, at + 2)
                    packet.src_port, packet.dst_port = src_port, dst_port
                    if protocol == TCP:
                        packet.tcp_flags = u8(frame, at + 13)
                        layer = CUT_TRANSPORT if frame.size < at + 14 <= wire else DONE
                    elif protocol == UDP:
                        word = u32(frame, at + 8)  # the version of NetFlow and IPFIX has two bytes, sFlow's four
                        if (word >> 16 == 5) | (word >> 16 == 9) | (word >> 16 == 10) | (2 <= word <= 5):
                            traits |= EXPORT_LIKE
                        layer, at = open_udp_tunnel(frame, src_port, dst_port, at + 8, size - header - 8)
                elif at + 4 <= wire:
                    layer = CUT_TRANSPORT
            elif (protocol == ICMP) | (protocol == ICMPV6):
                packet.icmp = u16(frame, at) if at + 2 <= frame.size else MISSING
            elif (version == 6) & _is_extension(protocol):
                layer = CUT_TRANSPORT if at + 8 <= wire else DONE
            else:
                layer, at = open_ip_tunnel(frame, protocol, at)
            packet.traits = traits
        found = packet.depth > 0
        endings[number] = layer + IN_TUNNEL * (found & (layer != DONE))
        count += found
    return count
