"""Finding rows by key and time: the as-of join behind events, look-ups and identities."""

import numpy as np
import pyarrow as pa

from nidscli.arrow import is_present
from nidscli.compiled import lean_kernel
from nidscli.flows.addresses import as_hosts
from nidscli.flows.captures.numbering import Numbering
from nidscli.flows.table import MISSING


class HostFinder:
    def __init__(self, hosts: np.ndarray | None) -> None:
        """With None, every address that is asked about becomes a host."""
        self._numbering = Numbering()
        self._find = self._numbering.add if hosts is None else self._numbering.find
        if hosts is not None:
            self._numbering.add(np.ascontiguousarray(hosts))

    @property
    def hosts(self) -> np.ndarray:
        return self._numbering.keys

    def rows(self, addresses: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Each address's row among the hosts, or MISSING."""
        return np.where(is_present(addresses), self._find(as_hosts(addresses)), MISSING)


def pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two columns of integers as the keys of a Numbering."""
    keys = np.empty((len(first), 2), np.int64)
    keys[:, 0], keys[:, 1] = first, second
    return keys.view(np.uint64)


def latest_before(keys: np.ndarray, times: np.ndarray, asked: np.ndarray, asked_times: np.ndarray) -> np.ndarray:
    """For each asked key, the last row with that key whose time is no later than the asked time, or MISSING.

    Keys are small numbers, and a negative one matches nothing.
    """
    found = np.empty(len(asked), np.int64)
    latest = np.full(max(keys.max(initial=0), asked.max(initial=0)) + 1, MISSING, np.int64)
    keys, times, asked, asked_times = (np.ascontiguousarray(one, np.int64) for one in (keys, times, asked, asked_times))
    order, asked_order = np.argsort(times, kind="stable"), np.argsort(asked_times, kind="stable")
    _merge(keys, times, order, asked, asked_times, asked_order, latest, found)
    return found


@lean_kernel
def _merge(
    keys: np.ndarray,
    times: np.ndarray,
    order: np.ndarray,
    asked: np.ndarray,
    asked_times: np.ndarray,
    asked_order: np.ndarray,
    latest: np.ndarray,
    found: np.ndarray,
) -> None:
    passed = 0
    for question in asked_order:
        while passed < len(order) and times[order[passed]] <= asked_times[question]:
            if keys[order[passed]] >= 0:
                latest[keys[order[passed]]] = order[passed]
            passed += 1
        found[question] = latest[asked[question]] if asked[question] >= 0 else MISSING
