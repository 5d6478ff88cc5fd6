"""Base classes for parsers in plain Python: an object for each connection, which is given its messages one by one."""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import blake2b
from itertools import islice
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, from_texts
from nidscli.protocols.events import EVENT_COLUMNS
from nidscli.protocols.parser import END, Messages, Transactions

MAX_CONVERSATIONS = 1 << 17  # that are followed at once
MAX_REMEMBERED = 1024  # unanswered requests, handles and the like, of one connection
MAX_TEXT = 1024  # bytes of a name or filter
MALFORMED = (LookupError, ValueError, struct.error)  # what reading a message that lies about its layout raises


@dataclass(slots=True)
class Login:
    event_type: ClassVar = "login"
    service: str
    user: str | None = None
    domain: str | None = None
    host_name: str | None = None
    cleartext: bool | None = False
    success: bool | None = None
    error_msg: str | None = None
    request_type: str | None = None
    target: str | None = None
    cipher: str | None = None
    inferred: bool = False
    password_number: int | None = None
    ticket_size: int | None = None  # no column: it tells one Kerberos ticket from another


@dataclass(slots=True)
class Call:
    event_type: ClassVar = "rpc"
    service: str
    interface: str | None
    operation: str
    detail: str | None = None
    named_pipe: str | None = None


@dataclass(slots=True)
class File:
    event_type: ClassVar = "file"
    service: str
    name: str | None
    upload: bool
    kind: str | None = None
    size: int | None = None
    sha256: str | None = None


Event = TypeVar("Event", Login, Call, File)


class Message(NamedTuple):
    """A row of MESSAGE, with its bytes."""

    time_ns: int
    offset: int
    length: int
    kind: int
    from_client: bool
    data: bytes


def password_digest(password: bytes) -> int:
    """All that is kept of a password. The reading replaces it by a keyed hash before any event is stored."""
    return int.from_bytes(blake2b(password, digest_size=7).digest())


class Journal:
    """The events of one parser. A reply may still change an event that its request has put here."""

    def __init__(self) -> None:
        self.entries: dict[type, list[tuple[int, int, Any]]] = {Login: [], Call: [], File: []}
        self.unparsed = 0
        self.held_bytes = 0  # of files and mail, by all conversations together

    def add(self, connection: int, time_ns: int, event: Event) -> Event:
        self.entries[type(event)].append((connection, time_ns, event))
        return event

    def transactions(self) -> Iterator[Transactions]:
        return (transactions(entries) for entries in self.entries.values() if entries)


class Conversation:
    def __init__(self, journal: Journal, connection: int) -> None:
        self.journal, self.connection = journal, connection

    def read(self, message: Message) -> None:
        """It may raise one of MALFORMED."""
        raise NotImplementedError

    def end(self) -> None:
        """No more messages come."""

    def log(self, time_ns: int, event: Event) -> Event:
        return self.journal.add(self.connection, time_ns, event)


class ConversationParser:
    def __init__(self, by_service: dict[int, Callable[[Journal, int], Conversation]]) -> None:
        self.journal, self._by_service = Journal(), by_service
        self._open: dict[tuple[int, int], Conversation] = {}

    @property
    def unparsed(self) -> int:
        return self.journal.unparsed

    def add(self, messages: Messages) -> None:
        data, conversations = messages.data.data, self._open
        for time_ns, offset, length, connection, start, size, service, kind, from_client in plain_rows(
            messages.rows,
            "time_ns",
            "offset",
            "length",
            "connection",
            "start",
            "size",
            "service",
            "kind",
            "from_client",
        ):
            conversation = conversations.get((connection, service))
            if kind == END:
                if conversation:
                    conversations.pop((connection, service)).end()
                continue
            if not conversation:
                conversation = self._by_service[service](self.journal, connection)
                for forgotten in remember(conversations, (connection, service), conversation, MAX_CONVERSATIONS):
                    forgotten.end()
            try:
                kept = data[start : start + size].tobytes()
                conversation.read(Message(time_ns, offset, length, kind, from_client, kept))
            except MALFORMED:
                self.journal.unparsed += 1

    def finish(self, connections: np.ndarray) -> Iterable[Transactions]:
        while self._open:
            self._open.popitem()[1].end()
        return self.journal.transactions()


def plain_rows(rows: np.ndarray, *names: str) -> Iterator[tuple]:
    return zip(*(rows[name].tolist() for name in names), strict=True)


def remember(known: dict, key: object, value: object, limit: int = MAX_REMEMBERED) -> list:
    """Add an entry. At the limit, the older half is forgotten, and returned."""
    forgotten = [known.pop(old) for old in list(islice(known, limit // 2))] if len(known) >= limit else []
    known[key] = value
    return forgotten


def text(raw: bytes, wide: bool = False) -> str:
    return raw[:MAX_TEXT].decode("utf-16-le" if wide else "utf-8", "backslashreplace")


def transactions(entries: list[tuple[int, int, Any]], from_server: np.ndarray | None = None) -> Transactions:
    """Events of one type, each after its connection and time."""
    connections, times, events = zip(*entries, strict=True)
    event_type = events[0].event_type
    columns = {
        name: column(list(map(attrgetter(name), events)), arrow_type)
        for name, arrow_type in EVENT_COLUMNS[event_type].items()
        if hasattr(events[0], name)
    }
    return Transactions(event_type, np.array(connections), np.array(times), columns, from_server)


def column(values: list, arrow_type: pa.DataType) -> pa.Array:
    """Texts, numbers or booleans, with nulls for None."""
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    if not distinct:
        return pa.nulls(len(values), arrow_type)
    numbers = {None: -1} | {value: number for number, value in enumerate(distinct)}
    indices = np.fromiter(map(numbers.__getitem__, values), np.int32, len(values))
    dictionary = from_texts(distinct) if arrow_type == pa.string() else from_numpy(np.array(distinct)).cast(arrow_type)
    return dictionary.take(from_numpy(indices, indices >= 0))
