"""Dense numbers for keys of a few 64-bit words, in order of first appearance: the hash table behind hosts and flows."""

import os

import numpy as np

from nidscli.compiled import lean_kernel, prefetch

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_PREFETCHED_KEYS = 16


def grow(array: np.ndarray, rows: int) -> None:
    """Make room for so many rows, in place, so that the array is never held twice. New rows are zeros."""
    if rows > len(array):
        array.resize((rows + rows // 8, *array.shape[1:]), refcheck=False)


class Numbering:
    def __init__(self, words: int = 2) -> None:
        self._keys = np.empty((0, words), np.uint64)
        self._words = (0,) * words  # a tuple's length is known to the compiler, which unrolls the loops over it
        self._slots = np.zeros(1, np.int32)  # a key's number plus one
        self._count = 0
        # Traffic cannot be crafted to collide under an unknown seed. The numbers do not depend on it.
        self._seed = np.uint64(int.from_bytes(os.urandom(8)))

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self._count]

    def add(self, keys: np.ndarray) -> np.ndarray:
        """The number of each row of `keys`."""
        if (needed := self._count + len(keys)) > len(self._keys):
            known, capacity = self.keys, 2 << needed.bit_length()
            self._keys, self._slots = (
                np.empty((capacity, len(self._words)), np.uint64),
                np.zeros(2 * capacity, np.int32),
            )
            self._count = 0
            self._number(known, add=True)
        return self._number(keys, add=True)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The same, with -1 for a key that was never added."""
        return self._number(keys, add=False)

    def _number(self, keys: np.ndarray, add: bool) -> np.ndarray:
        numbers = np.empty(len(keys), np.int32)
        self._count = _number(keys, self._words, add, self._keys, self._count, self._slots, self._seed, numbers)
        return numbers


@lean_kernel
def _number(
    keys: np.ndarray,
    words: tuple[int, ...],
    add: bool,
    known: np.ndarray,
    count: int,
    slots: np.ndarray,
    seed: np.uint64,
    numbers: np.ndarray,
) -> int:
    mask = slots.size - 1
    for row in range(numbers.size):
        mixed = seed
        for word in range(len(words)):
            mixed = (mixed ^ keys[row, word]) * _MIXER
            mixed = (mixed ^ mixed >> _HALF) * _MIXER
            mixed ^= mixed >> _HALF
        numbers[row] = np.int64(mixed >> _HALF) & mask
    for row in range(numbers.size):
        prefetch(slots, numbers[min(row + _PREFETCHED_KEYS, numbers.size - 1)])
        slot = np.int64(numbers[row])
        number = slots[slot] - 1
        while number >= 0:
            differs = False
            for word in range(len(words)):
                differs |= known[number, word] != keys[row, word]
            if not differs:
                break
            slot = slot + 1 & mask
            number = slots[slot] - 1
        if number < 0 and add:
            number, count = count, count + 1
            slots[slot] = count
            for word in range(len(words)):
                known[number, word] = keys[row, word]
        numbers[row] = number
    return count
