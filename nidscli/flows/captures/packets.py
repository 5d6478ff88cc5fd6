"""The IP packets of a set of captures, as one sequence of batches: the pass that metering and evidence share."""

import heapq
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures import frames as frame_reader
from nidscli.flows.captures.decode import FRAGMENT, Batch, decode
from nidscli.flows.captures.fragments import Reassembler
from nidscli.flows.captures.tally import Tally
from nidscli.flows.streams import HEAD_BYTES, Source
from nidscli.progress import Progress

MAX_OPEN_CAPTURES = 16  # captures that overlap in time are read side by side

Frames = tuple[np.ndarray, np.ndarray]


def read_packets(
    sources: Sequence[Source], accounts: Sequence[InputAccount], step: str, progress: Progress
) -> Generator[Batch, None, None]:
    """Every IP packet once, roughly in time order. The accounts are filled in when the last batch has been taken."""
    tallies, reassembler = [Tally() for _ in sources], Reassembler()

    def settled(sequence: int | None) -> Iterator[Batch]:
        for batch, endings in reassembler.release(sequence):
            for number in np.unique(inputs := batch.frames["input"]):
                tallies[number].count(batch.packets["traits"][inputs == number], endings[inputs == number])
            yield batch

    with closing(merged_frames(sources, accounts, step, progress)) as merged:
        for data, frames in merged:
            batch, endings = decode(data, frames)
            if (is_fragment := batch.packets["traits"] & FRAGMENT != 0).any():
                reassembler.add(batch.select(is_fragment))
                batch = batch.select(~is_fragment)
            tally = tallies[frames[0]["input"]]
            tally.count_times(frames["time_ns"])
            tally.count(batch.packets["traits"], endings)
            yield batch
            yield from settled(int(frames[-1]["sequence"]))
    yield from settled(None)
    for tally, account in zip(tallies, accounts, strict=True):
        if not account.failed:
            tally.write(account)


def merged_frames(
    sources: Sequence[Source], accounts: Sequence[InputAccount], step: str, progress: Progress
) -> Generator[Frames, None, None]:
    """Batches of frames, each from the capture whose clock is furthest behind."""
    sizes = [source.size for source in sources]
    total = None if None in sizes else sum(filter(None, sizes))
    done = sequence = 0

    def read(number: int) -> Generator[Frames, None, None]:
        nonlocal done
        try:
            with sources[number].open() as stream:
                position = 0
                for frames in frame_reader.read_frames(stream, accounts[number], frame_reader.CHUNK_BYTES):
                    done, position = done + stream.position - position, stream.position
                    progress(step, done, total)
                    yield frames
        except InputError as error:
            accounts[number].fail(error.cause)

    starts = [_start_ns(source) for source in sources] if len(sources) > 1 else [0] * len(sources)
    unopened = sorted(zip(starts, range(len(sources)), strict=True), reverse=True)
    reading: list[tuple[int, int, Iterator[Frames]]] = []
    with ExitStack() as stack:
        while unopened or reading:
            # On a tie the open capture goes first, so that rotated files are read one after another.
            if unopened and (not reading or (unopened[-1][0] < reading[0][0] and len(reading) < MAX_OPEN_CAPTURES)):
                _, number = unopened.pop()
                batches: Iterator[Frames] = stack.enter_context(closing(read(number)))
            else:
                _, number, batches = heapq.heappop(reading)
            if batch := next(batches, None):
                frames = batch[1]
                frames["input"], frames["sequence"] = number, np.arange(sequence, sequence + len(frames))
                sequence += len(frames)
                # The earliest of a few times, because one of them may be wrong.
                heapq.heappush(reading, (int(frames["time_ns"][-8:].min()), number, batches))
                yield batch


def _start_ns(source: Source) -> int:
    with suppress(InputError), source.open() as stream:  # the real pass reports what is wrong
        for _, frames in frame_reader.read_frames(stream, InputAccount(path=source.path), HEAD_BYTES):
            return int(frames["time_ns"].min())
    return 0
