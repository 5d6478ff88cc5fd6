"""Some events of one type, read a column at a time."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct, from_numpy, to_numpy
from nidscli.flows.addresses import address_texts
from nidscli.flows.table import MISSING
from nidscli.protocols.events import ADDRESS

_FEW = 200  # Python is faster than Arrow on so few values, and converts this many in the time of one Arrow call


class EventColumns:
    """All the events of one type. A column that is asked for a few rows again and again becomes a Python list."""

    def __init__(self, arrays: dict[str, pa.Array]) -> None:
        self.arrays = arrays
        self._asked = Counter[str]()
        self._values: dict[str, list[Any]] = {}

    def few_values(self, name: str, ids: np.ndarray) -> list[Any] | None:
        """None if Arrow is the cheaper way."""
        if not 0 < len(ids) <= _FEW:
            return None if len(ids) else []
        if name not in self._values:
            self._asked[name] += 1
            if self._asked[name] * _FEW < len(self.arrays[name]):
                return None
            self._values[name] = _python_values(self.arrays[name])
        return list(map(self._values[name].__getitem__, ids.tolist()))


def _python_values(column: pa.Array) -> list[Any]:
    return (address_texts(column) if column.type == ADDRESS else column).to_pylist()


@dataclass(frozen=True)
class EventSet:
    """An event's id is its place among those of its type, in order of arrival."""

    event_type: str
    ids: np.ndarray  # ascending
    _columns: EventColumns

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, chosen: np.ndarray | slice) -> "EventSet":
        """By a mask, places or a slice."""
        return EventSet(self.event_type, self.ids[chosen], self._columns)

    def __or__(self, other: "EventSet") -> "EventSet":
        return EventSet(self.event_type, np.union1d(self.ids, other.ids), self._columns)

    def column(self, name: str) -> pa.Array:
        column = self._columns.arrays[name]
        return column.take(from_numpy(self.ids)) if len(self) else column[:0]

    def numbers(self, name: str) -> np.ndarray:
        """int64, with MISSING for null. A flag is 0 or 1."""
        if (values := self._columns.few_values(name, self.ids)) is None:
            return to_numpy(self.column(name), np.int64, MISSING)
        return np.array([MISSING if value is None else value for value in values], np.int64)

    def values(self, name: str) -> list[Any]:
        """As Python values, with addresses as text."""
        values = self._columns.few_values(name, self.ids)
        return _python_values(self.column(name)) if values is None else values

    def coded(self, name: str) -> tuple[list[str], np.ndarray]:
        """A text column's distinct values, of which the last is "" for null, and each event's index among them."""
        if (values := self._columns.few_values(name, self.ids)) is None:
            return distinct(self.column(name))
        codes = {text: code for code, text in enumerate(dict.fromkeys(text for text in values if text is not None))}
        return [*codes, ""], np.array([codes.get(text, len(codes)) for text in values], np.int32)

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

    def matches(self, name: str, pattern: str) -> np.ndarray:
        """A mask of the events in whose text the regular expression is found, in either case. Null is empty."""
        texts, codes = self.coded(name)
        search = re.compile(pattern, re.I).search
        return np.array([bool(search(text)) for text in texts])[codes]

    def records(self, *names: str) -> list[dict[str, Any]]:
        """A dict for each event, of these columns or of all."""
        columns = {name: self.values(name) for name in names or self._columns.arrays}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def table(self) -> pa.Table:
        """With their secrets. flows/write_events.py makes them fit to be shown."""
        return pa.Table.from_arrays(list(map(self.column, self._columns.arrays)), list(self._columns.arrays))
