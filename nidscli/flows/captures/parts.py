"""Compressed captures, unpacked and cut into frames by the workers of a cluster.

A connection may cross files, and so may the copies of a packet, so one process must see every payload in time order.
It reads a plain capture itself, which is quicker than receiving it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.merging import Piece, Pieces, read_pieces
from nidscli.flows.streams import Source
from nidscli.flows.workers import Workers

MAX_PART_BYTES = 1 << 30  # a part is held whole, so a capture that unpacks to more is left to this process


@dataclass(frozen=True)
class PreparedCapture:
    account: InputAccount
    pieces: list[Piece]


def prepare_part(capture: tuple[Source, str]) -> PreparedCapture | None:
    source, container = capture
    part, held_bytes = PreparedCapture(InputAccount(path=source.path, format=container), []), 0
    with closing(read_pieces(source, part.account)) as pieces:
        for piece in pieces:
            part.pieces.append(replace(piece, frames=piece.frames.copy()))
            held_bytes += int(piece.frames["captured"].sum()) + piece.frames.nbytes
            if held_bytes > MAX_PART_BYTES:
                return None
    return part


@contextmanager
def read_by_workers(
    sources: Sequence[Source], accounts: Sequence[InputAccount], order: Sequence[int], workers: Workers
) -> Iterator[Callable[[int], Pieces]]:
    """What gives the pieces of each capture. They must be asked for in `order`."""
    remote = {number: (sources[number], accounts[number].format) for number in order if _is_compressed(sources[number])}

    def read(number: int) -> Pieces:
        if number not in remote or (part := next(parts)) is None:
            yield from read_pieces(sources[number], accounts[number])
            return
        accounts[number].take_over(part.account)
        part.pieces.reverse()
        while part.pieces:
            piece = part.pieces.pop()
            yield replace(piece, data=piece.data.copy(), frames=piece.frames.copy())  # they may arrive read-only

    with closing(workers.map(prepare_part, remote.values())) as parts:
        yield read


def _is_compressed(source: Source) -> bool:
    with suppress(InputError), source.open() as stream:  # the real pass reports what is wrong
        return stream.compression is not None
    return False
