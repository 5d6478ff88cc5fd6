"""The work on one capture that can be done apart, in another process or on another machine, and its joining.

A worker reads, decompresses and decodes a file, and sends 32 bytes for each packet. It cannot finish flows,
since where a flow times out depends on when it began, perhaps in an earlier file. So the one meter takes all arrivals,
in the order in which it would have read them itself.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.conversations import Conversations
from nidscli.flows.captures.decode import EXPORT_LIKE, FRAGMENT, decode
from nidscli.flows.captures.frames import copy_frames
from nidscli.flows.captures.merging import Piece, Pieces, merge, read_pieces, schedule
from nidscli.flows.captures.meter import Meter
from nidscli.flows.captures.tally import Tally
from nidscli.flows.streams import Source
from nidscli.flows.workers import Workers
from nidscli.progress import Progress


@dataclass(frozen=True)
class Part:
    account: InputAccount
    pieces: list[Piece]
    hosts: np.ndarray
    keys: np.ndarray


def prepare_part(capture: tuple[Source, str]) -> Part:
    source, container = capture
    account, conversations, pieces = InputAccount(path=source.path, format=container), Conversations(), []
    for piece in read_pieces(source, account):
        batch, endings = decode(piece.data, piece.frames)
        # The rest of a fragment, and the template of an export message, may be in another file.
        passed_on = batch.packets["traits"] & (FRAGMENT | EXPORT_LIKE) != 0
        rows, batch, tally = batch.packets["frame"][passed_on], batch.select(~passed_on), Tally()
        tally.count(batch.packets["traits"], np.delete(endings, rows))
        data, frames = copy_frames(piece.data, piece.frames.take(rows))
        pieces.append(replace(piece, data=data, frames=frames, arrivals=conversations.arrivals(batch), tally=tally))
    return Part(account, pieces, conversations.hosts.keys, conversations.keys.keys)


def join_parts(
    sources: Sequence[Source],
    accounts: Sequence[InputAccount],
    workers: Workers,
    meter: Meter,
    step: str,
    progress: Progress,
) -> Pieces:
    """Give `meter` what the workers prepared, and yield what is left to decode."""
    starts = schedule(sources)

    def read(number: int) -> Pieces:
        part = next(parts)
        accounts[number].take_over(part.account)
        keys, turned = meter.conversations.adopt(part.hosts.copy(), part.keys)
        for piece in part.pieces:
            assert piece.arrivals is not None
            arrivals = piece.arrivals.copy()  # what comes over a network may be read-only
            arrivals["sender"] ^= turned[arrivals["key"]]
            arrivals["key"] = keys[arrivals["key"]]
            yield replace(piece, data=piece.data.copy(), frames=piece.frames.copy(), arrivals=arrivals)

    with (
        closing(
            workers.map(prepare_part, [(sources[number], accounts[number].format) for _, number in starts])
        ) as parts,
        closing(merge(starts, read, sources, step, progress)) as pieces,
    ):
        for piece in pieces:
            assert piece.arrivals is not None
            meter.add(piece.arrivals)
            yield piece
