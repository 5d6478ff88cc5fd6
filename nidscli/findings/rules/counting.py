"""The few ways in which rules choose, group and count events."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from nidscli.arrow import is_true, to_numpy
from nidscli.findings.grouping import rows_by_group
from nidscli.flows.table import MISSING
from nidscli.store.events import EventSet
from nidscli.text import amount

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000  # in milliseconds


def calling(calls: EventSet, interface: str, operation: str) -> EventSet:
    calls = calls[calls.matches("operation", operation)]
    return calls[calls.matches("interface", interface)]


def numbered(events: EventSet, *names: str) -> np.ndarray:
    """A number for each combination of these columns' values, or MISSING where one is null."""
    numbers, known = np.zeros(len(events), np.int64), np.ones(len(events), bool)
    for name in names if events else ():
        encoded = events.column(name).dictionary_encode()
        codes = to_numpy(encoded.indices, np.int64, MISSING)
        numbers, known = numbers * len(encoded.dictionary) + codes, known & (codes != MISSING)
        numbers = np.unique_inverse(numbers)[1] if len(names) > 1 else numbers
    return np.where(known, numbers, MISSING)


def groups(events: EventSet, *names: str, least: int = 1) -> Iterator[EventSet]:
    """The events with each combination of these columns' values, where there are so many."""
    numbers = numbered(events, *names)
    large = np.bincount(numbers + 1)[numbers + 1] >= least
    return (events[rows] for _, rows in rows_by_group(np.where(large, numbers, MISSING)))


def different(events: EventSet, name: str) -> tuple[str, ...]:
    """A column's values, in the order in which they first occur."""
    return tuple(filter(None, firsts(events, name).values(name)))


def firsts(events: EventSet, *names: str) -> EventSet:
    """The first event with each combination of these columns' values."""
    numbers, places = np.unique(numbered(events, *names), return_index=True)
    return events[np.sort(places[numbers != MISSING])]


def agree(events: EventSet, first: str, second: str) -> np.ndarray:
    """Whether two columns do, where both are known."""
    return ~is_true(pc.not_equal(events.column(first), events.column(second))) if events else np.zeros(0, bool)


def most_within(events: EventSet, reach_ms: int) -> int:
    times = np.sort(events.numbers("time_ms"))
    return int((times.searchsorted(times + reach_ms, "right") - np.arange(len(times))).max(initial=0))


def near(events: EventSet, others: EventSet, reach_ms: int) -> np.ndarray:
    """Whether each event is so close in time to one of the others."""
    times, asked = np.sort(others.numbers("time_ms")), events.numbers("time_ms")
    return times.searchsorted(asked + reach_ms, "right") > times.searchsorted(asked - reach_ms)


def occasions(events: EventSet, pause_ms: int) -> int:
    """Into how many runs they fall, where a pause ends a run."""
    return 1 + int((np.diff(np.sort(events.numbers("time_ms"))) > pause_ms).sum())


def hosts_text(addresses: Sequence[str]) -> str:
    return addresses[0] if len(addresses) == 1 else amount(len(addresses), "host")
