"""The second pass: from some flows of the table back to their packets."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.decode import Batch
from nidscli.flows.captures.keys import FlowFinder
from nidscli.flows.captures.merging import Pieces, merge_captures
from nidscli.flows.captures.meter import MILLISECOND_NS
from nidscli.flows.captures.packets import read_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress


def packet_counts(table: FlowTable, rows: np.ndarray) -> np.ndarray:
    return table["src2dst_packets"][rows] + table["dst2src_packets"][rows]


def select_packets(
    captures: Sequence[Source], table: FlowTable, rows: np.ndarray, step: str, progress: Progress
) -> Generator[tuple[Batch, np.ndarray], None, None]:
    """Batches of the packets of `rows`, with the row of each. Raises InputError if a capture can no longer be read."""
    rows = rows[(table["src_ip"][rows] != MISSING) & (table["dst_ip"][rows] != MISSING)]
    if not len(rows) or not captures:
        return
    finder = FlowFinder(table, rows)
    ports = np.zeros(1 << 16, bool)  # a quick test that most other packets fail, whichever way they go
    ports[table["src_port"][rows] ^ table["dst_port"][rows]] = True
    edges = _edges(table[FIRST_SEEN][rows], table[LAST_SEEN][rows])
    captures = [source for source in captures if not source.stretches or _wanted(edges, source).any()]
    accounts = [InputAccount(path=source.path) for source in captures]
    pieces = _during(merge_captures(captures, accounts, step, progress, partial(_gaps, edges)), edges)
    with closing(read_packets(pieces, accounts)) as batches:
        for batch in batches:
            batch = batch.select(ports.take(batch.packets["src_port"] ^ batch.packets["dst_port"]))
            if len(batch.packets):
                time_ms = batch.frames["time_ns"][batch.packets["frame"]] // MILLISECOND_NS
                found = finder.find(batch.addresses, batch.packets, time_ms)
                if (wanted := found >= 0).any():
                    yield batch.select(wanted), found[wanted]
    for account, source in zip(accounts, captures, strict=True):
        if account.failed or source.growth() < 0:
            raise InputError(account.path, "it changed or went away before its packets could be collected")


def _edges(first_ms: np.ndarray, last_ms: np.ndarray) -> np.ndarray:
    """The times, in nanoseconds, at which some of the flows last: on, off, on..."""
    order = np.argsort(first_ms)
    starts, ends = first_ms[order] * MILLISECOND_NS, np.maximum.accumulate(last_ms[order] + 1) * MILLISECOND_NS
    breaks = np.flatnonzero(starts[1:] > ends[:-1])
    return np.sort(np.concatenate([starts[:1], ends[breaks], starts[breaks + 1], ends[-1:]]))


def _wanted(edges: np.ndarray, source: Source) -> np.ndarray:
    """For each of a capture's stretches, whether one of the flows lasts during it."""
    low, high = np.searchsorted(edges, np.reshape(source.stretches, (-1, 4))[:, 2:].T, side="right")
    return (low < high) | (low & 1 == 1)


def _gaps(edges: np.ndarray, source: Source) -> list[range]:
    """The bytes that need not be read again."""
    unwanted = np.reshape(source.stretches, (-1, 4))[~_wanted(edges, source), :2]
    return [range(start, stop) for start, stop in unwanted.tolist() if start < stop]


def _during(pieces: Pieces, edges: np.ndarray) -> Pieces:
    """Only the frames from a time at which one of the flows lasts, so that the others need no decoding."""
    with closing(pieces):
        for piece in pieces:
            times = piece.frames["time_ns"]
            low, high = np.searchsorted(edges, [times.min(), times.max()], side="right")
            if low < high:
                piece.frames = piece.frames.compress((low + np.searchsorted(edges[low:high], times, side="right")) & 1)
            if low < high or low & 1:
                yield piece
