"""What SMB's ids stand for: a hash table from a kind of id, a connection and the id to the row of an action."""

from secrets import randbits

import numpy as np

from nidscli.compiled import int64, lean_kernel
from nidscli.protocols.smb.commands import NONE

MAX_IDS = 1 << 20  # of all connections together; past it the older half is forgotten
REQUEST, SESSION, TREE, HANDLE, LAST_FILE = range(1, 6)
ANY_CONNECTION = -1

# A slot is free if its kind is 0, and its id forgotten if its row is NONE.
_SLOT = np.dtype(
    [("id", np.int64), ("note", np.int64), ("connection", np.int32), ("row", np.int32), ("kind", np.int64)]
)


class Ids:
    def __init__(self) -> None:
        self.slots = _free_slots(1)
        self.seed = randbits(62) * 2 + 1  # so that no capture can make its ids collide
        self.ended: list[np.ndarray] = []  # connections
        self._taken = 0  # at most

    def reserve(self, count: int) -> None:
        self._taken += count
        if self._taken < 0.7 * len(self.slots):
            return
        live = self.slots.compress(self.slots["row"] != NONE)
        if self.ended:
            live, self.ended = live.compress(~np.isin(live["connection"], np.concatenate(self.ended))), []
        if len(live) > MAX_IDS:
            live = live[np.argsort(live["row"], kind="stable")[-MAX_IDS // 2 :]]
        self._taken = len(live) + count
        self.slots = _free_slots(1 << (2 * self._taken + 1024).bit_length())
        _refill(self.slots, self.seed, live)


def _free_slots(count: int) -> np.ndarray:
    slots = np.zeros(count, _SLOT)
    slots["row"] = NONE
    return slots


@lean_kernel
def slot_of(slots: np.ndarray, seed: int, kind: int, connection: int, number: int) -> int:
    """The id's slot, or the free one where it belongs. Either way its row says what the id stands for."""
    mixed = ((number ^ number >> 32) * seed + (connection << 3) + kind) * seed
    at = (mixed ^ mixed >> 29) * seed >> 32 & slots.size - 1
    while slots[at].kind and (slots[at].id != number) | (slots[at].kind != kind) | (slots[at].connection != connection):
        at = at + 1 & slots.size - 1
    return at


@lean_kernel
def put(slots: np.ndarray, seed: int, kind: int, connection: int, number: int, row: int, note: int) -> None:
    slot = slots[slot_of(slots, seed, kind, connection, number)]
    slot.kind, slot.connection, slot.id, slot.row, slot.note = kind, connection, number, row, note


@lean_kernel
def _refill(slots: np.ndarray, seed: int, live: np.ndarray) -> None:
    for old in range(live.size):
        slots[slot_of(slots, seed, live[old].kind, int64(live[old].connection), live[old].id)] = live[old]
