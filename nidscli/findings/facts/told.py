"""What one topic has to tell of an incident, and the wording that the topics share."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from nidscli.features.protocols.marks import COLUMN_OF
from nidscli.findings.finding import File, moment
from nidscli.findings.traffic import Traffic
from nidscli.store.events import EventSet
from nidscli.text import clock, listing, shortened


@dataclass
class Told:
    reasons: list[str] = field(default_factory=list)
    events: list[EventSet] = field(default_factory=list)  # the most telling first
    techniques: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    leading: list[str] = field(default_factory=list)  # so grave that they are told before every topic's reasons
    asides: list[str] = field(default_factory=list)  # of other flows, so told after every topic's reasons


def some(texts: Collection[str], most: int = 3, longest: int = 60) -> str:
    """a, b, c and 7 more"""
    return listing([shortened(text, longest) for text, _ in zip(texts, range(most), strict=False)], len(texts))


def having(traffic: Traffic, features: Collection[str]) -> np.ndarray:
    """For each of its flows, which of these protocol features it has."""
    return traffic.site.features.protocol[traffic.rows[:, None], [COLUMN_OF[name] for name in features]] > 0


def held(traffic: Traffic, features: Collection[str]) -> dict[str, float]:
    """The share of its flows that have each."""
    return dict(zip(features, (having(traffic, features).sum(axis=0) / max(len(traffic), 1)).tolist(), strict=True))


def at_time(traffic: Traffic, time_ms: int | None) -> str:
    when = None if time_ms is None else moment(time_ms)
    return f" at {clock(when)} {traffic.site.zone}" if when else ""


def first_of_each_value(events: EventSet, *names: str) -> EventSet:
    """The first event with each combination of these text columns."""
    if len(events) < 2:
        return events
    keys = np.zeros(len(events), np.int64)
    for name in names:
        texts, codes = events.coded(name)
        keys = np.unique_inverse(keys * len(texts) + codes)[1]
    return events[np.sort(np.unique(keys, return_index=True)[1])]
