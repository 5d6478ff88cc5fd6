"""The flows' true classes, and verdicts counted against them."""

from collections.abc import Callable, Sequence

import numpy as np

from nidscli.features.extraction import Features
from nidscli.flows.table import BENIGN, UNKNOWN, FlowTable
from nidscli.robustness.results import Count


def of_classes(table: FlowTable, holds: Callable[[str], bool]) -> np.ndarray:
    """A mask of the flows whose label this holds for."""
    assert table.labels is not None
    return np.isin(table.labels, [name for name in set(table.labels) if holds(name)])


class Truth:
    """The labels of several tables, end to end. Flows of unknown class are neither changed nor counted."""

    def __init__(self, tables: Sequence[FlowTable]) -> None:
        labels = np.concatenate([np.full(len(t), UNKNOWN, object) if t.labels is None else t.labels for t in tables])
        self.is_known = labels != UNKNOWN
        self.is_attack = self.is_known & (labels != BENIGN)
        self.classes = {name: labels == name for name in sorted(set(labels) - {UNKNOWN})}

    @classmethod
    def of(cls, parts: Sequence[Features]) -> "Truth":
        return cls([features.oriented[0] for features in parts])

    def count(self, right: np.ndarray, right_after: np.ndarray) -> dict[str, Count]:
        return {
            name: Count(
                flows=int(rows.sum()),
                right=int((rows & right).sum()),
                lost=int((rows & right & ~right_after).sum()),
                gained=int((rows & ~right & right_after).sum()),
            )
            for name, rows in self.classes.items()
        }
