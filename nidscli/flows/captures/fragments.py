"""Gives each IP fragment the flow of its datagram, whatever the order in which the fragments come."""

from dataclasses import dataclass

import numpy as np

from nidscli.flows.captures.datagrams import IPV6_HEADER, PIECE, decode_datagrams, group_pieces
from nidscli.flows.captures.decode import (
    FRAGMENT,
    HEADLESS,
    MAX_TUNNEL_DEPTH,
    MORE_FRAGMENTS,
    TUNNELLED,
    PacketBatch,
)
from nidscli.flows.captures.layers import CUT_TRANSPORT, DONE, IN_TUNNEL, TOO_DEEP
from nidscli.octets import gather_bytes

WAITING_BYTES = 1 << 26  # past this, the oldest datagrams are given up as they are
ROUND_FRAMES = 1 << 12  # fragments are sorted out in rounds, since a round has a fixed cost


@dataclass(frozen=True)
class _Fragments:
    """Frames, the PIECE of a datagram that each carries, and the bytes of both."""

    data: np.ndarray
    frames: np.ndarray
    pieces: np.ndarray
    addresses: np.ndarray

    def take(self, rows: np.ndarray) -> "_Fragments":
        return _Fragments(self.data, self.frames.take(rows), self.pieces.take(rows), self.addresses.take(rows, axis=0))

    def compact(self) -> "_Fragments":
        """Without the bytes of other frames."""
        frames, pieces = self.frames.copy(), self.pieces.copy()
        data, starts = gather_bytes(
            self.data, np.append(frames["start"], pieces["start"]), np.append(frames["captured"], pieces["captured"])
        )
        frames["start"], pieces["start"] = np.split(starts, 2)
        return _Fragments(data, frames, pieces, self.addresses)


def _fragments(batch: PacketBatch) -> _Fragments:
    packets, frames = batch.packets, batch.frames.take(batch.packets["frame"])
    pieces = np.zeros(len(packets), PIECE)
    pieces["time_ns"], pieces["sequence"] = frames["time_ns"], frames["sequence"]
    pieces["start"], pieces["offset"] = packets["transport_start"], packets["fragment_offset"]
    pieces["captured"] = np.maximum(packets["end"] - packets["transport_start"], 0)
    pieces["length"] = np.maximum(packets["size"] - (packets["transport_start"] - packets["ip_start"]), 0)
    pieces["share"], pieces["is_last"] = packets["size"], packets["traits"] & MORE_FRAGMENTS == 0
    for name in ("size", "vlan_id", "protocol", "depth"):
        pieces[name] = packets[name]
    # The fragments of an IPv6 datagram need not agree on the protocol.
    protocol = packets["protocol"] * (batch.data[packets["ip_start"]] >> 4 == 4)
    pieces["identity"] = (packets["fragment_id"].astype(np.int64) << 16 | packets["vlan_id"]) << 8 | protocol
    return _Fragments(batch.data, frames, pieces, batch.addresses)


def _concatenate(parts: list[_Fragments]) -> _Fragments:
    frames, pieces = np.concatenate([part.frames for part in parts]), np.concatenate([part.pieces for part in parts])
    sizes = np.array([len(part.data) for part in parts])
    shifts = np.repeat(np.cumsum(sizes) - sizes, [len(part.frames) for part in parts])
    frames["start"] += shifts
    pieces["start"] += shifts
    data, addresses = np.concatenate([part.data for part in parts]), np.concatenate([part.addresses for part in parts])
    return _Fragments(data, frames, pieces, addresses)


