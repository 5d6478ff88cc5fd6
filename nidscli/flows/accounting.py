"""What was asked of the readers, and their account of every input.

The rule: a frame, row, record or file is harmless only when it is recognised as something that cannot be traffic. All
else is read, or makes the input incomplete. A reader need not remember the second half, since whatever it neither uses
nor skips by name is missing from the account's balance.
"""

import os
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from nidscli.flows.case.known import KnownFinding
from nidscli.flows.segments import Segment, merged
from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.protocols.events import Events
from nidscli.tasks.runner import INLINE, Tasks

Meter = Literal["auto", "nfstream", "compiled"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    meter: Meter = "auto"
    input_format: str | None = None  # None: from the content
    column_map: Path | None = None  # the user's description of an unfamiliar table
    hash_inputs: bool = False
    keep_packets: bool = False  # copy a long pipe to a temporary file, since evidence needs a second pass
    tasks: Tasks = INLINE  # who does the work, and where what does not fit in memory goes
    keep_own_columns: bool = False  # a dataset's other columns, which only experiments need
    events: bool = True  # read what the protocols say, from which flows also get `service` and `server_name`
    unknown_dialogues: bool = True  # keep the dialogues of unknown protocols, which only detection reads
    names_only: bool = False  # parse only what `service` and `server_name` need; the events are then of no use
    scoring_order: bool = False  # shuffle rows without times by their content, if they are too many for one segment
    flows_needed: bool = True  # if not, protocol logs may come without the flows of their connections
    announced: dict[str, str] = field(default_factory=dict, hash=False)  # from the accounts of earlier inputs
    hash_files: bool = False  # give `file` events from captures their SHA-256
    password: str | None = field(default=None, repr=False)  # of encrypted archives
    timezone: tzinfo | None = None  # of times that are written without one
    secret: bytes = field(default=os.urandom(32), repr=False, compare=False)  # the key of `password_number`

    def for_a_task(self) -> "ReadOptions":
        """Which may be sent to a worker, and starts no tasks of its own."""
        return replace(self, tasks=Tasks(spill=self.tasks.spill))


class _Digest:
    """A field that may be given a Future. Hashing is slower than metering, so it goes on until the hash is wanted."""

    def __set__(self, account: object, digest: "str | Future[str | None] | None") -> None:
        account.__dict__["sha256"] = digest

    def __get__(self, account: object, owner: type | None = None) -> str | None:
        digest = None if account is None else account.__dict__["sha256"]
        return digest.result() if isinstance(digest, Future) else digest


@dataclass(kw_only=True)
class InputAccount:
    path: str  # as the user gave it; "-" for standard input
    format: str = "unknown"
    sha256: _Digest = _Digest()  # of the file as stored
    meter: str | None = None  # for captures: which one ran
    units: int = 0  # the frames, rows or records that went in, counted where the input is cut into them
    packets: int = 0  # IP packets that are in flows
    fragments: int = 0  # of those, the ones that are IP fragments
    tunnelled: int = 0  # and the ones that were found inside another IP packet
    records: int = 0  # log rows or NetFlow records that are in flows
    protocol_rows: int = 0  # log rows that tell what was said in a flow, such as those of Zeek's dns.log
    flows: int = 0  # flows that began in this input
    skipped: Counter[str] = field(default_factory=Counter)  # by reason, harmless ones (ARP) included
    harmless: set[str] = field(default_factory=set)  # the reasons in `skipped` that lose no traffic
    advice: dict[str, str] = field(default_factory=dict)  # a sentence for some of the other reasons
    duplicates: int = 0  # units that were dropped because their traffic is counted elsewhere
    repaired: Counter[str] = field(default_factory=Counter)
    unparsed: Counter[str] = field(default_factory=Counter)  # messages not understood, by protocol; no flow is lost
    in_pieces: bool = False  # it has packets or one-way records, so its flows may go on in another input
    announced: dict[str, str] = field(default_factory=dict)  # its NetFlow templates and options; see collector.py
    zone_unknown: bool = False  # its times have no zone and none was given, so they are held as if they were UTC
    problems: list[str] = field(default_factory=list)  # a sentence for each way in which traffic went unread
    notes: list[str] = field(default_factory=list)  # worth knowing, but nothing was lost
    failed: bool = False  # nothing could be read; `problems` says why
    aside: str | None = None  # what the whole file was recognised as, if that adds no traffic

    def skip(self, reason: str, count: int = 1) -> None:
        """Count units that were recognised as something that cannot be traffic."""
        if count:
            self.skipped[reason] += int(count)
            self.harmless.add(reason)

    def skip_duplicates(self, reason: str, count: int) -> None:
        """Count units whose traffic is counted elsewhere. They must not be in `packets` or `records` too."""
        self.skip(reason, count)
        self.duplicates += int(count)

    def lose(self, reason: str, count: int = 1, advice: str = "") -> None:
        """Count units that may be traffic and were not read. The first advice for a reason is kept."""
        if count:
            self.skipped[reason] += int(count)
            if advice:
                self.advice.setdefault(reason, advice)

    def set_aside(self, what: str) -> None:
        """The file is `what`, such as "Zeek's stats log". Beside other inputs it is harmless; alone, an error."""
        self.aside = what

    @property
    def unaccounted(self) -> int:
        """What went in, less what was used or counted. It is zero unless a reader has a fault."""
        return self.units - self.packets - self.records - self.protocol_rows - self.skipped.total()

    @property
    def complete(self) -> bool:
        return not self.problems and not self._losses()

    def close(self) -> None:
        """Put the losses into words, once all reading is done."""
        if not self.failed:
            self.problems += [loss for loss in self._losses() if loss not in self.problems]

    def _losses(self) -> list[str]:
        losses = [
            f"Not read: {reason} ({count:,}). {self.advice.get(reason, '')}".strip()
            for reason, count in self.skipped.items()
            if count > 0 and reason not in self.harmless
        ]
        if self.unaccounted > 0:
            losses.append(f"Not read, for no known reason: {self.unaccounted:,} of {self.units:,} frames or rows.")
        return losses

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"sha256": self.sha256}

    def take_over(self, other: "InputAccount") -> None:
        """Take in what a worker found. Hashing is a task of its own."""
        self.__dict__ |= {name: value for name, value in vars(other).items() if name != "sha256"}

    def fail(self, cause: str) -> None:
        self.failed = True
        self.problems.append(cause)


@dataclass(frozen=True, kw_only=True)
class Reading:
    segments: list[Segment]  # at least one. They can be read for as long as `tasks` lasts
    inputs: list[InputAccount]
    tasks: Tasks = INLINE
    captures: list[Source] = field(default_factory=list)  # the inputs that were read as packets, for a second pass
    known: list[KnownFinding] = field(default_factory=list)  # of a case: the findings that keep their ids

    @classmethod
    def of(cls, table: FlowTable, events: Events | None = None, **others: Any) -> "Reading":
        return cls(segments=[Segment.of(table, events or {})], **others)

    @property
    def table(self) -> FlowTable:
        """All flows at once, in time order."""
        return self._merged[0]

    @property
    def events(self) -> Events:
        """Each in time order, with `flow`: its row of `table`, or -1."""
        return self._merged[1]

    @cached_property
    def _merged(self) -> tuple[FlowTable, Events]:
        return merged(self.segments)
