"""A fragmented packet is reassembled after its batch has passed. TCP needs it in its place, or takes it for lost."""

import numpy as np

from nidscli.flows.captures.decode import FRAGMENT, PacketBatch
from nidscli.flows.table import TCP
from nidscli.protocols.columns import joined


def has_late_segments(batch: PacketBatch) -> bool:
    """A batch holds either reassembled packets or none."""
    packets = batch.packets
    return bool(packets["traits"][0] & FRAGMENT) and bool((packets["protocol"] == TCP).any())


def interleaved(batch: PacketBatch, late: PacketBatch) -> PacketBatch:
    """Both batches' packets in the order of the capture. Only what the tracker reads is kept right."""
    moved = late.packets.copy()
    moved["frame"] += len(batch.frames)
    for offset in ("transport_start", "end", "wire_end"):
        moved[offset] += len(batch.data)
    frames, packets = joined([batch.frames, late.frames]), joined([batch.packets, moved])
    order = np.argsort(frames["sequence"][packets["frame"]], kind="stable")
    each = {
        name: np.concatenate([getattr(batch, name), getattr(late, name)]).take(order, axis=0)
        for name in ("addresses", "conversations", "senders")
    }
    return PacketBatch(np.concatenate([batch.data, late.data]), frames, packets.take(order), **each)
