"""Counts what became of a capture's frames, and puts it into words."""

from collections import Counter

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures import layers
from nidscli.flows.captures.decode import FRAGMENT, HEADLESS, IN_TUNNEL, LENGTH_REPAIRED, MAX_TUNNEL_DEPTH, TUNNELLED

OUT_OF_ORDER = "out of time order"
_NOT_IP = "other protocol without IP"
_HARMLESS = {
    layers.NOT_IP: _NOT_IP,
    layers.SPANNING_TREE: "STP",
    layers.WIFI_CONTROL: "802.11 management or control",
    0x0806: "ARP",
    0x8863: "PPPoE discovery",
    0x888E: "EAPOL",
    0x88CC: "LLDP",
    **dict.fromkeys(
        (
            *(0x8035, 0x0842, 0x9000, 0x2000, 0x2001, 0x00FE),  # RARP or SLARP, wake-on-LAN, loopback, CDP, NHRP, OSI
            *range(0x6000, 0x600A),  # DECnet
            *(0x809B, 0x80F3, 0x8137, 0x8138, 0x8191, 0x0600, 0x0BAD),  # AppleTalk, IPX, NetBEUI, XNS, VINES
            *(0x8808, 0x8809, 0x8902, 0x88F5, 0x88F6, 0x88F7, 0x22EA, 0x22F0),  # pause, LACP, CFM, MRP, PTP, AVB
            *(0x88C7, 0x890D, 0x893A, 0x88D9, 0x886C, 0x886F),  # 802.11 control, IEEE 1905, LLTD, Broadcom, NLB
            *(0x887B, 0x88E1, 0x8912, 0x8899),  # HomePlug, Realtek's loop detection
            *(0x8892, 0x88A4, 0x88AB, 0x88CD, 0x88E3, 0x88FB, 0x80E1),  # industrial buses and rings
            *(0x88B8, 0x88B9, 0x88BA, 0x88A2, 0x8906, 0x8914),  # IEC 61850, storage
        ),
        _NOT_IP,
    ),
}
_UNREAD = {
    layers.ENCRYPTED: "encrypted link layer",
    layers.AGGREGATED: "several packets in one 802.11 frame",
    layers.CUT: "cut before the IP addresses",
    layers.MALFORMED: "malformed IP header",
    layers.TOO_DEEP: f"more than {MAX_TUNNEL_DEPTH} tunnels deep",
    layers.CUT_TRANSPORT: "cut before the ports or TCP flags",
    layers.OPAQUE: "compressed or unknown content of a serial link",
}
_REPAIRS = {
    LENGTH_REPAIRED: "IP length taken from the frame (segmentation offload)",
    HEADLESS: "fragment without its first part, counted without ports",
}


class Tally:
    def __init__(self) -> None:
        self.packets = 0
        self._endings: Counter[int] = Counter()
        self._traits = np.zeros(256, np.int64)

    def count(self, traits: np.ndarray, endings: np.ndarray) -> None:
        self.packets += len(traits)
        if traits.any():
            self._traits += np.bincount(traits, minlength=256)
        if len(unusual := endings[endings != layers.DONE]):
            kinds, counts = np.unique(unusual, return_counts=True)
            self._endings.update(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))

    def add(self, other: "Tally") -> None:
        self.packets += other.packets
        self._traits += other._traits
        self._endings += other._endings

    def _having(self, trait: int) -> int:
        return int(self._traits[np.arange(256) & trait != 0].sum())

    def write(self, account: InputAccount) -> None:
        account.packets = self.packets
        account.fragments, account.tunnelled = self._having(FRAGMENT), self._having(TUNNELLED)
        repairs = {reason: self._having(trait) for trait, reason in _REPAIRS.items()}
        account.repaired += Counter(repairs)
        unread: Counter[str] = Counter()
        unopened: Counter[str] = Counter()
        for rank, (ending, count) in enumerate(sorted(self._endings.items(), key=lambda kind: (-kind[1], kind[0]))):
            layer = ending % IN_TUNNEL
            if layer not in _HARMLESS:
                (unopened if ending >= IN_TUNNEL else unread)[_name(layer, exactly=rank < 12)] += count
            elif ending < IN_TUNNEL:
                account.skipped[_HARMLESS[layer]] += count
        account.skipped += unread
        if unread:
            account.problems.append(f"frames that may hold IP were not understood: {_listing(unread)}")
        if unopened:
            account.problems.append(f"packets are counted, but what they carry was not read: {_listing(unopened)}")
        if not self.packets and not account.problems:
            account.notes.append("it holds no IP traffic" if account.skipped else "it holds no packets")


def _name(layer: int, exactly: bool) -> str:
    if layer in _UNREAD:
        return _UNREAD[layer]
    if not exactly:
        return "other unknown link types and ethertypes"
    return f"unknown link type {layer - layers.LINK}" if layer >= layers.LINK else f"unknown ethertype 0x{layer:04x}"


def _listing(counts: Counter[str]) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in counts.items())
