"""Counts what became of each capture's frames, and puts it into words."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures import layers
from nidscli.flows.captures.decode import FRAGMENT, HEADLESS, LENGTH_REPAIRED, MAX_TUNNEL_DEPTH, TUNNELLED, PacketBatch

OUT_OF_ORDER = "out of time order"
_NOT_IP = "other protocol without IP"
_HARMLESS = {
    layers.NOT_IP: _NOT_IP,
    layers.SPANNING_TREE: "STP",
    layers.WIFI_CONTROL: "802.11 management or control",
    layers.ARP: "ARP",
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
_HIDDEN_IP = "IP behind headers that were not understood"
_VENDORS = "unknown ethertype, with no IP in the frame"
_NAMED_KINDS = 12
_WRONG_LINK = "No frame was understood, so the file's link type may be wrong; editcap -T sets another."


class Tally:
    """For one capture."""

    def __init__(self) -> None:
        self.packets = self.subframes = 0
        self.endings: Counter[int] = Counter()
        self.traits = np.zeros(256, np.int64)

    def write(self, account: InputAccount) -> None:
        account.units += self.subframes
        account.packets = self.packets
        account.fragments, account.tunnelled = self._having(FRAGMENT), self._having(TUNNELLED)
        account.repaired += Counter({reason: self._having(trait) for trait, reason in _REPAIRS.items()})
        self.write_endings(account)
        if not self.packets and not account.duplicates and account.complete:
            account.notes.append("it holds no IP traffic" if account.skipped else "it holds no packets")

    def write_endings(self, account: InputAccount) -> None:
        """Skip or lose each frame that gave no packet, and name the tunnels that stayed shut."""
        unopened: Counter[str] = Counter()
        # A wrong link type makes a few frames look like something harmless by chance.
        recognised = sum(count for ending, count in self.endings.items() if _harmless_kind(ending))
        understood = self.packets > 0 or 2 * recognised > self.endings.total()
        for rank, (ending, count) in enumerate(sorted(self.endings.items(), key=lambda kind: (-kind[1], kind[0]))):
            harmless = _harmless_kind(ending) or (understood and _is_vendors(ending) and _VENDORS)
            reason = harmless or _unread_kind(ending, exactly=rank < _NAMED_KINDS)
            if ending & layers.IN_TUNNEL:
                unopened[reason] += 0 if harmless else count
            elif harmless:
                account.skip(reason, count)
            else:
                mislabelled = not understood and ending & (layers.HOLDS_IP | layers.HOLDS_NO_IP)
                account.lose(reason, count, _WRONG_LINK if mislabelled and not _is_link(ending) else "")
        if +unopened:
            listing = ", ".join(f"{reason} ({count:,})" for reason, count in (+unopened).items())
            account.problems.append(f"packets are counted, but what they carry was not read: {listing}")

    def _having(self, trait: int) -> int:
        return int(self.traits[np.arange(256) & trait != 0].sum())


class Tallies:
    """For all captures, whose frames may share a batch."""

    def __init__(self, captures: int) -> None:
        self.each = [Tally() for _ in range(captures)]

    def count_packets(self, batch: PacketBatch) -> None:
        """The packets that go on to their flows."""
        for number, rows in by_input(batch.frames, batch.packets["frame"]):
            traits = batch.packets["traits"][rows]
            self.each[number].packets += len(traits)
            if traits.any():
                self.each[number].traits += np.bincount(traits, minlength=256)

    def count_endings(self, frames: np.ndarray, endings: np.ndarray) -> None:
        unusual = np.flatnonzero(endings != layers.DONE)
        for number, rows in by_input(frames, unusual):
            kinds, counts = np.unique(endings[unusual[rows]], return_counts=True)
            self.each[number].endings.update(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))

    def count_subframes(self, frames: np.ndarray) -> None:
        """Each packet of an aggregated frame is a unit of the account."""
        if frames["subframe"].max():
            for number, count in Counter(frames["input"][frames["subframe"] > 1].tolist()).items():
                self.each[number].subframes += count


def by_input(frames: np.ndarray, chosen: np.ndarray) -> Iterator[tuple[int, np.ndarray | slice]]:
    """Each capture that some of the `chosen` frames come from, and which of the chosen those are."""
    if not len(chosen):
        return
    if _has_one_input(frames):
        yield int(frames[0]["input"]), slice(None)
        return
    inputs = frames["input"][chosen]
    for number in np.unique(inputs).tolist():
        yield number, inputs == number


@lean_kernel
def _has_one_input(frames: np.ndarray) -> bool:
    differences = 0
    for row in range(frames.size):
        differences |= frames[row].input ^ frames[0].input
    return not differences


def _harmless_kind(ending: int) -> str | None:
    return None if ending & layers.HOLDS_IP else _HARMLESS.get(ending & layers.LAYER_BITS)


def _is_link(ending: int) -> bool:
    return layers.LINK <= ending & layers.LAYER_BITS < layers.LLC


def _is_vendors(ending: int) -> bool:
    return ending & layers.LAYER_BITS < layers.LINK and ending & layers.HOLDS_NO_IP != 0


def _unread_kind(ending: int, exactly: bool) -> str:
    layer = ending & layers.LAYER_BITS
    if layer in _HARMLESS:
        return _HIDDEN_IP
    if layer in _UNREAD:
        return _UNREAD[layer]
    if not exactly:
        return "other unknown link types and ethertypes"
    return f"unknown link type {layer - layers.LINK}" if _is_link(ending) else f"unknown ethertype 0x{layer:04x}"
