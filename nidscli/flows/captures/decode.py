"""Frames to IP packets: for each frame, the innermost IP header and what its flow needs of the transport header."""

from dataclasses import dataclass, field

import numpy as np

from nidscli.compiled import int64, lean_kernel, prefetch, subroutine
from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.captures.fingerprints import fingerprint
from nidscli.flows.captures.heuristics import find_ip_header, ip_length_fits, is_ip_header, is_vlan
from nidscli.flows.captures.layers import (
    A_MSDU,
    AGGREGATED,
    ARP,
    CUT,
    CUT_TRANSPORT,
    DONE,
    ETHERNET,
    HOLDS_IP,
    HOLDS_NO_IP,
    IN_TUNNEL,
    IPV4,
    IPV6,
    LINK,
    LLC,
    MALFORMED,
    RAW_IP,
    TOO_DEEP,
    UNKNOWN,
    WIFI_CONTROL,
)
from nidscli.flows.captures.links import NO_MAC, source_mac, type_or_length, unwrap
from nidscli.flows.captures.tunnels import open_ip_tunnel, open_udp_tunnel
from nidscli.flows.captures.wifi import SUBFRAME_HEADER, find_subframe
from nidscli.flows.table import ICMP, ICMPV6, MISSING, TCP, UDP
from nidscli.octets import u8, u16, u32, u64

MAX_TUNNEL_DEPTH = 16
MAX_LAYERS = 128
MAX_SUBFRAMES = 255
# What is unusual about a packet.
TUNNELLED, FRAGMENT, MORE_FRAGMENTS, LENGTH_REPAIRED, HEADLESS, EXPORT_LIKE = 1, 2, 4, 8, 16, 32
_DCCP, SCTP, _UDP_LITE = 33, 132, 136
_HOP_BY_HOP, _ROUTING, _FRAGMENT_HEADER, _NO_NEXT_HEADER, _DESTINATION_OPTIONS = 0, 43, 44, 59, 60
_NETFLOW_V5, _NETFLOW_V9, _IPFIX, _OLDEST_SFLOW, _NEWEST_SFLOW = 5, 9, 10, 2, 5
_LINK_HEADERS_BYTES = 96  # as far as link headers and one IP header reach
_PREFETCHED_FRAMES = 12
_SUBFRAMES_SHIFT = 23  # the ending AGGREGATED has the number of subframes in its highest bits

PACKET = np.dtype(
    [
        ("fingerprint", np.int64),  # equal for copies of one packet
        ("frame", np.int32),
        ("size", np.int32),  # IP bytes
        ("mac_start", np.int32),  # of the sender's address, or NO_MAC. This and the next four are offsets in the data
        ("ip_start", np.int32),
        ("transport_start", np.int32),
        ("end", np.int32),  # of what was captured, less link padding
        ("wire_end", np.int32),  # where it would end if nothing had been cut
        ("icmp", np.int32),  # type << 8 | code
        ("fragment_id", np.uint32),
        ("fragment_offset", np.uint16),
        ("src_port", np.uint16),
        ("dst_port", np.uint16),
        ("vlan_id", np.uint16),
        ("protocol", np.uint8),
        ("tcp_flags", np.uint8),
        ("ttl", np.uint8),
        ("traits", np.uint8),
        ("depth", np.uint8),  # IP headers so far
    ],
    align=True,
)
ARP_MESSAGE = np.dtype([(name, np.int32) for name in ("frame", "mac_start", "start", "end")])


@dataclass(frozen=True)
class PacketBatch:
    data: np.ndarray
    frames: np.ndarray  # FRAME
    packets: np.ndarray  # PACKET
    addresses: np.ndarray  # [packet, source or destination, half]
    arp: np.ndarray = field(default_factory=lambda: np.zeros(0, ARP_MESSAGE))
    # Only once Conversations.number has seen it: each packet's conversation, and which of its two ends sent it.
    conversations: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    senders: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))

    def select(self, wanted: np.ndarray) -> "PacketBatch":
        rows = np.flatnonzero(wanted)
        packets, addresses = np.empty(len(rows), PACKET), np.empty((len(rows), 2, 2), np.uint64)
        _select(self.packets, self.addresses, rows, packets, addresses)
        return PacketBatch(self.data, self.frames, packets, addresses, self.arp)


def decode(data: np.ndarray, frames: np.ndarray) -> tuple[PacketBatch, np.ndarray]:
    """At most one packet for each of `frames`, and for each frame the layer at which decoding ended, with its flags."""
    packets, addresses = np.empty(len(frames), PACKET), np.empty((len(frames), 2, 2), np.uint64)
    arp, endings = np.empty(len(frames), ARP_MESSAGE), np.empty(len(frames), np.int32)
    count, arp_count = _decode(data, frames, packets, addresses, arp, endings)
    return PacketBatch(data, frames, packets[:count], addresses[:count], arp[:arp_count]), endings


