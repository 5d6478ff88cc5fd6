"""What was asked of the readers, and their account of every input: nothing is passed over in silence."""

from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from nidscli.flows.streams import Source
from nidscli.flows.table import FlowTable
from nidscli.flows.workers import Workers

Meter = Literal["auto", "nfstream", "compiled"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    meter: Meter = "auto"
    input_format: str | None = None  # None: from the content
    column_map: Path | None = None  # the user's description of an unfamiliar table
    hash_inputs: bool = False
    keep_packets: bool = False  # copy a long pipe to a temporary file, since evidence needs a second pass
    workers: Workers | None = None  # who reads, decodes and hashes the files, if not this process
    keep_own_columns: bool = False  # a dataset's other columns, which only experiments need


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
    packets: int = 0  # IP packets that are in flows
    fragments: int = 0  # of those, the ones that are IP fragments
    tunnelled: int = 0  # and the ones that were found inside another IP packet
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
    table: FlowTable  # in time order
    inputs: list[InputAccount]
    captures: list[Source] = field(default_factory=list)  # the inputs that were read as packets, for a second pass
