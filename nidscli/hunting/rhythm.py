"""How regularly each conversation's contacts come. Quantiles keep jitter, missed beats and nights from mattering."""

from dataclasses import dataclass

import numpy as np

from nidscli.flows.table import MISSING
from nidscli.hunting.groups import Sorted

FEWEST_BEATS = 5
_SHORTEST_PERIOD_MS = 500
_BURST = 4  # contacts less than a period over this apart are one beat, such as a poll and its upload
_LOW, _HIGH = 0.15, 0.85
# Intervals with 40% jitter either way have the first spread, and those of chance arrivals more than the second.
_STEADY_SPREAD, _CHANCE_SPREAD = 0.28, 0.6
_BEATS_TO_BE_SURE = 8


@dataclass(frozen=True)
class Rhythm:
    """For each conversation; zeros where it has too few beats."""

    beats: np.ndarray
    period_ms: np.ndarray
    jitter: np.ndarray  # how far the intervals stray either way, as a share of the period, if they stray evenly
    regularity: np.ndarray  # from 0 to 1


def measure_rhythm(conversation: np.ndarray, time_ms: np.ndarray, count: int) -> Rhythm:
    rhythm = Rhythm(np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count), np.zeros(count))
    kept = (np.bincount(conversation, minlength=count)[conversation] >= FEWEST_BEATS) & (time_ms != MISSING)
    order = np.flatnonzero(kept)[np.lexsort([time_ms[kept], conversation[kept]])]
    conversation, time_ms = conversation[order], time_ms[order]

    conversation, time_ms = _beats(conversation, time_ms, np.full(count, _SHORTEST_PERIOD_MS))
    which, gaps = _gaps(conversation, time_ms)
    if not len(which):
        return rhythm
    # Weighted by their length, the short gaps within bursts count for little; capped, so do the nights.
    shortest_ms = np.zeros(count, np.int64)
    shortest_ms[which] = gaps.weighted_median(np.minimum(gaps.values, gaps.quantile(0.9)[gaps.groups])) // _BURST
    which, gaps = _gaps(*_beats(conversation, time_ms, shortest_ms))

    low, high, beats = gaps.quantile(_LOW), gaps.quantile(_HIGH), gaps.sizes + 1
    spread, enough = (high - low) / (high + low), beats >= FEWEST_BEATS
    steadiness = np.clip((_CHANCE_SPREAD - spread) / (_CHANCE_SPREAD - _STEADY_SPREAD), 0, 1)
    # A few intervals are alike by chance more easily than they are equal.
    certainty = 1 - np.exp(-(beats - 2) / (_BEATS_TO_BE_SURE * np.clip(4 * spread, 0.5, 2)))
    rhythm.beats[which], rhythm.period_ms[which] = beats * enough, gaps.quantile(0.5) * enough
    rhythm.jitter[which], rhythm.regularity[which] = spread / (_HIGH - _LOW) * enough, steadiness * certainty * enough
    return rhythm


def _beats(conversation: np.ndarray, time_ms: np.ndarray, shortest_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The contacts that follow a pause."""
    begins = (np.diff(conversation, prepend=-1) != 0) | (np.diff(time_ms, prepend=0) >= shortest_ms[conversation])
    return conversation[begins], time_ms[begins]


def _gaps(conversation: np.ndarray, time_ms: np.ndarray) -> tuple[np.ndarray, Sorted]:
    """The conversations that have any, and the times between their beats."""
    inside = np.diff(conversation) == 0
    which, groups = np.unique(conversation[1:][inside], return_inverse=True)
    return which, Sorted(groups, np.diff(time_ms)[inside])
