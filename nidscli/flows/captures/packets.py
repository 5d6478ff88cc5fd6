"""The IP packets of a set of captures, as one sequence of batches: the pass that metering and evidence share."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.decode import FRAGMENT, Batch, decode
from nidscli.flows.captures.fragments import Reassembler
from nidscli.flows.captures.merging import Pieces
from nidscli.flows.captures.tally import Tally


def read_packets(pieces: Pieces, accounts: Sequence[InputAccount]) -> Generator[Batch, None, None]:
    """Every IP packet once. The accounts are filled in when the last batch has been taken."""
    tallies, reassembler = [Tally() for _ in accounts], Reassembler()

    def settled(sequence: int | None) -> Iterator[Batch]:
        for batch, endings in reassembler.release(sequence):
            for number in np.unique(inputs := batch.frames["input"][batch.packets["frame"]]):
                tallies[number].count(batch.packets["traits"][inputs == number], endings[inputs == number])
            yield batch

    with closing(pieces):
        for piece in pieces:
            batch, endings = decode(piece.data, piece.frames)
            if (is_fragment := batch.packets["traits"] & FRAGMENT != 0).any():
                reassembler.add(batch.select(is_fragment))
                batch = batch.select(~is_fragment)
            tallies[piece.input].count(batch.packets["traits"], endings)
            if piece.tally:
                tallies[piece.input].add(piece.tally)
            yield batch
            yield from settled(piece.sequence + piece.length)
    yield from settled(None)
    for tally, account in zip(tallies, accounts, strict=True):
        if not account.failed:
            tally.write(account)
