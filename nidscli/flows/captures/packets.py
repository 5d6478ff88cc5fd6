"""The IP packets of a set of captures, each once, as one sequence of batches."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import starmap

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.decode import FRAGMENT, PacketBatch, decode_with_subframes
from nidscli.flows.captures.fragments import Reassembler
from nidscli.flows.captures.merging import Frames, Pieces, merge, read_pieces, schedule
from nidscli.flows.captures.mirrors import Mirrors
from nidscli.flows.captures.overlaps import Overlaps
from nidscli.flows.captures.stretches import note_duplicates
from nidscli.flows.captures.tally import Tallies, by_input
from nidscli.flows.streams import Source
from nidscli.flows.threads import Item, made_ahead
from nidscli.progress import Progress, no_progress

MIRRORED, OVERLAPPING = "duplicate from a mirror port", "duplicate of a packet in another capture"
THREADED_BYTES = 1 << 23

PacketBatches = Generator[PacketBatch, None, None]


def read_packets(
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    progress: Progress = no_progress,
) -> PacketBatches:
    """The first pass. The accounts, and the sources' stretches, are filled in when the last batch has been taken."""
    tallies = Tallies(len(sources))
    with (
        closing(_frames(sources, accounts, progress)) as frames,
        closing(in_thread_if_long(starmap(decode_with_subframes, frames), sources)) as decoded,
    ):
        for batch in reassembled(_without_duplicates(_tallied(decoded, tallies), sources, accounts), tallies):
            tallies.count_packets(batch)
            yield batch
    for tally, account in zip(tallies.each, accounts, strict=True):
        if not account.failed:
            tally.write(account)


def _frames(sources: Sequence[Source], accounts: Sequence[InputAccount], progress: Progress) -> Frames:
    def read(number: int) -> Pieces:
        sources[number].stretches.clear()
        with closing(read_pieces(sources[number], accounts[number])) as pieces:
            for piece in pieces:
                sources[number].stretches.append(piece.stretch)
                yield piece

    return merge(schedule(sources), read, sources, "Reading packets", progress)


def in_thread_if_long(items: Iterator[Item], sources: Sequence[Source]) -> Generator[Item, None, None]:
    """Never for a pipe, since Ctrl-C could not end a thread that waits on one."""
    sizes = [source.size for source in sources]
    yield from made_ahead(items, 3) if None not in sizes and sum(filter(None, sizes)) >= THREADED_BYTES else items


def _tallied(decoded: Iterator[tuple[PacketBatch, np.ndarray]], tallies: Tallies) -> PacketBatches:
    for batch, endings in decoded:
        tallies.count_subframes(batch.frames)
        tallies.count_endings(batch.frames, endings)
        yield batch


def _without_duplicates(
    batches: Iterator[PacketBatch], sources: Sequence[Source], accounts: Sequence[InputAccount]
) -> PacketBatches:
    def without(batch: PacketBatch, is_duplicate: np.ndarray, reason: str) -> PacketBatch:
        if not is_duplicate.any():
            return batch
        chosen = batch.packets["frame"][is_duplicate]
        for number, rows in by_input(batch.frames, chosen):
            accounts[number].skip_duplicates(reason, len(chosen[rows]))
            note_duplicates(sources[number].stretches, batch.frames["number"][chosen[rows]])
        return batch.select(~is_duplicate)

    overlaps, mirrors = Overlaps() if len(sources) > 1 else None, Mirrors()
    for batch in batches:
        mirrors.add(without(batch, overlaps.find(batch), OVERLAPPING) if overlaps else batch)
        yield from (without(*judged, MIRRORED) for judged in mirrors.release())
    yield from (without(*judged, MIRRORED) for judged in mirrors.release(everything=True))


def reassembled(batches: Iterator[PacketBatch], tallies: Tallies) -> PacketBatches:
    """Fragments come a little later than their neighbours, with the ends of their datagram's flow."""
    reassembler = Reassembler()

    def settled(sequence: int | None) -> Iterator[PacketBatch]:
        for batch, endings in reassembler.release(sequence):
            tallies.count_endings(batch.frames.take(batch.packets["frame"]), endings)
            yield batch

    for batch in batches:
        if (is_fragment := batch.packets["traits"] & FRAGMENT != 0).any():
            reassembler.add(batch.select(is_fragment))
            batch = batch.select(~is_fragment)
        yield batch
        yield from settled(int(batch.frames["sequence"][-1]) + 1)
    yield from settled(None)