class Reassembler:
    """Takes fragments, and gives them back as packets with the addresses and ports of the innermost flow."""

    def __init__(self) -> None:
        self._waiting: list[_Fragments] = []
        self._next_round = 0

    def add(self, fragments: PacketBatch) -> None:
        self._waiting.append(_fragments(fragments).compact())

    def release(self, sequence: int | None) -> list[tuple[PacketBatch, np.ndarray]]:
        """The fragments that are settled once `sequence` frames have been read (None: all), as `decode` gives them."""
        too_many = sum(len(part.data) for part in self._waiting) > 2 * WAITING_BYTES
        if sequence is not None and sequence < self._next_round and not too_many:
            return []
        batches, nested = [], True
        while self._waiting and nested:
            waiting = _concatenate(self._waiting)
            waiting = waiting.take(np.argsort(waiting.pieces["sequence"], kind="stable"))
            datagrams, numbers = group_pieces(waiting.data, waiting.pieces, waiting.addresses)
            due = np.ones(len(datagrams), bool) if sequence is None else datagrams["open_until"] < sequence
            held = (waiting.frames["captured"] + waiting.pieces["captured"]) * ~due[numbers]
            due[numbers[np.cumsum(held[::-1])[::-1] > WAITING_BYTES]] = True
            kept, rows = np.flatnonzero(~due[numbers]), np.flatnonzero(due[numbers])
            self._waiting = [waiting.take(kept).compact()] if len(kept) else []
            # The more that wait, the rarer the rounds, so that a flood of stray fragments takes linear time.
            self._next_round = (sequence or 0) + max(ROUND_FRAMES, len(kept) // 2)
            if not len(rows):
                break
            datagrams, places = datagrams[due], np.append(np.cumsum(due[numbers]) - 1, -1)
            datagrams["first"], datagrams["head"] = places[datagrams["first"]], places[datagrams["head"]]
            batch, endings, inner = _settle(waiting.take(rows), datagrams, (np.cumsum(due) - 1)[numbers[rows]])
            batches.append((batch, endings))
            if nested := len(inner.frames) > 0:
                self._waiting.append(inner)
        return batches


def _settle(
    fragments: _Fragments, datagrams: np.ndarray, numbers: np.ndarray
) -> tuple[PacketBatch, np.ndarray, _Fragments]:
    """Packets and their endings. A tunnel that was fragmented may carry a fragment: those come back as such."""
    whole, endings = decode_datagrams(fragments.data, fragments.pieces, fragments.addresses, datagrams, numbers)
    headless = datagrams["head"] < 0
    endings[headless & (endings == CUT_TRANSPORT + IN_TUNNEL)] = DONE
    order = np.argsort(numbers, kind="stable")
    fragments, numbers = fragments.take(order), numbers[order]
    pieces, packets, endings = fragments.pieces, whole.packets.take(numbers), endings[numbers]

    # A fragment of a tunnel counts for the bytes of the inner packet that it carries.
    opened = packets["traits"] & TUNNELLED != 0
    overhead = packets["ip_start"] - whole.frames["start"][numbers] - IPV6_HEADER
    carried = np.maximum(pieces["offset"] + pieces["length"] - np.maximum(pieces["offset"], overhead), 0)
    shares = np.where(opened, pieces["share"] * carried // pieces["size"], pieces["share"])

    again = packets["traits"] & FRAGMENT != 0
    packets["depth"] += again & ~opened  # so that no nesting is endless
    too_deep = again & (packets["depth"] > MAX_TUNNEL_DEPTH)
    endings[too_deep], again = TOO_DEEP + IN_TUNNEL, again & ~too_deep
    packets["frame"] = np.arange(len(packets))
    packets["traits"] |= (FRAGMENT | TUNNELLED * (packets["depth"] > 1) | HEADLESS * headless[numbers]).astype(np.uint8)
    data, starts = np.append(whole.data, fragments.data), fragments.frames["start"]
    starts += len(whole.data)
    batch = PacketBatch(data, fragments.frames, packets, whole.addresses.take(numbers, axis=0))

    # The frames that carry one inner fragment come back as copies of it.
    inner = _fragments(batch.select(again))
    inner.pieces["share"] = shares[again]
    inner.pieces["sequence"] = pieces["sequence"][np.searchsorted(numbers, numbers[again])]

    # One fragment stands for the datagram's content, so that it is dissected, and a push counted, once.
    others = np.diff(numbers, prepend=-1) == 0
    packets["size"], packets["tcp_flags"][others] = shares, 0
    packets["end"][others] = packets["wire_end"][others] = packets["ip_start"][others]
    return batch.select(~again), endings[~again], inner.compact()
