"""The events of one type, and the ways in which their values become one byte for each flow."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, to_numpy
from nidscli.features.protocols.text import Texts
from nidscli.features.sliding import distinct_near, log_code
from nidscli.flows.table import MISSING

Codes = dict[str, np.ndarray]  # by the feature's name: a boolean or a one-byte code for each flow

_CODE_OF_ONE = 8


class Transactions:
    def __init__(self, events: pa.Table, clients: np.ndarray, servers: np.ndarray) -> None:
        """`clients` and `servers` have a host number for each flow. Events that belong to no flow are left out."""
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
        return (np.bincount(self.flow, codes, self.flows) / np.maximum(self.totals, 1)).clip(0, 255).astype(np.uint8)

    def typical(self, values: np.ndarray) -> np.ndarray:
        return self.mean(log_code(values))

    def distinct_near(self, keys: np.ndarray, values: np.ndarray, reach: str) -> np.ndarray:
        return distinct_near(keys, self.number("time_ms"), values, reach)


def less_one(codes: np.ndarray) -> np.ndarray:
    """A log code of a count that includes the flow itself, moved so that being alone is 0."""
    return np.maximum(codes, _CODE_OF_ONE) - _CODE_OF_ONE
