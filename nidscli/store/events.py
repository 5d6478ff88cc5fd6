"""Some events of one type, read a column at a time."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, to_numpy
from nidscli.flows.addresses import address_texts
from nidscli.flows.table import MISSING
from nidscli.protocols.events import ADDRESS


@dataclass(frozen=True)
class EventSet:
    """An event's id is its place among those of its type, in order of arrival."""

    event_type: str
    ids: np.ndarray  # ascending
    _columns: dict[str, pa.Array]  # of all the events of the type

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: np.ndarray | slice) -> "EventSet":
        """By a mask, places or a slice."""
        return EventSet(self.event_type, self.ids[chosen], self._columns)

    def __or__(self, other: "EventSet") -> "EventSet":
        return EventSet(self.event_type, np.union1d(self.ids, other.ids), self._columns)

    def column(self, name: str) -> pa.Array:
        column = self._columns[name]
        return column.take(from_numpy(self.ids)) if len(self) else column[:0]

    def numbers(self, name: str) -> np.ndarray:
        """int64, with MISSING for null. A flag is 0 or 1."""
        return to_numpy(self.column(name), np.int64, MISSING) if len(self) else np.zeros(0, np.int64)

    def values(self, name: str) -> list[Any]:
        """As Python values, with addresses as text."""
        if not len(self):
            return []
        column = self.column(name)
        return (address_texts(column) if column.type == ADDRESS else column).to_pylist()

    def coded(self, name: str) -> tuple[list[str], np.ndarray]:
        """A text column's distinct values, of which the last is "" for null, and each event's index among them."""
        return distinct(self.column(name)) if len(self) else ([""], np.zeros(0, np.int32))

    def tally(self, name: str) -> dict[str, int]:
        """How often each text occurs, commonest first. Null and empty are left out."""
        if not len(self):
            return {}
        texts, codes = self.coded(name)
        counts = np.bincount(codes, minlength=len(texts))
        return {texts[code]: int(counts[code]) for code in np.argsort(-counts, kind="stable").tolist() if texts[code]}

    def where(self, name: str, wanted: Collection[str]) -> "EventSet":
        if not len(self):
            return self
        texts, codes = self.coded(name)
        return self[np.array([text in wanted for text in texts])[codes]]

    def records(self, *names: str) -> list[dict[str, Any]]:
        """A dict for each event, of these columns or of all."""
        columns = {name: self.values(name) for name in names or self._columns}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def table(self) -> pa.Table:
        """With their secrets. flows/write_events.py makes them fit to be shown."""
        return pa.Table.from_arrays(list(map(self.column, self._columns)), list(self._columns))