def decode_with_subframes(data: np.ndarray, frames: np.ndarray) -> tuple[PacketBatch, np.ndarray]:
    """The same, but an 802.11 frame that holds several packets stands in the batch once for each."""
    batch, endings = decode(data, frames)
    if not endings.max(initial=0) >> _SUBFRAMES_SHIFT:
        return batch, endings
    counts = np.maximum(endings >> _SUBFRAMES_SHIFT, 1)
    frames = frames.repeat(counts)
    places = np.arange(len(frames)) - (np.cumsum(counts) - counts).repeat(counts)
    frames["subframe"] = (places + 1) * (counts > 1).repeat(counts)
    return decode(data, frames)


@lean_kernel
def _select(
    packets: np.ndarray, addresses: np.ndarray, rows: np.ndarray, new_packets: np.ndarray, new_addresses: np.ndarray
) -> None:
    for place in range(rows.size):
        new_packets[place] = packets[rows[place]]
        for side in range(2):
            for half in range(2):
                new_addresses[place, side, half] = addresses[rows[place], side, half]


@subroutine
def _is_extension(protocol: int) -> bool:
    is_options = (protocol == _HOP_BY_HOP) | (protocol == _DESTINATION_OPTIONS)
    return is_options | (protocol == _ROUTING) | (protocol == _FRAGMENT_HEADER)


@subroutine
def _has_ports(protocol: int) -> bool:
    return (protocol == TCP) | (protocol == UDP) | (protocol == SCTP) | (protocol == _DCCP) | (protocol == _UDP_LITE)


@subroutine
def _is_export_like(word: int) -> bool:
    """The version of NetFlow and IPFIX has two bytes, and sFlow's four."""
    version = word >> 16
    is_netflow = (version == _NETFLOW_V5) | (version == _NETFLOW_V9) | (version == _IPFIX)
    return is_netflow | (_OLDEST_SFLOW <= word <= _NEWEST_SFLOW)


@subroutine
def _is_mislabelled(frame: np.ndarray, at: int, wire: int) -> bool:
    """Whether a link header stands where the link type promises IP. An Ethernet address may begin as IP does."""
    if ip_length_fits(frame, at, wire) or is_ip_header(frame, at, wire):
        return False
    return find_ip_header(frame[:_LINK_HEADERS_BYTES], 0, wire) >= 0


@subroutine
def _search(frame: np.ndarray, layer: int, start: int, wire: int) -> int:
    """The flag for an ending that leads to no IP, as its headers have it."""
    if find_ip_header(frame[:_LINK_HEADERS_BYTES] if layer == WIFI_CONTROL else frame, start, wire) >= 0:
        return HOLDS_IP
    return HOLDS_NO_IP if frame.size >= min(wire, start + _LINK_HEADERS_BYTES) else 0


