"""Sets and counts of an incident's values. NumPy's own cost ten times more on the few values that most have."""

import numpy as np


def distinct_values(values: np.ndarray) -> np.ndarray:
    """In ascending order."""
    (ordered := values.copy()).sort()
    return ordered[:1].copy() if not len(ordered) or ordered[0] == ordered[-1] else ordered[run_starts(ordered)]


def tally(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values from 0 up and how often each occurs, commonest first."""
    (ordered := values.copy()).sort()
    ordered = ordered[ordered.searchsorted(0) :]
    if not len(ordered) or ordered[0] == ordered[-1]:
        return ordered[:1].copy(), np.array([len(ordered)][: len(ordered)], np.int64)
    starts = run_starts(ordered)
    counts = np.concatenate((starts[1:], [len(ordered)])) - starts
    order = (-counts).argsort(kind="stable")
    return ordered[starts[order]], counts[order]


def is_among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Whether each of `values` is in the sorted array `ordered`."""
    if not len(values) or not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(ordered.searchsorted(values), mode="clip") == values


def run_starts(ordered: np.ndarray, step: int = 0) -> np.ndarray:
    """The places at which a value is not the one before it plus `step`."""
    if len(ordered) < 2:
        return np.arange(len(ordered))
    starts = np.empty(len(ordered), bool)
    starts[0], starts[1:] = True, ordered[1:] != (ordered[:-1] + step if step else ordered[:-1])
    return starts.nonzero()[0]
