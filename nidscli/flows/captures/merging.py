"""The frames of a set of captures as one sequence in time order, whatever the order of the files."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures import frames as frame_reader
from nidscli.flows.captures.frames import copy_frames, join_frames
from nidscli.flows.captures.stretches import Stretch
from nidscli.flows.captures.tally import OUT_OF_ORDER
from nidscli.flows.streams import HEAD_BYTES, Source
from nidscli.progress import Progress

MAX_OPEN_CAPTURES = 16  # captures that overlap in time are read side by side


@dataclass(frozen=True)
class Piece:
    """A run of one capture's frames."""

    data: np.ndarray
    frames: np.ndarray
    stretch: Stretch
    stored_bytes: int


Pieces = Generator[Piece, None, None]
Frames = Generator[tuple[np.ndarray, np.ndarray], None, None]  # batches of bytes, each with its FRAMEs


def read_pieces(source: Source, account: InputAccount, gaps: Sequence[range] = ()) -> Pieces:
    position = time_ns = count = 0
    try:
        with source.open(gaps) as stream:
            for data, frames, place, borrowed in frame_reader.read_frames(stream, account, frame_reader.CHUNK_BYTES):
                times, frames["number"] = frames["time_ns"].copy(), np.arange(count, count + len(frames))
                if late := np.count_nonzero(times[1:] < times[:-1]) + (times[0] < time_ns):
                    account.repaired[OUT_OF_ORDER] += int(late)
                stretch = Stretch(
                    first_frame=count,
                    frames=len(frames),
                    earliest_ns=int(times.min()),
                    latest_ns=int(times.max()),
                    place=place,
                    borrowed_time=borrowed,
                )
                stored_bytes, position = stream.position - position, stream.position
                time_ns, count = times[-1], count + len(frames)
                yield Piece(data, frames, stretch, stored_bytes)
    except InputError as error:
        account.fail(error.cause)


def schedule(sources: Sequence[Source]) -> list[tuple[int, int]]:
    """Each capture's start and number, in the order in which they are opened. Their content settles a tie."""
    if len(sources) == 1:
        return [(0, 0)]
    ranks = sorted((*_beginning(source), source.size or 0, number) for number, source in enumerate(sources))
    return [(start_ns, number) for start_ns, _, _, number in ranks]


def _beginning(source: Source) -> tuple[int, int]:
    """The time of the first frames, and a checksum of their bytes."""
    with suppress(InputError), source.open() as stream:  # the real pass reports what is wrong
        for run in frame_reader.read_frames(stream, InputAccount(path=source.path), HEAD_BYTES):
            return int(run.frames["time_ns"].min()), crc32(copy_frames(run.data, run.frames)[0].data)
    return 0, 0


class _Pending:
    """The frames of a piece that have not been merged yet."""

    def __init__(self, piece: Piece, following: Piece | None) -> None:
        self.piece, self.taken = piece, 0
        last_ns = piece.frames["time_ns"][-1]
        self.horizon_ns = int(min(last_ns, following.frames["time_ns"][0]) if following else last_ns)

    @cached_property
    def turns(self) -> np.ndarray:
        """When each frame is due. A capture keeps its own order, and one time that is far ahead holds up nothing."""
        return np.minimum(np.minimum.accumulate(self.piece.frames["time_ns"][::-1])[::-1], self.horizon_ns)

    def take(self, until_ns: int) -> slice:
        end = len(self.piece.frames) if until_ns >= self.horizon_ns else np.searchsorted(self.turns, until_ns, "right")
        rows, self.taken = slice(self.taken, max(int(end), self.taken)), max(int(end), self.taken)
        return rows


def _pending(pieces: Iterator[Piece], number: int, tap: int) -> Iterator[_Pending]:
    piece = next(pieces, None)
    while piece:
        piece.frames["input"], piece.frames["tap"], following = number, tap, next(pieces, None)
        yield _Pending(piece, following)
        piece = following


def merge(
    starts: list[tuple[int, int]],
    read: Callable[[int], Pieces],
    sources: Sequence[Source],
    step: str,
    progress: Progress,
) -> Frames:
    """The frames of the captures in `starts`, each of which is opened with `read` when its time has come."""
    sizes = [source.size for source in sources]
    total = None if None in sizes else sum(filter(None, sizes))
    done = sequence = 0
    unopened = starts[::-1]
    readers: dict[int, Iterator[_Pending]] = {}  # by tap, in the order in which they were opened
    pending: dict[int, _Pending] = {}

    def advance(tap: int) -> None:
        nonlocal done
        if following := next(readers[tap], None):
            pending[tap], done = following, done + following.piece.stored_bytes
            progress(step, done, total)
        else:
            del readers[tap]
            pending.pop(tap, None)

    with ExitStack() as stack:
        while unopened or pending:
            horizon_ns = min((part.horizon_ns for part in pending.values()), default=0)
            if unopened and (not pending or (unopened[-1][0] <= horizon_ns and len(pending) < MAX_OPEN_CAPTURES)):
                (_, number), tap = unopened.pop(), min(set(range(MAX_OPEN_CAPTURES)) - pending.keys())
                readers[tap] = _pending(stack.enter_context(closing(read(number))), number, tap)
                advance(tap)
                continue
            # Frames of one time go capture by capture, and the one whose piece ends may have more of them.
            parts = list(pending.values())
            ending = [part.horizon_ns for part in parts].index(horizon_ns)
            data, frames = _interleave([(part, part.take(horizon_ns - (at > ending))) for at, part in enumerate(parts)])
            frames["sequence"], sequence = np.arange(sequence, sequence + len(frames)), sequence + len(frames)
            for start in range(0, len(frames), frame_reader.BATCH_FRAMES):
                yield data, frames[start : start + frame_reader.BATCH_FRAMES]
            advance(list(pending)[ending])


def _interleave(due: list[tuple[_Pending, slice]]) -> tuple[np.ndarray, np.ndarray]:
    due = [(part, rows) for part, rows in due if rows.start < rows.stop] or due[:1]
    if len(due) == 1:
        ((part, rows),) = due
        return part.piece.data, part.piece.frames[rows]
    data, frames = join_frames([copy_frames(part.piece.data, part.piece.frames[rows]) for part, rows in due])
    return data, frames.take(np.argsort(np.concatenate([part.turns[rows] for part, rows in due]), kind="stable"))