@lean_kernel
def _decode(
    data: np.ndarray,
    frames: np.ndarray,
    packets: np.ndarray,
    addresses: np.ndarray,
    arp: np.ndarray,
    endings: np.ndarray,
) -> tuple[int, int]:
    count, arp_count = int64(0), int64(0)
    for number in range(frames.size):
        coming = frames[min(number + _PREFETCHED_FRAMES, frames.size - 1)].start
        prefetch(data, coming + 12)
        prefetch(data, coming + 53)
        start, wire = frames[number].start, int64(frames[number].wire)
        frame = data[start : start + frames[number].captured]
        packet = packets[count]
        layer, at, mac, vlan_id = LINK + int64(frames[number].link), int64(0), int64(NO_MAC), int64(0)
        steps, depth, flags = 0, 0, int64(0)
        if (layer == ETHERNET) & (u32(frame, 12) >> 8 == IPV4 << 8 | 0x45):  # nearly every frame
            layer, at, mac = IPV4, 14, 6
        while layer < DONE:
            steps += 1
            if steps > MAX_LAYERS or depth > MAX_TUNNEL_DEPTH:
                layer = TOO_DEEP
                break
            if (layer != IPV4) & (layer != IPV6) & (layer != RAW_IP):
                if is_vlan(layer):
                    vlan_id, inner, inner_at = u16(frame, at) & 0xFFF, type_or_length(u16(frame, at + 2)), at + 4
                elif layer == A_MSDU:
                    subframes, at = find_subframe(frame, at, wire, max(int64(frames[number].subframe) - 1, 0))
                    inner, inner_at, mac = LLC, at + SUBFRAME_HEADER, at + 6
                    if (subframes > 1) & (frames[number].subframe == 0):
                        inner, flags = AGGREGATED, subframes << _SUBFRAMES_SHIFT if subframes <= MAX_SUBFRAMES else 0
                else:
                    inner, inner_at = unwrap(frame, layer, at, wire)
                    if inner == UNKNOWN:
                        break
                    mac = source_mac(frame, layer, at, mac)
                layer, at = CUT if (at >= frame.size) | (inner_at > frame.size) else inner, inner_at
                continue

            version = u8(frame, at) >> 4
            header = 40 if version == 6 else 20
            if at + header > frame.size:
                layer = CUT
                break
            if (version != 4) & (version != 6) or (
                (layer == RAW_IP) & (depth == 0) and _is_mislabelled(frame, at, wire)
            ):
                layer = MALFORMED
                break
            traits = TUNNELLED * (depth > 0)
            if version == 4:
                header = max(4 * (u8(frame, at) & 15), 20)
                size, protocol, place = u16(frame, at + 2), u8(frame, at + 9), u16(frame, at + 6)
                offset, more, identity = (place & 0x1FFF) << 3, place >> 13 & 1, u16(frame, at + 4)
                unsized, packet.ttl = size < header, u8(frame, at + 8)
                source_high, source_low = 0, IPV4_MAPPED | u32(frame, at + 12)
                destination_high, destination_low = 0, IPV4_MAPPED | u32(frame, at + 16)
            else:
                size, protocol, offset, more, identity = 40 + u16(frame, at + 4), u8(frame, at + 6), 0, 0, 0
                unsized, packet.ttl = (size == 40) & (protocol != _NO_NEXT_HEADER) & (wire - at > 46), u8(frame, at + 7)
                source_high, source_low = u64(frame, at + 8), u64(frame, at + 16)
                destination_high, destination_low = u64(frame, at + 24), u64(frame, at + 32)
                while _is_extension(protocol):
                    option = at + header
                    if (offset | more != 0) | (option + 8 > frame.size):  # after a fragment header comes payload
                        break
                    if protocol == _FRAGMENT_HEADER:
                        place, identity = u16(frame, option + 2), u32(frame, option + 4)
                        offset, more = place & 0xFFF8, place & 1
                    header += 8 if protocol == _FRAGMENT_HEADER else 8 + 8 * u8(frame, option + 1)
                    protocol = u8(frame, option)
            if unsized:  # segmentation offload leaves the length for the network card to fill in
                size, traits = wire - at, traits | LENGTH_REPAIRED
            addresses[count, 0, 0], addresses[count, 0, 1] = source_high, source_low
            addresses[count, 1, 0], addresses[count, 1, 1] = destination_high, destination_low
            frame, wire, depth = frame[: at + size], min(wire, at + size), depth + 1
            packet.frame, packet.size, packet.protocol, packet.vlan_id = number, size, protocol, vlan_id
            packet.mac_start = NO_MAC if mac == NO_MAC else start + mac
            packet.ip_start, packet.transport_start = start + at, start + at + header
            packet.end, packet.wire_end = start + frame.size, start + at + size
            packet.src_port, packet.dst_port, packet.tcp_flags, packet.icmp = 0, 0, 0, MISSING
            packet.fragment_offset, packet.fragment_id, packet.depth = offset, identity, depth

            layer, at, mac = DONE, at + header, NO_MAC
            source, destination = source_high ^ source_low, destination_high ^ destination_low
            packet.fingerprint = fingerprint(
                frame, at, source, destination, identity, size << 24 | offset << 8 | protocol
            )
            if offset | more:
                traits |= FRAGMENT | MORE_FRAGMENTS * more
            elif _has_ports(protocol):
                if at + 4 <= frame.size:
                    src_port, dst_port = u16(frame, at), u16(frame, at + 2)
                    packet.src_port, packet.dst_port = src_port, dst_port
                    if protocol == TCP:
                        packet.tcp_flags = u8(frame, at + 13)
                        layer = CUT_TRANSPORT if frame.size < at + 14 <= wire else DONE
                    elif protocol == UDP:
                        traits |= EXPORT_LIKE * _is_export_like(u32(frame, at + 8))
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

        if layer != DONE:
            if (layer == ARP) & (u16(frame, at + 2) == IPV4):
                message, arp_count = arp[arp_count], arp_count + 1
                message.frame, message.mac_start = number, NO_MAC if mac == NO_MAC else start + mac
                message.start, message.end = start + at, start + frame.size
            elif (layer <= WIFI_CONTROL) | (layer == MALFORMED):
                flags = _search(frame, layer, packet.transport_start - start if depth else 0, wire)
            flags |= IN_TUNNEL * (depth > 0)
        endings[number] = layer | flags
        count += depth > 0
    return count, arp_count
