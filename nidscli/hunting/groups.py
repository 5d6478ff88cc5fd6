"""Sums and the like over rows that are numbered by group. Groups are dense, from 0."""

import numpy as np

from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.matching import pairs


def numbered(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A group for each distinct pair, in order of appearance."""
    return Numbering().add(pairs(first, second)).astype(np.int64)


def first_rows(groups: np.ndarray) -> np.ndarray:
    """Of groups that are numbered in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))


def largest(groups: np.ndarray, values: np.ndarray, count: int, default: float = -1) -> np.ndarray:
    found = np.full(count, default, values.dtype)
    np.maximum.at(found, groups, values)
    return found


def distinct_count(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(groups[first_rows(numbered(groups, values))], minlength=count)


def total(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Missing values add nothing."""
    return np.bincount(groups, np.maximum(values, 0), count)


class Sorted:
    """Whole numbers from 0 up, in ascending order within each group. Every group must have one."""

    _BITS = 38  # eight years in milliseconds

    def __init__(self, groups: np.ndarray, values: np.ndarray) -> None:
        keys = np.sort(groups << self._BITS | np.clip(values, 0, (1 << self._BITS) - 1).astype(np.int64))
        self.groups, self.values = keys >> self._BITS, keys & (1 << self._BITS) - 1
        self.sizes = np.bincount(self.groups)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def quantile(self, share: float) -> np.ndarray:
        return self.values[self.starts + np.rint(share * (self.sizes - 1)).astype(np.int64)]

    def weighted_median(self, weights: np.ndarray) -> np.ndarray:
        """`weights` are positive, and go with `values`."""
        running = np.cumsum(weights)
        before, after = running[self.starts] - weights[self.starts], running[self.starts + self.sizes - 1]
        return self.values[np.searchsorted(running, (before + after + 1) // 2)]
