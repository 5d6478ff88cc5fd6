"""The events of one type, and the ways in which their values become one byte for each flow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, to_numpy
from nidscli.features.protocols.text import Texts
from nidscli.features.sliding import distinct_near, log_code
from nidscli.flows.table import MISSING
from nidscli.tasks.keyed import Question

_CODE_OF_ONE = 8


@dataclass(frozen=True)
class Mean:
    """How the answers to a question become a code for each flow."""

    rows: np.ndarray  # the flows
    flow: np.ndarray  # for each row of the question, its place among them
    among: np.ndarray | None = None  # a mask of the rows that count; the others are 0
    less_one: bool = False  # a count includes the flow itself, and being alone is to be 0

    def of(self, codes: np.ndarray) -> np.ndarray:
        codes = np.maximum(codes, _CODE_OF_ONE) - _CODE_OF_ONE if self.less_one else codes
        return _mean(self.flow, codes if self.among is None else codes * self.among, np.bincount(self.flow))


@dataclass(frozen=True)
class Deferred:
    """A feature that looks at other flows, which may lie in other segments."""

    question: Question
    mean: Mean


Codes = dict[str, np.ndarray | Deferred]  # by the feature's name: a boolean or a one-byte code for each flow


class Transactions:
    def __init__(self, events: pa.Table, clients: np.ndarray, servers: np.ndarray) -> None:
        """`clients` and `servers` have a host's key for each flow. Events that belong to no flow are left out."""
        flow = to_numpy(events["flow"].combine_chunks(), np.int64, MISSING)
        self.events = events if flow.min(initial=0) >= 0 else events.filter(from_numpy(flow >= 0))
        flow = flow[flow >= 0]
        self.client, self.server = clients[flow], servers[flow]
        self.rows, self.flow = np.unique_inverse(flow)  # the flows that have events, and each event's among them
        self.flows = len(self.rows)
        self._texts: dict[str, Texts] = {}

    def __len__(self) -> int:
        return len(self.flow)

    def text(self, column: str) -> Texts:
        if column not in self._texts:
            self._texts[column] = Texts.of(self.events[column])
        return self._texts[column]

    def number(self, column: str) -> np.ndarray:
        """MISSING where the input does not say; a flag is 0 or 1."""
        return to_numpy(self.events[column].combine_chunks(), np.int64, MISSING)

    def fraction(self, column: str) -> np.ndarray:
        return to_numpy(self.events[column].combine_chunks(), np.float32, 0)

    @cached_property
    def totals(self) -> np.ndarray:
        return np.bincount(self.flow, minlength=self.flows)

    def any(self, holds: np.ndarray) -> np.ndarray:
        flags = np.zeros(self.flows, bool)
        flags[self.flow[holds]] = True
        return flags

    def most(self, holds: np.ndarray) -> np.ndarray:
        return 2 * np.bincount(self.flow[holds], minlength=self.flows) > self.totals

    def count(self, holds: np.ndarray) -> np.ndarray:
        return log_code(np.bincount(self.flow[holds], minlength=self.flows))

    def mean(self, codes: np.ndarray) -> np.ndarray:
        return _mean(self.flow, codes, self.totals)

    def typical(self, values: np.ndarray) -> np.ndarray:
        return self.mean(log_code(values))

    def distinct_near(
        self, keys: np.ndarray, values: np.ndarray, reach: str, among: np.ndarray | None = None, less_one: bool = False
    ) -> Deferred:
        """The mean code of how many distinct `values` each event's key has within reach. Both are hashes of content."""
        question = distinct_near(keys, self.number("time_ms"), values, reach, order=self.rows[self.flow])
        return Deferred(question, Mean(self.rows, self.flow, among, less_one))


def _mean(flow: np.ndarray, codes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return (np.bincount(flow, codes, len(totals)) / np.maximum(totals, 1)).clip(0, 255).astype(np.uint8)
