"""The second pass: from some flows of the table back to their packets."""

from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.decode import PacketBatch, decode_with_subframes
from nidscli.flows.captures.keys import PacketMatcher
from nidscli.flows.captures.merging import Frames, Pieces, merge, read_pieces, schedule
from nidscli.flows.captures.meter import MILLISECOND_NS
from nidscli.flows.captures.packets import reassembled
from nidscli.flows.captures.stretches import Revisit
from nidscli.flows.captures.tally import Tallies, by_input
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable
from nidscli.progress import Progress


def packet_counts(table: FlowTable, rows: np.ndarray) -> np.ndarray:
    return table["src2dst_packets"][rows] + table["dst2src_packets"][rows]


def select_packets(
    captures: Sequence[Source], table: FlowTable, rows: np.ndarray, step: str, progress: Progress
) -> Generator[tuple[PacketBatch, np.ndarray], None, None]:
    """Batches of the packets that `rows` count, with the row of each. Raises InputError if a capture has changed."""
    rows = rows[(table["src_ip"][rows] != MISSING) & (table["dst_ip"][rows] != MISSING)]
    if not len(rows) or not captures:
        return
    finder = PacketMatcher(table, rows)
    ports = np.zeros(1 << 16, bool)  # a quick test that most other packets fail, whichever way they go
    ports[table["src_port"][rows] ^ table["dst_port"][rows]] = True
    edges = _edges(table[FIRST_SEEN][rows], table[LAST_SEEN][rows])
    needed = {source: revisit for source in captures if (revisit := Revisit(source.stretches, edges)).is_needed}
    captures, revisits = list(needed), list(needed.values())
    accounts, tallies = [InputAccount(path=source.path) for source in captures], Tallies(len(captures))

    def read(number: int) -> Pieces:
        return read_pieces(captures[number], accounts[number], revisits[number].gaps)

    def check() -> None:
        for account, source in zip(accounts, captures, strict=True):
            if account.failed or source.rewritten():
                raise InputError(account.path, "it changed or went away before its packets could be collected")

    check()  # beforehand too, since a caller may stop as soon as it has enough
    with closing(merge(schedule(captures), read, captures, step, progress)) as frames:
        batches = (decode_with_subframes(*run)[0] for run in _counted_during(frames, edges, revisits))
        for batch in reassembled(batches, tallies):
            batch = batch.select(ports.take(batch.packets["src_port"] ^ batch.packets["dst_port"]))
            if len(batch.packets):
                time_ms = batch.frames["time_ns"][batch.packets["frame"]] // MILLISECOND_NS
                found = finder.find(batch.addresses, batch.packets, time_ms)
                if (wanted := found >= 0).any():
                    yield batch.select(wanted), found[wanted]
    check()


def _edges(first_ms: np.ndarray, last_ms: np.ndarray) -> np.ndarray:
    """The times, in nanoseconds, at which some of the flows last: on, off, on..."""
    order = np.argsort(first_ms)
    starts, ends = first_ms[order] * MILLISECOND_NS, np.maximum.accumulate(last_ms[order] + 1) * MILLISECOND_NS
    breaks = np.flatnonzero(starts[1:] > ends[:-1])
    return np.sort(np.concatenate([starts[:1], ends[breaks], starts[breaks + 1], ends[-1:]]))


def _counted_during(batches: Frames, edges: np.ndarray, revisits: Sequence[Revisit]) -> Frames:
    """Only the frames from a time at which one of the flows lasts, less those that the first pass found duplicates."""
    for data, frames in batches:
        times = frames["time_ns"]
        low, high = np.searchsorted(edges, [times.min(), times.max()], side="right")
        wanted = (low + np.searchsorted(edges[low:high], times, side="right")) & 1 == 1
        for number, rows in by_input(frames, np.arange(len(frames))):
            if (is_duplicate := revisits[number].is_duplicate) is not None:
                wanted[rows] &= ~is_duplicate.take(frames["number"][rows], mode="clip")
        if wanted.any():
            yield data, frames if wanted.all() else frames.compress(wanted)
