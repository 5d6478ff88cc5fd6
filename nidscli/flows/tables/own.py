"""A dataset's own columns, for experiments."""

import re

import numpy as np
import pyarrow as pa

from nidscli.arrow import distinct
from nidscli.flows.tables.cells import BAD, numbers
from nidscli.flows.tables.layout import (
    ADDRESS_FIELDS,
    COUNT_FIELDS,
    DETAIL_FIELDS,
    LABEL_FIELDS,
    PORT_FIELDS,
    TIME_FIELDS,
    Layout,
    key,
)

_IDENTIFYING = re.compile(r"|id|uid|index|row|rowid|flowid|unnamed\d*|ttl|.*ttl")
_ADDRESS_OR_DATE = re.compile(r"(\d+\.){3}\d+$|([0-9a-fA-F]{0,4}:){2}|\d+[-/]\d+[-/]\d+[ T]\d")
_TEXT_SHARE = 0.01  # of its values; with fewer words than this, a column holds numbers and some dirt
_LARGEST = float(np.finfo(np.float32).max)


def left_out(layout: Layout) -> set[str]:
    """The keys of columns that identify a flow or its label, or that the flow table holds unchanged."""
    fields = [*ADDRESS_FIELDS, *PORT_FIELDS, *TIME_FIELDS, *LABEL_FIELDS, *DETAIL_FIELDS, "vlan_id", "kind"]
    fields += ["uid", "server_name", "time_resolution_ms"]
    fields += COUNT_FIELDS if layout.bytes == "ip" else ()
    return {key(name) for name in (*layout.ignore, *(n for field in fields for n in layout.columns.get(field, ())))}


def is_own(name: str, left_out: set[str]) -> bool:
    return key(name) not in left_out and not _IDENTIFYING.fullmatch(key(name).lstrip("_@"))


class OwnColumn:
    """Whether a column holds numbers or text is decided on all of it, so that the order of the rows has no say."""

    def __init__(self) -> None:
        self.parts: list[tuple[int, np.ndarray, np.ndarray]] = []  # first row, numbers, and the text of those BAD

    def add(self, first_row: int, cells: pa.Array, decimal_comma: bool) -> None:
        values = numbers(cells, decimal_comma)
        words = np.zeros(0, object)
        if (worded := values == BAD).any():
            texts, index = distinct(cells)
            words = np.array([text.strip() for text in texts], object)[index[worded]]
        self.parts.append(
            (first_row, np.where(worded, BAD, values.clip(-_LARGEST, _LARGEST)).astype(np.float32), words)
        )

    def finish(self, rows: int) -> np.ndarray | None:
        """None for a column of addresses or dates, which would tell a model who and when."""
        values = np.full(rows, np.nan, np.float32)
        for first_row, part, _ in self.parts:
            values[first_row : first_row + len(part)] = part
        worded = values == BAD
        if worded.sum() <= _TEXT_SHARE * (~np.isnan(values)).sum():
            return np.where(worded, np.float32("nan"), values)
        words = np.concatenate([words for _, _, words in self.parts])
        kinds = set(words)
        if sum(map(bool, map(_ADDRESS_OR_DATE.match, kinds))) > len(kinds) / 2:
            return None
        levels, index = np.unique(values, return_inverse=True)
        texts = np.array([None if np.isnan(level) else f"{level:.7g}" for level in levels], object)[index]
        texts[worded] = words
        return texts
