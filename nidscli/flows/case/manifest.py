"""case.json: the inputs, parts and reported findings of a case. Replacing it is what changes the case."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.case.known import KnownFinding
from nidscli.flows.streams import Source, os_cause

FORMAT_VERSION = 1
MANIFEST = "case.json"
_KIND = "nids case"

Record = TypeVar("Record")


@dataclass(kw_only=True)
class Entry:
    """An input that was added."""

    account: InputAccount
    location: str | None = None  # its absolute path; None for a pipe or a file in an archive
    size: int | None = None
    modified_ns: int | None = None
    read_as: str = ""  # the options that it was read with
    span: tuple[int, int] | None = None  # its first and last time, or those of all that was added with it
    unmatched: list[str] = field(default_factory=list)  # those of its problems that a later conn log may solve
    added_at_ms: int = 0  # the case's newest time just then, by which one without a span is trimmed
    trimmed: bool = False  # its traffic is no longer held

    def is_at(self, path: str) -> bool:
        """Whether that is the very file, untouched."""
        try:
            status = Path(path).stat()
        except OSError:
            return False
        return (os.path.realpath(path), status.st_size, status.st_mtime_ns) == (
            self.location,
            self.size,
            self.modified_ns,
        )

    def source(self) -> Source | None:
        """The file, if it is still there with the same content."""
        if not self.location or not Path(self.location).is_file():
            return None
        try:
            source = Source(self.location)
            with source.stored():
                same = self.is_at(self.location) or (
                    source.size == self.size and source.sha256() == self.account.sha256
                )
        except InputError:
            return None
        return source if same else None


@dataclass(frozen=True, kw_only=True)
class Part:
    """Flows that ended at about the same time, and their events. It is written once, as one file for each table."""

    number: int
    start_ms: int  # of its first event, or of its first flow that could still go on
    dated_from_ms: int  # a flow is dated by its end, and its events with it
    end_ms: int
    flows: int
    events: dict[str, int] = field(hash=False)

    @property
    def rows(self) -> int:
        return self.flows + sum(self.events.values())

    def meets(self, start_ms: float, end_ms: float) -> bool:
        return self.start_ms <= end_ms and start_ms <= self.end_ms


@dataclass(kw_only=True)
class Manifest:
    next_number: int = 1
    newest_ms: int = 0  # what a number of days is counted back from
    trimmed_before_ms: int = 0
    inputs: list[Entry] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    findings: list[KnownFinding] = field(default_factory=list)  # oldest first
    announced: dict[str, str] = field(default_factory=dict)  # the latest NetFlow templates and sampling rates
    caches: dict[str, Any] = field(default_factory=dict)  # no part of the format: whatever is here can be made again

    def text(self) -> str:
        return json.dumps({"format": _KIND, "format_version": FORMAT_VERSION} | vars(self), default=_plain) + "\n"


def is_case(path: str | Path) -> bool:
    """Another program's case.json makes no case, and a damaged one does not unmake it."""
    if str(path) in ("", "-") or not os.path.isdir(path):  # noqa: PTH112 - it raises nothing
        return False
    try:
        with (Path(path) / MANIFEST).open("rb") as file:
            marked = _KIND.encode() in file.read(64)
    except (OSError, ValueError):
        marked = False
    return marked or os.path.isdir(Path(path) / "internal" / "details")  # noqa: PTH112


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise InputError(folder, f"the case has format version {version}, which only a later nids can open")
        lists = {
            "inputs": [_built(Entry, one | {"account": _account(one["account"])}) for one in stored["inputs"]],
            "parts": [_built(Part, one | {"number": int(one["number"])}) for one in stored["parts"]],
            "findings": [_built(KnownFinding, one) for one in stored["findings"]],
        }
        return _built(Manifest, stored | lists)
    except OSError as error:
        raise InputError(path, os_cause(error)) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(path, "it is damaged; restore it from a backup, or add the inputs to a new case") from error


def _plain(value: Any) -> Any:
    if isinstance(value, InputAccount):
        return {name: cell for name, cell in (vars(value) | {"sha256": value.sha256}).items() if cell}
    return sorted(value) if isinstance(value, set) else vars(value)


def _built(kind: type[Record], stored: dict[str, Any]) -> Record:
    """Fields that a later release has added are passed over."""
    return kind(**{name: stored[name] for name in stored.keys() & vars(kind)["__dataclass_fields__"].keys()})


def _account(stored: dict[str, Any]) -> InputAccount:
    account = InputAccount(path=stored["path"])
    for name in stored.keys() & vars(account).keys():
        if isinstance(empty := getattr(account, name), set | dict):
            empty.update(stored[name])
        else:
            setattr(account, name, stored[name])
    return account
