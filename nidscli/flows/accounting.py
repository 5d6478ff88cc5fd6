"""What was asked of the readers, and their account of every input: nothing is passed over in silence."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nidscli.flows.table import FlowTable

Meter = Literal["auto", "nfstream", "compiled"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    meter: Meter = "auto"
    input_format: str | None = None  # None: from the content
    column_map: Path | None = None  # the user's description of an unfamiliar table
    hash_inputs: bool = False
    keep_own_columns: bool = False  # a dataset's other columns, which only experiments need


@dataclass(kw_only=True)
class InputAccount:
    path: str  # as the user gave it; "-" for standard input
    format: str = "unknown"
    sha256: str | None = None  # of the file as stored
    meter: str | None = None  # for captures: which one ran
    packets: int = 0  # IP packets that are in flows
    records: int = 0  # log rows or NetFlow records that are in flows
    flows: int = 0  # flows that began in this input
    skipped: Counter[str] = field(default_factory=Counter)  # by reason, harmless ones (ARP) included
    repaired: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # a sentence for each way in which traffic went unread
    notes: list[str] = field(default_factory=list)  # worth knowing, but nothing was lost
    failed: bool = False  # nothing could be read; `problems` says why

    @property
    def complete(self) -> bool:
        return not self.problems


@dataclass(frozen=True, kw_only=True)
class Reading:
    table: FlowTable  # in time order
    inputs: list[InputAccount]
