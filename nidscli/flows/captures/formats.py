"""How a capture file begins."""

from typing import NamedTuple

SECTION_BLOCK = 0x0A0D0D0A
BYTE_ORDER_MARK = 0x1A2B3C4D


class PcapKind(NamedTuple):
    big_endian: bool
    tick_ns: int
    record_header: int


# The third is the "modified" pcap of old Linux tools and of Fritz!Box routers.
PCAP_KINDS = {
    magic.to_bytes(4, order): PcapKind(order == "big", tick_ns, record_header)
    for magic, tick_ns, record_header in ((0xA1B2C3D4, 1000, 16), (0xA1B23C4D, 1, 16), (0xA1B2CD34, 1000, 24))
    for order in ("little", "big")
}


def detect(head: bytes) -> str | None:
    if head[:4] in PCAP_KINDS:
        return "pcap"
    return "pcapng" if head[:4] == SECTION_BLOCK.to_bytes(4) else None
