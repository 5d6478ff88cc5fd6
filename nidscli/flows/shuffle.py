"""Rows dealt into partitions by a hash, so that a task meets all rows of its conversations and no others."""

import os
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from nidscli.flows import segments
from nidscli.flows.table import PORT_PROTOCOLS
from nidscli.tasks.keyed import mix
from nidscli.tasks.runner import Tasks
from nidscli.tasks.spill import NO_SPILL, Kept, Spill

BUCKETS = 1 << 16
MOST_PIECES = 64  # of a lot that is written before the partitions are known. Smaller partitions share a piece
PIECE_ROWS = 1 << 11  # a piece has a fixed cost, which fewer rows would not repay
SHARED_ROWS = 1 << 16  # from so many on, all workers of a cluster take part
_MOST_AT_ONCE = 4
ICMP_LIKE_PORTS = 256  # logs write ICMP's type and code as ports, and need not name the protocol


class Partition(NamedTuple):
    """One of `of` equal ranges of buckets."""

    number: int
    of: int  # a power of two


ALL = Partition(0, 1)


def task_rows(tasks: Tasks) -> int:
    """The flows and events that one task may hold. A cluster's worker runs one task, and has as much as two here."""
    return segments.WHOLE_ROWS // (2 if tasks.remote else min(max(tasks.threads, 2), _MOST_AT_ONCE))


def partitions(rows: float, tasks: Tasks) -> list[Partition]:
    """For about so many flows and events."""
    needed = 1.0 if rows <= segments.WHOLE_ROWS or tasks.spill is NO_SPILL else rows / task_rows(tasks)
    count = power_of_two(max(needed, min(tasks.threads, rows / SHARED_ROWS)) if tasks.remote else needed)
    return [Partition(number, count) for number in range(count)]


def power_of_two(least: float) -> int:
    return min(1 << (max(int(np.ceil(least)), 1) - 1).bit_length(), BUCKETS // 2)


class Lot(Protocol):
    """Rows that are kept together until they must be divided."""

    def buckets(self) -> np.ndarray:
        """A uint16 for each row."""

    def divided(self, groups: np.ndarray, count: int) -> Iterator[Self]:
        """The rows of each group in turn, in their order. Those of the group `count` are left out."""


Rows = TypeVar("Rows", bound=Lot)


@dataclass
class Shuffled(Generic[Rows]):
    """A lot, in pieces that are equal ranges of buckets. It is small to hand to a task."""

    pieces: Kept[Any]
    rows: float  # how many flows and events it may make, or as many as would take the same memory
    private: bool = False  # it holds payload, which reaches a disk only under a key that does not
    is_held: bool = False  # whole, in memory
    key: bytes | None = None

    def read(self, partition: Partition) -> Iterator[Rows]:
        number, of, count = *partition, len(self.pieces)
        if of <= count:
            yield from map(self._piece, range(number * count // of, (number + 1) * count // of))
        else:
            piece = self._piece(number * count // of)
            yield from piece.divided((groups_of(piece.buckets(), of) != number).view(np.uint8), 1)

    def write_out(self, spill: Spill, pieces: int | None = None) -> None:
        """Divide the lot, which is still whole."""
        lot, self.is_held = self.pieces.pop(0), False
        count = min(power_of_two(self.rows / PIECE_ROWS), pieces or MOST_PIECES)
        parts: Iterator[Any] = lot.divided(groups_of(lot.buckets(), count), count)
        if self.private:
            self.key = os.urandom(16)
            seal = _cipher(self.key).encrypt
            parts = (seal(number.to_bytes(12), pickle.dumps(part, 5), None) for number, part in enumerate(parts))
        self.pieces = spill.keep(parts)

    def _piece(self, number: int) -> Rows:
        if not self.key:
            return self.pieces[number]
        return pickle.loads(_cipher(self.key).decrypt(number.to_bytes(12), self.pieces[number], None))


def shuffled(lot: Rows, rows: float, spill: Spill, pieces: int | None = None, private: bool = False) -> Shuffled[Rows]:
    if (held := spill.hold(lot)) is not None:
        return Shuffled(held, rows, private, is_held=True)
    made = Shuffled[Rows](NO_SPILL.keep([lot]), rows, private)
    made.write_out(spill, pieces)
    return made


def _cipher(key: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key)


def read_all(lots: Iterable[Shuffled[Rows]], partition: Partition, last_use: bool = False) -> Iterator[Rows]:
    for lot in lots:
        yield from lot.read(partition)
        discard([lot] if last_use else [])


def discard(lots: Iterable[Shuffled[Any]]) -> None:
    for lot in lots:
        lot.pieces.discard()


def groups_of(buckets: np.ndarray, count: int) -> np.ndarray:
    return buckets // np.uint16(BUCKETS // count) if count > 1 else np.zeros_like(buckets)


def rows_by_group(groups: np.ndarray, count: int) -> list[np.ndarray]:
    if count == 1:
        return [np.flatnonzero(groups == 0)]
    order = np.argsort(groups.astype(np.uint16, copy=False), kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups, minlength=count))[:count])[:count]


def places_within(rows: list[np.ndarray], length: int) -> np.ndarray:
    """Each row's place in its group."""
    places = np.zeros(length, np.int32)
    for members in rows:
        places[members] = np.arange(len(members))
    return places


def buckets_of(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(48)).astype(np.uint16)


def conversation_hashes(
    hosts: tuple[np.ndarray, np.ndarray], ports: tuple[np.ndarray, np.ndarray], protocol: np.ndarray
) -> np.ndarray:
    """Of two ends' `host_keys` and ports. It is the same in both directions, whichever tool tells of them."""
    with_ports = np.isin(protocol, PORT_PROTOCOLS, kind="sort") & (np.maximum(*ports) >= ICMP_LIKE_PORTS)
    ends = [mix(host + (port * with_ports).astype(np.uint16)) for host, port in zip(hosts, ports, strict=True)]
    return mix(ends[0] + ends[1])
