"""Looking up how some bytes begin in a table of prefixes."""

from collections.abc import Iterable

import numpy as np

from nidscli.compiled import int64, subroutine
from nidscli.octets import lower, u8

_ANY = ord("?")  # stands for any byte, except at the start


def prefix_table(entries: Iterable[tuple[int, bytes]]) -> np.ndarray:
    """For each first byte, where its entries start; and then each entry as its value, size and bytes."""
    groups: list[list[int]] = [[] for _ in range(256)]
    for value, prefix in entries:
        groups[prefix[0]] += [value, len(prefix), *prefix]
    starts = np.cumsum([257, *map(len, groups)]).tolist()
    return np.array(starts + [number for group in groups for number in group], np.int16)


@subroutine
def look_up(table: np.ndarray, data: np.ndarray, any_case: bool) -> int:
    """The value of the first entry that `data` begins with, or 0."""
    first = lower(u8(data, 0)) if any_case else u8(data, 0)
    entry = int64(table[first])
    while entry < table[first + 1]:
        size, at = int64(table[entry + 1]), int64(1)
        while at < size <= data.size:
            wanted = table[entry + 2 + at]
            if (wanted != (lower(u8(data, at)) if any_case else u8(data, at))) & (any_case | (wanted != _ANY)):
                break
            at += 1
        if at == size <= data.size:
            return int64(table[entry])
        entry += 2 + size
    return 0
