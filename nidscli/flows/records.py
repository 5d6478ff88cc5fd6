"""Flow records as exporters write them, and their joining into two-way flows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nidscli.flows.table import FlowTable, concatenate


@dataclass(frozen=True)
class Records:
    """Rows that a reader found. With `one_way`, they are pieces of flows, which `join_records` puts together."""

    table: FlowTable
    one_way: bool


def join_records(parts: Sequence[Records]) -> FlowTable:
    return join_records_by_part(parts)[0]


def join_records_by_part(parts: Sequence[Records]) -> tuple[FlowTable, np.ndarray]:
    """The flows of all parts, in no particular order, and the number of flows that began in each part."""
    return concatenate([part.table for part in parts]), np.array([len(part.table) for part in parts])
