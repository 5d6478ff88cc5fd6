"""Protocols that are recognised by how a direction opens, and not read."""

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.octets import u8, u16, u32
from nidscli.protocols import services
from nidscli.protocols.framing import TCP, UDP
from nidscli.protocols.prefixes import look_up, prefix_table
from nidscli.protocols.services import (
    DHCPV6,
    IKE,
    MODBUS,
    NBDS,
    NTP,
    OPENVPN,
    SNMP,
    SOCKS,
    SYSLOG,
    TDS,
    TFTP,
    UNKNOWN,
    WIREGUARD,
)

_BOTH = 0
_OPENINGS = [
    (services.SSDP, UDP, [b"M-SEARCH * HTTP", b"NOTIFY * HTTP", b"HTTP/1.1 200", b"HTTP/1.0 200"]),
    (services.STUN, _BOTH, [b"\0???\x21\x12\xa4\x42", b"\1???\x21\x12\xa4\x42"]),
    (services.DTLS, UDP, [b"\x16\xfe\xff\0", b"\x16\xfe\xfd\0", b"\x17\xfe\xfd\0", b"\x17\xfe\xff\0"]),
    (services.SIP, _BOTH, [b"SIP/2.0 ", b"INVITE sip", b"REGISTER sip", b"OPTIONS sip", b"NOTIFY sip", b"BYE sip"]),
    (services.RTSP, TCP, [b"RTSP/1.0 ", b"OPTIONS rtsp", b"DESCRIBE rtsp", b"OPTIONS * RTSP"]),
    (services.BITTORRENT, TCP, [b"\x13BitTorrent prot"]),
    (services.BITTORRENT, UDP, [b"d1:ad2:", b"d1:rd2:", b"d2:ip6:", b"d2:ip18:", b"\0\0\4\x17\x27\x10\x19\x80"]),
    (services.BITTORRENT, UDP, [b"BT-SEARCH * "]),
    (services.GNUTELLA, TCP, [b"GNUTELLA CONNECT", b"GNUTELLA/0."]),
    (services.EDONKEY, TCP, [b"\xe3?\0\0\0\1\x10"]),
    (services.BITCOIN, TCP, [b"\xf9\xbe\xb4\xd9"]),
    (services.HTTP2, TCP, [b"PRI * HTTP/2.0"]),
    (services.IRC, TCP, [b"NICK ", b"CAP LS", b"NOTICE AUTH", b"NOTICE * "]),
    (services.XMPP, TCP, [b"<stream:stream"]),
    (services.MQTT, TCP, [b"\x10?\0\4MQTT", b"\x10??\0\4MQTT", b"\x10?\0\6MQIsdp"]),
    (services.VNC, TCP, [b"RFB 00?.???\n"]),
    (services.POSTGRESQL, TCP, [b"\0\0\0\x08\4\xd2\x16", b"\0\0??\0\3\0\0user\0", b"\0\0??\0\3\0\0database"]),
    (services.REDIS, TCP, [b"*?\r\n$"]),
    (services.DNP3, _BOTH, [b"\5\x64?\xc4", b"\5\x64?\x44", b"\5\x64\5\xc9", b"\5\x64\5\xc0"]),
]
_OVER_TCP, _OVER_UDP = (
    prefix_table((service, start) for service, over, starts in _OPENINGS if over in (_BOTH, one) for start in starts)
    for one in (TCP, UDP)
)


@subroutine
def _datagram(data: np.ndarray, length: int, client_port: int, port: int) -> int:
    first, word = u8(data, 0), u32(data, 0)
    version = 2 + (u8(data, 1) & 3 if u8(data, 1) > 127 else 0)  # behind the length of SNMP's sequence
    if (first == 0x30) & (u16(data, version) == 0x0201):
        community = u16(data, version + 2)
        if (community == 0x0004) | (community == 0x0104) | (community == 0x0330):
            return SNMP
    if ((port == 123) | (client_port == 123)) & (1 <= first >> 3 & 7 <= 4):
        return NTP
    if (port == 138) & (0x10 <= first <= 0x16):
        return NBDS
    if (546 <= port <= 547) & (546 <= client_port <= 547):
        return DHCPV6
    if (port == 514) & (first == 60):
        return SYSLOG
    if (port == 69) & (1 <= word >> 16 <= 2):
        return TFTP
    if (word == 1 << 24) & (length == 148) | (word == 2 << 24) & (length == 92):
        return WIREGUARD
    if (port == 500) & (u32(data, 24) == length) | (port == 4500) & (word == 0) & (u32(data, 28) == length - 4):
        return IKE
    return OPENVPN if (port == 1194) & ((first == 0x38) | (first == 0x40)) else UNKNOWN


@subroutine
def _opening_segment(data: np.ndarray, length: int, port: int) -> int:
    first = u8(data, 0)
    if (first == 5) & (length == 2 + u8(data, 1)) & (3 <= length <= 6) & (u8(data, 2) <= 2):
        return SOCKS
    if (u16(data, 0) == 0x0401) & (9 <= length == data.size < 64) & (u8(data, length - 1) == 0) & (port != 1433):
        return SOCKS
    if (u16(data, 0) == 0x1201) & (u16(data, 2) == length):
        return TDS
    return MODBUS if (port == 502) & (u16(data, 2) == 0) & (2 <= u16(data, 4) <= length - 6) else UNKNOWN


@lean_kernel
def probe(data: np.ndarray, stream: np.record) -> int:
    if stream.position or not data.size:
        return UNKNOWN
    service = look_up(_OVER_TCP if stream.transport == TCP else _OVER_UDP, data, False)
    if service != UNKNOWN:
        return service
    if stream.transport == UDP:
        return _datagram(data, stream.in_hand, stream.client_port, stream.server_port)
    return _opening_segment(data, stream.in_hand, stream.server_port) if stream.from_client else UNKNOWN
