"""The frames of a set of captures as one sequence, roughly in time order."""

import heapq
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures import frames as frame_reader
from nidscli.flows.captures.tally import OUT_OF_ORDER, Tally
from nidscli.flows.streams import HEAD_BYTES, Source
from nidscli.progress import Progress

MAX_OPEN_CAPTURES = 16  # captures that overlap in time are read side by side


@dataclass(kw_only=True)
class Piece:
    """A run of one capture's frames."""

    data: np.ndarray
    frames: np.ndarray  # FRAMEs to be decoded; `sequence` counts from the start of the run until it is merged
    length: int  # frames in the run, which is more than that if a worker has dealt with some
    clock_ns: int  # how far the capture has come
    stretch: tuple[int, int, int, int]  # for Source.stretches
    stored_bytes: int
    arrivals: np.ndarray | None = None  # from a worker: packets that are ready for the meter
    tally: Tally | None = None  # and what became of their frames
    input: int = 0
    sequence: int = 0  # of the first frame, once merged


Pieces = Generator[Piece, None, None]


def read_pieces(source: Source, account: InputAccount, gaps: Sequence[range] = ()) -> Pieces:
    position = time_ns = 0
    try:
        with source.open(gaps) as stream:
            for data, frames, place in frame_reader.read_frames(stream, account, frame_reader.CHUNK_BYTES):
                times, frames["sequence"] = frames["time_ns"], np.arange(len(frames))
                if late := np.count_nonzero(times[1:] < times[:-1]) + (times[0] < time_ns):
                    account.repaired[OUT_OF_ORDER] += int(late)
                stored_bytes, position, time_ns = stream.position - position, stream.position, times[-1]
                clock_ns = int(times[-8:].min())  # the earliest of a few, because one may be wrong
                yield Piece(
                    data=data,
                    frames=frames,
                    length=len(frames),
                    clock_ns=clock_ns,
                    stretch=(place.start, place.stop, int(times.min()), int(times.max())),
                    stored_bytes=stored_bytes,
                )
    except InputError as error:
        account.fail(error.cause)


def merge_captures(
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    step: str,
    progress: Progress,
    gaps: Callable[[Source], Sequence[range]] = lambda source: (),
) -> Pieces:
    def read(number: int) -> Pieces:
        return read_pieces(sources[number], accounts[number], gaps(sources[number]))

    return merge(schedule(sources), read, sources, step, progress)


def schedule(sources: Sequence[Source]) -> list[tuple[int, int]]:
    """Each capture's start and number, in the order in which they are opened."""
    return sorted((_start_ns(source) if len(sources) > 1 else 0, number) for number, source in enumerate(sources))


def merge(
    starts: list[tuple[int, int]],
    read: Callable[[int], Pieces],
    sources: Sequence[Source],
    step: str,
    progress: Progress,
) -> Pieces:
    """Each piece comes from the capture whose clock is furthest behind."""
    sizes = [source.size for source in sources]
    total = None if None in sizes else sum(filter(None, sizes))
    done = sequence = 0
    unopened = starts[::-1]
    reading: list[tuple[int, int, Iterator[Piece]]] = []
    with ExitStack() as stack:
        while unopened or reading:
            # On a tie the open capture goes first, so that rotated files are read one after another.
            if unopened and (not reading or (unopened[-1][0] < reading[0][0] and len(reading) < MAX_OPEN_CAPTURES)):
                _, number = unopened.pop()
                pieces: Iterator[Piece] = stack.enter_context(closing(read(number)))
            else:
                _, number, pieces = heapq.heappop(reading)
            if piece := next(pieces, None):
                piece.input, piece.sequence = number, sequence
                for rows in (piece.frames, piece.arrivals):
                    if rows is not None:
                        rows["input"] = number
                        rows["sequence"] += sequence
                sequence, done = sequence + piece.length, done + piece.stored_bytes
                heapq.heappush(reading, (piece.clock_ns, number, pieces))
                progress(step, done, total)
                yield piece


def _start_ns(source: Source) -> int:
    with suppress(InputError), source.open() as stream:  # the real pass reports what is wrong
        for _, frames, _ in frame_reader.read_frames(stream, InputAccount(path=source.path), HEAD_BYTES):
            return int(frames["time_ns"].min())
    return 0
