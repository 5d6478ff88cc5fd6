"""Packets, IP bytes and TCP flags for each direction, from what a source counts."""

from dataclasses import dataclass

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.table import ACK, DIRECTIONS, FIN, PSH, TCP, UDP
from nidscli.flows.tables.layout import FLAG_NAMES, Layout

ESTIMATED = "estimated_split"
PACKETS_ESTIMATED, BYTES_ESTIMATED = 1, 2  # the second includes the first
_ETHERNET, _VLAN_TAG, _MTU, _LONGEST_SYN_HEADER = 14, 4, 1500, 44


class Fields(dict[str, np.ndarray]):
    """Numbers by field, with NaN where a row has none. A field that the source lacks reads as all NaN."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def __missing__(self, name: str) -> np.ndarray:
        return np.broadcast_to(np.float32("nan"), self.rows)

    def fill(self, name: str, values: np.ndarray | float, where: np.ndarray | bool = True) -> None:
        """Give `values` to the rows that have none."""
        gaps = np.isnan(self[name]) & where
        if gaps.any():
            self[name] = np.where(gaps, values, self[name])


@dataclass
class Counting:
    """What the rows of a file have shown so far."""

    frames: str = ""  # what a meter that may count frames does count
    estimated: int = 0

    def close(self, account: InputAccount) -> None:
        if self.frames not in ("", "ethernet"):
            account.notes.append(
                f"Its packets are too small for Ethernet frames, so it was read as {self.frames} bytes."
            )
        if self.estimated:
            account.notes.append(
                f"{self.estimated:,} flows have totals but no counts for each direction; "
                "for scoring, these were estimated."
            )


def derive_counts(fields: Fields, ipv6: np.ndarray, layout: Layout, counting: Counting) -> None:
    _flags_from_states(fields)
    _subtract_from_totals(fields)
    ip_header = np.where(ipv6, np.float32(40), np.float32(20))
    headers = ip_header + np.select([fields["protocol"] == TCP, fields["protocol"] == UDP], [20, 8], 0).astype(np.int8)
    if layout.bytes == "ethernet":
        counting.frames = counting.frames or _what_is_counted(fields, headers)
    counted = counting.frames or layout.bytes
    if counted == "ethernet":
        _remove_link_headers(fields, headers)
    elif counted == "payload":
        _add_headers(fields, ip_header, headers)
    for direction in DIRECTIONS if layout.ipv6_header_uncounted else ():
        _shift(fields, f"{direction}_bytes", ip_header * (ipv6 & (fields[f"{direction}_packets"] > 0)))
    counting.estimated += _estimate_split(fields, headers)
    if not layout.ours:
        _complete_flags(fields, ip_header, layout)


def _subtract_from_totals(fields: Fields) -> None:
    """What follows exactly from the totals: the other direction, or all of a flow in which one side is silent."""
    if "packets" not in fields and "bytes" not in fields:
        return
    for sender, other in (DIRECTIONS, DIRECTIONS[::-1]):
        fields.fill(f"{other}_bytes", np.maximum(fields["bytes"] - fields[f"{sender}_bytes"], 0))
    tcp = fields["protocol"] == TCP
    no_reply = np.where(tcp, fields["dst2src_tcp_flags"] == 0, fields["argus_direction"] == 0) | (
        fields["packets"] == 1
    )
    fields.fill("src2dst_bytes", 0, tcp & (fields["src2dst_tcp_flags"] == 0) & (fields["dst2src_tcp_flags"] > 0))
    fields.fill("dst2src_bytes", 0, no_reply & (fields["src2dst_bytes"] != 0))
    for sender, other in (DIRECTIONS, DIRECTIONS[::-1]):
        fields.fill(f"{sender}_packets", 0, (fields[f"{sender}_bytes"] == 0) & (fields["bytes"] > 0))
        for count in ("packets", "bytes"):
            fields.fill(f"{other}_{count}", np.maximum(fields[count] - fields[f"{sender}_{count}"], 0))
    for direction in DIRECTIONS:
        fields.fill(f"{direction}_packets", 1, (fields["packets"] == 2) & (fields[f"{direction}_bytes"] > 0))


def _what_is_counted(fields: Fields, headers: np.ndarray) -> str:
    """These meters count frames by default, but do not say so, and can be set to count less."""
    size = fields["src2dst_bytes"] / np.where(fields["src2dst_packets"] > 0, fields["src2dst_packets"], np.nan)
    for counted, least in (("payload", headers), ("ip", headers + _ETHERNET)):
        if (size < least).sum() > 0.01 * fields.rows:
            return counted
    return "ethernet"


def _remove_link_headers(fields: Fields, headers: np.ndarray) -> None:
    link = np.where(fields["vlan_id"] > 0, np.float32(_ETHERNET + _VLAN_TAG), np.float32(_ETHERNET))
    shares = _packet_shares(fields, headers + link)
    for direction, share in zip(DIRECTIONS, shares, strict=True):
        packets = np.where(np.isnan(fields[f"{direction}_packets"]), share, fields[f"{direction}_packets"])
        _shift(fields, f"{direction}_bytes", -link * packets)
        for size in ("min_ps", "max_ps"):
            _shift(fields, f"{direction}_{size}", -link * (packets > 0))
    _shift(fields, "bytes", -link * fields["packets"])


def _add_headers(fields: Fields, ip_header: np.ndarray, least: np.ndarray) -> None:
    for direction in DIRECTIONS:
        packets = fields[f"{direction}_packets"]
        # CICFlowMeter's sum of transport headers has TCP's options, but is often nonsense, and always is for UDP.
        stated = fields[f"{direction}_header_bytes"] / np.maximum(packets, 1)
        headers = np.where((fields["protocol"] != UDP) & (stated >= 20) & (stated <= 60), ip_header + stated, least)
        _shift(fields, f"{direction}_bytes", np.rint(headers * packets))
        for size in ("min_ps", "max_ps"):
            _shift(fields, f"{direction}_{size}", np.rint(headers * np.minimum(packets, 1)))
    _shift(fields, "bytes", least * fields["packets"])


def _shift(fields: Fields, name: str, amount: np.ndarray) -> None:
    if name in fields:
        fields[name] = np.maximum(fields[name] + amount, 0).astype(fields[name].dtype)


def _packet_shares(fields: Fields, smallest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Half of the packets for each side, or as near to that as the sizes that packets can have allow."""
    total, sent, received = fields["packets"], fields["src2dst_bytes"], fields["dst2src_bytes"]
    if "packets" not in fields:
        return total, total
    share = np.fmin(np.fmax(np.ceil(total / 2), np.ceil(sent / _MTU)), total - np.fmax(np.ceil(received / _MTU), 1))
    share = np.fmax(np.fmin(share, sent // smallest), total - received // smallest)
    share = np.minimum(np.maximum(share, 1), total - (total > 1))
    return share, total - share


def _estimate_split(fields: Fields, headers: np.ndarray) -> int:
    """Argus's usual columns give totals only. Without a split, its answered flows would look like no others."""
    estimated = np.isnan(fields["src2dst_packets"]) & ~np.isnan(fields["packets"])
    only_bytes = np.isnan(fields["src2dst_bytes"]) & np.isnan(fields["packets"]) & ~np.isnan(fields["bytes"])
    estimated |= only_bytes
    if not estimated.any():
        return 0
    bytes_too = estimated & np.isnan(fields["src2dst_bytes"])
    sent, received = _packet_shares(fields, headers)
    fields.fill("src2dst_packets", sent)
    fields.fill("dst2src_packets", received)
    fields.fill("src2dst_bytes", fields["bytes"] // 2, only_bytes)
    fields.fill("src2dst_bytes", np.rint(fields["bytes"] * sent / np.maximum(fields["packets"], 1)), bytes_too)
    fields.fill("dst2src_bytes", fields["bytes"] - fields["src2dst_bytes"], bytes_too)
    fields[ESTIMATED] = np.select([bytes_too, estimated], [BYTES_ESTIMATED, PACKETS_ESTIMATED], np.nan)
    return int(estimated.sum())


def _flags_from_states(fields: Fields) -> None:
    for shift, direction in zip((0, 8), DIRECTIONS, strict=True):
        flags = f"{direction}_tcp_flags"
        for state in fields.keys() & {"zeek_history", "zeek_state", "argus_state"}:
            fields.fill(flags, fields[state] // (1 << shift) % 256)
        if f"{direction}_syn_packets" in fields:
            seen = ((fields[f"{direction}_{name}_packets"] > 0) * (1 << bit) for bit, name in enumerate(FLAG_NAMES))
            fields.fill(flags, np.sum(list(seen), axis=0))
        if "zeek_state" in fields:
            _set_flags(fields, flags, PSH | ACK, fields[f"{direction}_payload_bytes"] > 0)


def _complete_flags(fields: Fields, ip_header: np.ndarray, layout: Layout) -> None:
    sent, received = (f"{direction}_tcp_flags" for direction in DIRECTIONS)
    if "tcp_flags" in fields:  # both directions together, which tells something only where one is silent
        fields.fill(sent, fields["tcp_flags"], layout.one_way | (fields["dst2src_packets"] == 0))
    if sent not in fields and "tcp_flags" not in fields:
        return
    if layout.flags == "suricata":  # it notes no flags for a connection whose start it did not see
        untracked = (fields[sent] == 0) & ((fields[received] == 0) | layout.one_way)
        fields.update({name: np.where(untracked, np.nan, fields[name]) for name in (sent, received)})
    elif layout.flags == "aws":  # it notes ACK only with SYN, and never PSH
        _set_flags(fields, sent, ACK, (fields[sent] == 0) | (fields[sent] % 2 == FIN))
        size = fields["src2dst_bytes"] / np.maximum(fields["src2dst_packets"], 1)
        _set_flags(fields, sent, PSH | ACK, size > ip_header + _LONGEST_SYN_HEADER)
    other_protocol = (fields["protocol"] != TCP) & ~np.isnan(fields["protocol"])
    for direction, name in zip(DIRECTIONS, (sent, received), strict=True):
        if name in fields or not layout.one_way:
            fields[name] = np.where(other_protocol, np.float32(0), fields[name])
            fields.fill(name, 0, fields[f"{direction}_packets"] == 0)


def _set_flags(fields: Fields, name: str, flags: int, where: np.ndarray) -> None:
    known = ~np.isnan(fields[name])
    fields[name] = np.where(known & where, np.nan_to_num(fields[name]).astype(np.int16) | flags, fields[name])
